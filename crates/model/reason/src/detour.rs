//! The steps by which a link left the best route.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Reason;

/// What a link did without, from the least loss to the greatest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum GivenUp {
    /// The units' keys hold their lines, so an edit that moves them lowers more.
    NeutralPositions,
    FunctionUnits,
    /// The toolchain's programs did the work of its libLLVM.
    Library,
    Split,
    /// The user's own linker ran, where the user ran it.
    Cache,
    /// The user's own command ran.
    Kiln,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detour {
    pub given_up: GivenUp,
    pub reason: Reason,
}

/// In the order in which they were taken. Empty for a link that went as planned.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Detours(pub Vec<Detour>);

impl Detours {
    pub fn one(given_up: GivenUp, reason: Reason) -> Self {
        Self(vec![Detour { given_up, reason }])
    }

    pub fn push(&mut self, given_up: GivenUp, reason: Reason) {
        self.0.push(Detour { given_up, reason });
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The reason that settled the route.
    pub fn last(&self) -> Option<&Reason> {
        self.0.last().map(|detour| &detour.reason)
    }

    pub fn are_repeatable(&self) -> bool {
        self.0.iter().all(|detour| detour.reason.is_repeatable())
    }

    /// For people, with each symbol as `spell` has it. Once the split is given up, what the attempts
    /// at it did without no longer matters.
    pub fn describe(&self, spell: &dyn Fn(&str) -> String) -> String {
        let shown = match self.0.last() {
            Some(last) if last.given_up >= GivenUp::Split => std::slice::from_ref(last),
            _ => &self.0,
        };
        let describe = |Detour { given_up, reason }: &Detour| {
            let reason = reason.describe(spell);
            match given_up {
                GivenUp::NeutralPositions => {
                    format!("the units were lowered again with their true lines: {reason}")
                }
                GivenUp::FunctionUnits => format!("function units were given up: {reason}"),
                GivenUp::Library => format!("libLLVM was given up for the programs: {reason}"),
                GivenUp::Cache => format!("{reason}, so the stock linker ran here, uncached"),
                GivenUp::Split | GivenUp::Kiln => reason,
            }
        };
        shown.iter().map(describe).collect::<Vec<_>>().join("; ")
    }
}

impl fmt::Display for Detours {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe(&str::to_owned))
    }
}
