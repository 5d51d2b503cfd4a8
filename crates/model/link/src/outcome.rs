//! What comes back from a device link.

use std::fmt;
use std::time::Duration;

use kiln_digest::Digest;
use kiln_reason::Detours;
use serde::{Deserialize, Serialize};

/// The toolchain's verdict. When kiln itself fails there is no outcome, only an error.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LinkOutcome {
    Linked(Linked),
    Failed(LinkFailure),
    /// No job can stand for the stock link, so the client must run its own linker.
    Declined(Detours),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Linked {
    pub code_object: Digest,
    /// The toolchain's warnings, to be shown on every link, cached or not.
    pub diagnostics: Vec<u8>,
    pub report: TargetReport,
}

/// The stock device linker failed on the whole link, in a job. The user's own command has the last word.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkFailure {
    /// `None` when a signal ended the linker.
    pub exit_code: Option<i32>,
    pub diagnostics: Vec<u8>,
    /// Why the link was not split, such as the kernel on which the compiler crashed.
    pub detours: Detours,
    /// An archive of the unit that failed and its command, if one did.
    pub reproducer: Option<Digest>,
}

/// The way that a command was served, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Route {
    Passthrough,
    Split,
    Whole,
    Fallback,
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Passthrough => "passthrough",
            Self::Split => "split",
            Self::Whole => "whole",
            Self::Fallback => "fallback",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TargetReport {
    pub route: Route,
    /// Why the route is not `split`, or why a split is plainer than was planned. Usually empty.
    pub detours: Detours,
    pub units: u32,
    /// Units that were lowered for this link. The others were reused.
    pub lowered: u32,
    /// What the reused units took when they were lowered.
    pub time_saved: Duration,
    /// Every unit, unless the whole link was known.
    pub unit_reports: Vec<UnitReport>,
    /// The stages that run once per link, in order.
    pub stages: Vec<Timing>,
    /// An archive of the unit that failed and its command, if one made the link go `whole`.
    pub reproducer: Option<Digest>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnitReport {
    /// Named after its first kernel or function, not demangled.
    pub timing: Timing,
    /// Why it was lowered; `None` when it was reused.
    pub cause: Option<Cause>,
    pub kernels: u32,
    /// The symbol that keeps several kernels in this one unit.
    pub held_by: Option<String>,
    /// Indexes of the units that had to be lowered before this one.
    pub after: Vec<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Timing {
    pub name: String,
    /// Since the link began.
    pub start: Duration,
    /// For a reused unit, what it took when it was lowered.
    pub duration: Duration,
    /// Empty for the daemon's own work and for reused units.
    pub worker: String,
}

/// Why a unit was not in the cache, judged against the last link of the same output.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cause {
    FirstLink,
    NewUnit,
    ToolchainChanged,
    OptionsChanged {
        removed: Vec<String>,
        added: Vec<String>,
    },
    SymbolChanged {
        symbol: String,
        file: String,
    },
    /// Its own code is the same, but not what it shares with other units: the LDS layout, or
    /// what its callees need.
    SurroundingsChanged,
    Evicted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    pub units: u32,
    pub done: u32,
    pub reused: u32,
    /// The estimated lowering time of the units that are done, and of those that are not.
    pub work_done: Duration,
    pub work_left: Duration,
}
