//! A unit, and the forms in which it can have a symbol.

use std::collections::BTreeSet;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::program::SymbolId;

/// An index into [`Plan::units`](crate::Plan::units).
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
    Exports {
        /// Whether other units call copies of them all.
        are_all_called: bool,
    },
    Data,
}

#[derive(Debug)]
pub struct FunctionUnit {
    /// Otherwise it is internal in its unit, and the optimiser may change its signature.
    pub has_fixed_signature: bool,
    pub escapes: bool,
    /// Whether other units name it in their calls.
    pub is_called: bool,
    pub is_noinline: bool,
    /// The distinct launch attributes of the kernels that call it.
    pub launch_bounds: BTreeSet<String>,
    /// Functions that can reach each other share this number.
    pub cycle: u32,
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

    /// The LDS variables that the planner has made room for, each by a number that all units share.
    pub fn planned_lds(&self) -> impl Iterator<Item = u32> {
        self.lds_addresses.keys().map(|id| id.0)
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
    pub fn can_call_out(&self) -> bool {
        matches!(self.kind, UnitKind::Kernels | UnitKind::Function(_))
            && !self.has_constructors
            && self.kernels <= 1
    }
}

impl Form {
    pub fn has_contents(self) -> bool {
        matches!(self, Self::Home | Self::Copy | Self::Visible)
    }
}
