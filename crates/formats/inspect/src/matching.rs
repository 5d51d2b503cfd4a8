//! Which symbol of one link is which of another.

use std::collections::HashMap;
use std::ffi::OsString;

use crate::DeviceCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matching {
    /// The host looks symbols up by name, so two links of the same objects must agree in every byte of one.
    Exact,
    /// The compiler may have put another hash or line into a name.
    AcrossBuilds,
}

impl Matching {
    /// For two runs of a command with these arguments.
    pub fn for_command(arguments: &[OsString]) -> Self {
        if arguments.iter().any(|word| word == "-fuse-cuid=random") {
            Self::AcrossBuilds
        } else {
            Self::Exact
        }
    }
}

/// What the old link calls the new one's symbols.
#[derive(Default)]
pub(crate) struct FormerNames<'a>(HashMap<&'a str, &'a str>);

impl<'a> FormerNames<'a> {
    pub fn new(old: &'a DeviceCode, new: &'a DeviceCode, matching: Matching) -> Self {
        let symbols = |code: &'a DeviceCode| -> Vec<&'a str> {
            let kernels = code.object.kernels.iter().map(|kernel| kernel.name.as_str());
            kernels.chain(code.image.symbols.iter().map(|symbol| symbol.name.as_str())).collect()
        };
        match matching {
            Matching::Exact => Self::default(),
            Matching::AcrossBuilds => Self(kiln_names::former_names(&symbols(old), &symbols(new))),
        }
    }

    pub fn of<'b>(&'b self, symbol: &'b str) -> &'b str {
        self.0.get(symbol).copied().unwrap_or(symbol)
    }
}
