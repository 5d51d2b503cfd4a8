//! A unit, and the form in which it has each symbol that it reaches.

use std::collections::BTreeSet;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use kiln_digest::Digest;
use kiln_ir::Use;

use crate::Plan;
use crate::functions::has_fixed_signature;
use crate::resolve::SymbolId;
use crate::variables::Placement;

/// A function with more instructions than this is not worth showing to the inliner.
const MAX_INLINABLE: u32 = 1000;

/// An index into [`Plan::units`].
pub type UnitId = usize;

#[derive(Debug)]
pub struct Unit {
    pub kind: UnitKind,
    /// For people: its first kernel or function, or what it holds.
    pub name: String,
    pub kernels: u32,
    /// The symbol that keeps several kernels together.
    pub held_by: Option<String>,
    /// Whether its code may call any escaping function.
    pub calls_indirectly: bool,
    /// The size of its LDS, when the planner and not the back end lays that out.
    pub lds_size: Option<u64>,
    /// The same, where it has dynamic LDS: then the back end must add no LDS of its own.
    pub dynamic_lds_address: Option<u64>,
    pub(crate) lds_addresses: HashMap<SymbolId, u64>,
    pub(crate) homes: IndexSet<SymbolId, RandomState>,
    pub(crate) has_constructors: bool,
}

#[derive(Debug)]
pub enum UnitKind {
    /// One kernel, or all that can't be parted.
    Kernels,
    Function(FunctionUnit),
    /// One input's functions that the output must have, though no kernel calls them there.
    Exports,
    Data,
}

#[derive(Debug)]
pub struct FunctionUnit {
    /// Otherwise it is internal in its unit, and the optimiser may change its signature.
    pub has_fixed_signature: bool,
    pub escapes: bool,
    /// Whether other units name it in their calls.
    pub is_called: bool,
    /// The distinct launch attributes of the kernels that call it.
    pub launch_bounds: BTreeSet<String>,
    /// Functions that can reach each other share this number.
    pub cycle: u32,
}

/// A definition that goes into a unit.
pub struct Ingredient<'a> {
    pub symbol: &'a str,
    pub file: &'a str,
    pub digest: Digest,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    /// The one definition.
    Home,
    /// A private definition.
    Copy,
    /// Defined elsewhere, but shown to the optimiser.
    Visible,
    Declared,
    /// A function whose signature is settled only once its own unit is optimised.
    Pending,
}

pub type Members = IndexSet<(SymbolId, Form), RandomState>;

impl Unit {
    pub(crate) fn new(kind: UnitKind, name: &str, homes: impl IntoIterator<Item = SymbolId>) -> Self {
        Self {
            kind,
            name: name.to_owned(),
            kernels: 0,
            held_by: None,
            calls_indirectly: false,
            lds_size: None,
            dynamic_lds_address: None,
            lds_addresses: HashMap::default(),
            homes: homes.into_iter().collect(),
            has_constructors: false,
        }
    }

    pub fn function(&self) -> Option<&FunctionUnit> {
        if let UnitKind::Function(function) = &self.kind { Some(function) } else { None }
    }

    /// Whether the back end adds the kernels that run constructors and destructors to it.
    pub fn has_constructors(&self) -> bool {
        self.has_constructors
    }

    /// Whether the optimiser may change its function's signature.
    pub(crate) fn is_open_to_change(&self) -> bool {
        self.function().is_some_and(|function| !function.has_fixed_signature)
    }

    /// Whether its calls may go to function units.
    pub(crate) fn can_call_out(&self) -> bool {
        matches!(self.kind, UnitKind::Kernels | UnitKind::Function(_)) && !self.has_constructors
    }
}

impl Plan {
    pub(crate) fn form(&self, unit: &Unit, id: SymbolId, usage: Use) -> Form {
        if unit.homes.contains(&id) {
            return Form::Home;
        }
        if let Some(function) = self.program.defined_function(id).filter(|function| !function.is_kernel) {
            let outlining = self.outlining.as_ref().filter(|_| unit.can_call_out()).map(|all| all[id]);
            // The optimiser may find what a pointer holds, and then inline that. Function units go
            // without, or each method of a class would hold all the others.
            let is_visible = self.facts.of[id].escapes
                && unit.calls_indirectly
                && unit.function().is_none()
                && function.instructions <= MAX_INLINABLE
                && !self.program.has_attribute(id, "noinline");
            return match usage {
                _ if is_visible => Form::Visible,
                Use::Call if !outlining.is_some_and(|outlining| outlining.stays_call) => Form::Copy,
                Use::Call if has_fixed_signature(&self.facts, id) => Form::Declared,
                Use::Call => Form::Pending,
                _ if self.facts.of[id].escapes => Form::Declared,
                _ => Form::Copy,
            };
        }
        match self.placements[id] {
            Placement::Lds if unit.lds_addresses.contains_key(&id) => Form::Declared,
            Placement::Lds | Placement::Copied if self.program.symbols[id].is_defined => Form::Copy,
            Placement::Constant => Form::Visible,
            _ => Form::Declared,
        }
    }

    /// All that a unit has, in order of first use.
    pub(crate) fn members(&self, unit: &Unit) -> Members {
        let mut members: Members = unit.homes.iter().map(|&id| (id, Form::Home)).collect();
        let constructors =
            self.facts.constructors.iter().filter(|_| unit.has_constructors).map(|entry| entry.function);
        let late = self.facts.runtime_called_late.iter().copied().filter(|_| unit.kernels > 0);
        members.extend(constructors.chain(late).map(|id| (id, self.form(unit, id, Use::Call))));
        let mut next = 0;
        while let Some(&(id, form)) = members.get_index(next) {
            if form.has_contents() {
                members.extend(
                    self.program
                        .references(id)
                        .map(|(target, usage)| (target, self.form(unit, target, usage))),
                );
            }
            next += 1;
        }
        members
    }

    /// The definitions in a unit, for telling the user which one changed.
    pub fn ingredients(&self, unit: UnitId) -> impl Iterator<Item = Ingredient<'_>> {
        let members = self.members(&self.units[unit]).into_iter();
        members.filter(|(_, form)| form.has_contents()).filter_map(|(id, _)| self.ingredient(id))
    }

    pub fn all_ingredients(&self) -> impl Iterator<Item = Ingredient<'_>> {
        self.facts.live(&self.program).filter_map(|id| self.ingredient(id))
    }

    fn ingredient(&self, id: SymbolId) -> Option<Ingredient<'_>> {
        let (global, file) =
            (self.program.global(id), &self.program.inputs[self.program.symbols[id].module].name);
        Some(Ingredient { symbol: &global.name, file, digest: global.contents()?.digest() })
    }
}

impl Form {
    pub fn has_contents(self) -> bool {
        matches!(self, Self::Home | Self::Copy | Self::Visible)
    }
}
