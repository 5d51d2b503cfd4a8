//! A plan, and the form in which each of its units has each symbol that it reaches.

use std::collections::BTreeSet;

use foldhash::HashMap;
use kiln_ir::line::string_attribute;

use crate::callers::Callers;
use crate::escape::Facts;
use crate::functions::Outlining;
use crate::metadata::Metadata;
use crate::program::{PerSymbol, Program, Scope, SymbolId, Usage};
use crate::unit::{Form, Members, Unit, UnitId};
use crate::variables::Placement;

/// A function with more instructions than this is not worth showing to the inliner.
const MAX_INLINABLE: u32 = 1000;
/// In bytes of IR text: the longest initializer that a slice is shown though it can't fold it.
const MAX_IDLE_INITIALIZER: usize = 4 << 10;

pub struct Plan {
    /// In the order in which their objects are joined.
    pub units: Vec<Unit>,
    pub(crate) neutral_positions: bool,
    pub(crate) program: Program,
    pub(crate) metadata: Metadata,
    pub(crate) facts: Facts,
    pub(crate) placements: PerSymbol<Placement>,
    pub(crate) outlining: Option<PerSymbol<Outlining>>,
    pub(crate) callers: Option<PerSymbol<Callers>>,
    pub(crate) function_units: HashMap<SymbolId, UnitId>,
    /// Names for the local symbols that more than one unit refers to.
    pub(crate) promoted_names: HashMap<SymbolId, String>,
}

impl Plan {
    pub fn has_function_units(&self) -> bool {
        self.outlining.is_some()
    }

    pub(crate) fn form(&self, unit: &Unit, id: SymbolId, usage: Usage) -> Form {
        if unit.homes.contains(&id) {
            return Form::Home;
        }
        if self.program.scope != Scope::Link {
            return self.form_in_slice(unit, id);
        }
        if let Some(function) = self.program.defined_function(id).filter(|function| !function.is_kernel) {
            let outlining = self.outlining.as_ref().filter(|_| unit.can_call_out()).map(|all| all[id]);
            // The optimiser may find what a pointer holds, and then inline that. Function units go
            // without, or each method of a class would hold all the others.
            let is_visible = self.facts.of[id].escapes
                && unit.calls_indirectly
                && unit.function().is_none()
                && function.instructions <= MAX_INLINABLE
                && !self.program.has_attribute(id, "noinline")
                && !self.program.is_marked(id);
            return match usage {
                _ if is_visible => Form::Visible,
                Usage::Call if !outlining.is_some_and(|outlining| outlining.stays_call) => Form::Copy,
                Usage::Call if self.facts.has_fixed_signature(id) => Form::Declared,
                Usage::Call => Form::Pending,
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

    /// A slice has its own copy of all that it reaches, but for what another houses and the optimiser would
    /// make no use of.
    fn form_in_slice(&self, unit: &Unit, id: SymbolId) -> Form {
        let (program, global) = (&self.program, self.program.global(id));
        let is_shown = match (global.function(), global.variable()) {
            _ if !program.symbols[id].is_defined => false,
            _ if !program.symbols[id].is_exported => true,
            _ if program.is_kernel(id) => false,
            (Some(_), _) => {
                self.facts.of[id].is_called
                    || (unit.calls_indirectly && !program.has_attribute(id, "noinline"))
            }
            (_, Some(variable)) if variable.constant && !variable.externally_initialized => true,
            // The optimiser may raise the alignment of a variable that it sees defined.
            _ => {
                program.references(id).next().is_none()
                    && global.contents().is_some_and(|value| value.text().len() <= MAX_IDLE_INITIALIZER)
            }
        };
        if is_shown { Form::Copy } else { Form::Declared }
    }

    /// All that a unit has, in order of first use.
    pub(crate) fn members(&self, unit: &Unit) -> Members {
        let mut members: Members = unit.homes.iter().map(|&id| (id, Form::Home)).collect();
        let constructors =
            self.facts.constructors.iter().filter(|_| unit.has_constructors).map(|entry| entry.function);
        let late = self.facts.runtime_called_late.iter().copied().filter(|_| unit.kernels > 0);
        members.extend(constructors.chain(late).map(|id| (id, self.form(unit, id, Usage::Call))));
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

    /// The values that the program's functions have for a string attribute. `None` if one lacks it.
    pub fn values_of_attribute(&self, key: &str) -> BTreeSet<Option<&str>> {
        let value = |id: SymbolId| {
            let attributes = self.program.module_of(id).attributes(self.program.defined_function(id)?);
            Some(attributes.filter_map(string_attribute).find(|(own, _)| *own == key).map(|(_, value)| value))
        };
        self.facts.live(&self.program).filter_map(value).collect()
    }

    /// A function whose address may pass from one unit to another.
    pub fn escaping_function(&self) -> Option<&str> {
        let mut live = self.facts.live(&self.program);
        live.find(|&id| self.facts.is_escaping_function(&self.program, id)).map(|id| self.program.name(id))
    }

    /// What live code needs from elsewhere, which neither intrinsics nor dynamic LDS are.
    pub fn undefined_symbols(&self) -> impl Iterator<Item = &str> {
        let program = &self.program;
        let is_lds = |id| {
            program.global(id).variable().is_some_and(|v| v.address_space == program.rules.lds_address_space)
        };
        let undefined =
            self.facts.live(program).filter(move |&id| !program.symbols[id].is_defined && !is_lds(id));
        undefined.map(|id| program.name(id)).filter(|name| !name.starts_with("llvm."))
    }

    /// The functions that may come to hold a call of which LLVM warns.
    pub fn callers_of_marked_functions(&self) -> BTreeSet<&str> {
        let mut pending: Vec<_> =
            self.facts.live(&self.program).filter(|&id| self.program.is_marked(id)).collect();
        let mut callers = BTreeSet::new();
        while let Some(id) = pending.pop() {
            pending.extend(self.facts.users(&self.program, id).iter().filter(|&&user| callers.insert(user)));
        }
        callers.into_iter().map(|id| self.program.name(id)).collect()
    }
}
