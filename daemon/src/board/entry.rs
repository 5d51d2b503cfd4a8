//! One command, as the status page lists it. It is small, whatever the client sent.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use kiln_digest::Digest;
use kiln_job::Release;
use kiln_link::{Progress, Route};
use kiln_reason::Reason;
use serde::{Deserialize, Serialize};

/// In bytes.
const LONGEST_NAME: usize = 1024;
const LONGEST_MESSAGE: usize = 4096;

/// The microsecond at which it was made, so that IDs sort by age across restarts and daemons.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryId(pub u64);

#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub id: EntryId,
    pub output: String,
    /// Such as `gfx90a, gfx942`.
    pub targets: String,
    /// Empty for the daemon's own user, and for a call of the first release.
    pub user: String,
    pub llvm: Option<Llvm>,
    /// By the daemon's clock.
    pub started: SystemTime,
    pub duration: Duration,
    pub fate: Fate,
    /// Only a record has one.
    pub route: Option<Route>,
    pub units: u32,
    pub lowered: u32,
    /// Units that equal a lowered one. Only a record tells them from the reused.
    pub twins: u32,
    pub reused: u32,
    /// Of the workers that lowered its units, by name.
    pub slots: BTreeMap<String, u32>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Llvm {
    pub toolchain: Digest,
    pub release: Option<Release>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Fate {
    Running,
    Done,
    Cancelled,
    OnClient { reason: String },
    Failed(Failure),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Failure {
    /// The device linker failed in a job, and said this.
    Linker { message: String },
    /// The work was left to the client for this reason, so the daemon saw no message.
    OnClient { reason: String },
    /// Such as the host link.
    OtherStep,
}

impl Entry {
    pub fn new<'a>(id: EntryId, output: &str, targets: impl Iterator<Item = &'a str>, user: &str) -> Self {
        let mut targets: Vec<_> = targets.collect();
        targets.dedup();
        Self {
            id,
            output: bounded_name(output),
            targets: bounded_name(&targets.join(", ")),
            user: bounded_name(user),
            llvm: None,
            started: SystemTime::now(),
            duration: Duration::ZERO,
            fate: Fate::Running,
            route: None,
            units: 0,
            lowered: 0,
            twins: 0,
            reused: 0,
            slots: BTreeMap::new(),
        }
    }

    pub fn advance(&mut self, Progress { units, done, reused, .. }: Progress) {
        (self.units, self.lowered, self.reused) = (units, done.saturating_sub(reused), reused);
    }
}

pub fn bounded_name(name: &str) -> String {
    bounded(name, LONGEST_NAME)
}

pub fn bounded_message(message: &str) -> String {
    bounded(message.trim_end(), LONGEST_MESSAGE)
}

pub fn described(reason: &Reason) -> String {
    bounded_message(&reason.describe(&kiln_names::source_name))
}

fn bounded(text: &str, most: usize) -> String {
    if text.len() <= most { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(most)]) }
}
