//! Where the addresses that one function handles end up.

use foldhash::HashMap;

use crate::{GlobalId, Literal};

/// Where an argument, or a value that is stored, comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Origin {
    Literal(Literal),
    Parameter(u32),
    /// It is what this function returned, or was loaded from this variable.
    Global(GlobalId),
    Computed,
}

/// How a function comes by an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Global(GlobalId),
    Parameter(u32),
    /// A direct call returned it.
    Result(GlobalId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sink {
    Read,
    /// With where the value comes from.
    Write(Origin),
    /// One of `count` arguments of a direct call.
    Argument {
        callee: GlobalId,
        index: u32,
        count: u32,
    },
    Return,
    /// Promises that it will not be written again.
    Seal,
    /// It may be compared, kept, or used in any way.
    Unknown,
}

#[derive(Debug, Default)]
pub struct Flow {
    pub(crate) sinks: HashMap<Source, Vec<Sink>>,
    /// `None` if the function takes a variable number.
    pub parameters: Option<u32>,
}

impl Flow {
    pub fn sinks(&self, source: Source) -> &[Sink] {
        self.sinks.get(&source).map_or(&[], Vec::as_slice)
    }
}
