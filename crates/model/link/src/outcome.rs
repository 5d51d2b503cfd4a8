//! What comes back from a device link.

use std::collections::HashMap;
use std::fmt;
use std::num::NonZeroUsize;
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
    /// The file that was compiled. `None` for a link.
    pub source: Option<String>,
    pub route: Route,
    /// Why the route is not `split`, or why a split is plainer than was planned. Usually empty.
    pub detours: Detours,
    pub units: u32,
    /// Units that were lowered for this link. The others were reused.
    pub lowered: u32,
    /// What the reused units took when they were lowered, until [`Self::spread_time_saved`].
    pub time_saved: Duration,
    pub reuse: Reuse,
    /// Every unit, unless the whole link was known.
    pub unit_reports: Vec<UnitReport>,
    /// The stages that run once per link, in order.
    pub stages: Vec<Timing>,
    /// An archive of the unit that failed and its command, if one made the link go `whole`.
    pub reproducer: Option<Digest>,
}

/// What is known of a link's reused units, besides their number.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reuse {
    /// Those that equal one that this very link lowered. They are no hits, and save no time.
    pub twins: u32,
    /// What the slowest of the others took.
    pub longest: Duration,
}

impl TargetReport {
    /// Makes the time saved one that a clock would show: how much longer the link would have taken with an
    /// empty cache and this many `slots`.
    pub fn spread_time_saved(&mut self, slots: NonZeroUsize) {
        let lowered =
            self.unit_reports.iter().filter(|unit| unit.cause.is_some()).map(|unit| unit.timing.duration);
        let (work, longest) = (lowered.clone().sum(), lowered.max().unwrap_or_default());
        let slots = u32::try_from(slots.get()).unwrap_or(u32::MAX);
        let wait = |work: Duration, longest: Duration| longest.max(work / slots);
        let cold = wait(self.time_saved.saturating_add(work), longest.max(self.reuse.longest));
        self.time_saved = cold.saturating_sub(wait(work, longest));
    }

    /// One report of two rounds of work on the same code, such as optimising and generating. A unit is known
    /// by its name, and counts as lowered if either round had to do it.
    pub fn followed_by(mut self, next: Self) -> Self {
        let mut places: HashMap<String, usize> =
            self.unit_reports.iter().map(|unit| unit.timing.name.clone()).zip(0..).collect();
        let lowered_before = self.lowered;
        let mut lowered_twice = 0;
        for unit in next.unit_reports {
            let Some(place) = places.remove(&unit.timing.name) else {
                self.unit_reports.push(UnitReport { after: Vec::new(), ..unit });
                continue;
            };
            let own = &mut self.unit_reports[place];
            let duration = own.timing.duration + unit.timing.duration;
            match (&own.cause, unit.cause) {
                (Some(_), Some(_)) => lowered_twice += 1,
                (None, Some(cause)) => (own.cause, own.timing) = (Some(cause), unit.timing),
                (_, None) => {}
            }
            own.timing.duration = duration;
            if unit.kernels > own.kernels {
                (own.kernels, own.held_by) = (unit.kernels, unit.held_by);
            }
        }
        self.units = self.units.max(next.units).max(self.unit_reports.len() as u32);
        self.lowered = (lowered_before + next.lowered - lowered_twice).min(self.units);
        self.route = self.route.max(next.route);
        self.time_saved += next.time_saved;
        self.reuse.twins = self.reuse.twins.max(next.reuse.twins).min(self.units - self.lowered);
        self.reuse.longest += next.reuse.longest;
        self.detours.0.extend(next.detours.0);
        self.stages.extend(next.stages);
        self.reproducer = self.reproducer.or(next.reproducer);
        self
    }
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
    /// For a reused unit, what it took when it was lowered. Of equal units only one has a duration.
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
    /// The options of the device link, or of a compile that kiln cuts.
    OptionsChanged {
        removed: Vec<String>,
        added: Vec<String>,
    },
    /// The flags of an input's compile, as far as its IR shows them.
    CompileFlagsChanged {
        removed: Vec<String>,
        added: Vec<String>,
    },
    /// A function or variable that the unit has or leads to.
    SymbolChanged {
        symbol: String,
        file: String,
    },
    /// The same, in a file whose compile command changed too.
    SymbolChangedByFlag {
        symbol: String,
        file: String,
    },
    /// A function or variable elsewhere, which uses something of the unit's.
    NeighbourChanged {
        symbol: String,
        file: String,
    },
    /// An input of a link that is not split.
    InputChanged {
        file: String,
    },
    DebugInformationChanged {
        file: String,
    },
    /// Its own code is the same, but not a fact about the whole program, such as the LDS layout.
    SurroundingsChanged,
    Evicted,
}

impl Cause {
    /// The symbol that it blames.
    pub fn symbol(&self) -> Option<&str> {
        match self {
            Self::SymbolChanged { symbol, .. }
            | Self::SymbolChangedByFlag { symbol, .. }
            | Self::NeighbourChanged { symbol, .. } => Some(symbol),
            _ => None,
        }
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_saved_only_where_the_link_would_have_waited() {
        let seconds = Duration::from_secs;
        // Slots, the one lowered unit, all reused units, the longest of those, and the time saved.
        for (slots, lowered, reused, longest, saved) in
            [(1, 2, 40, 1, 40), (4, 0, 40, 1, 10), (4, 4, 40, 1, 7), (64, 1, 40, 30, 29), (64, 9, 40, 1, 0)]
        {
            let timing = Timing {
                name: "k".into(),
                start: seconds(0),
                duration: seconds(lowered),
                worker: "w".into(),
            };
            let unit =
                UnitReport { timing, cause: Some(Cause::NewUnit), kernels: 1, held_by: None, after: vec![] };
            let mut report = TargetReport {
                source: None,
                route: Route::Split,
                detours: Detours::default(),
                units: 41,
                lowered: 1,
                time_saved: seconds(reused),
                reuse: Reuse { twins: 0, longest: seconds(longest) },
                unit_reports: vec![unit],
                stages: Vec::new(),
                reproducer: None,
            };
            report.spread_time_saved(NonZeroUsize::new(slots).unwrap());
            assert_eq!(report.time_saved, seconds(saved));
        }
    }
}
