//! A worker as the policy sees it: which jobs it may have, and which it holds.

use std::collections::HashSet;
use std::time::Duration;

use kiln_job::ToolchainId;

use super::queue::{Client, JobId, Lane, Place, Share};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WorkerId(pub u64);

pub enum WorkerKind {
    /// It has every toolchain of its clients, and as many slots as they allow.
    Local,
    /// A worker on demand: the user's own, on another host. It comes with no toolchain.
    Guest {
        slots: usize,
    },
    Farm {
        slots: usize,
        toolchains: HashSet<ToolchainId>,
    },
}

pub enum Reach {
    Local,
    Guest(HashSet<ToolchainId>),
    Farm(HashSet<ToolchainId>),
}

pub struct Worker {
    pub reach: Reach,
    pub slots: usize,
    /// In the order sent. The first `slots` are running since the time beside them, and the rest waiting.
    pub jobs: Vec<(JobId, Duration)>,
    pub finished: u64,
    pub draining: bool,
    pub resting_until: Duration,
    /// Since it last finished a job.
    pub rests: usize,
}

impl Worker {
    pub fn new(kind: WorkerKind) -> Self {
        let (slots, reach) = match kind {
            WorkerKind::Local => (0, Reach::Local),
            WorkerKind::Guest { slots } => (slots, Reach::Guest(HashSet::new())),
            WorkerKind::Farm { slots, toolchains } => (slots, Reach::Farm(toolchains)),
        };
        Self {
            reach,
            slots,
            jobs: Vec::new(),
            finished: 0,
            draining: false,
            resting_until: Duration::ZERO,
            rests: 0,
        }
    }

    pub fn is_local(&self) -> bool {
        matches!(self.reach, Reach::Local)
    }

    pub fn is_guest(&self) -> bool {
        matches!(self.reach, Reach::Guest(_))
    }

    pub fn farm_toolchains(&self) -> impl Iterator<Item = ToolchainId> {
        let toolchains = if let Reach::Farm(toolchains) = &self.reach { Some(toolchains) } else { None };
        toolchains.into_iter().flatten().copied()
    }

    pub fn serves(&self, (toolchain, place): Lane) -> bool {
        match &self.reach {
            _ if self.draining => false,
            Reach::Local => place != Place::Farm,
            Reach::Guest(toolchains) => place == Place::Anywhere && toolchains.contains(&toolchain),
            Reach::Farm(toolchains) => place != Place::Local && toolchains.contains(&toolchain),
        }
    }

    pub fn takes(&self, client: &Client, lane: Lane) -> bool {
        let within = |share: Share| share.slots >= self.slots || client.assigned_locally < share.slots;
        self.serves(lane) && (!self.is_local() || client.share.is_none_or(within))
    }

    pub fn has_room(&self, jobs_per_slot: usize, now: Duration) -> bool {
        self.jobs.len() < self.slots * jobs_per_slot && !self.draining && now >= self.resting_until
    }

    pub fn running(&self) -> impl Iterator<Item = &(JobId, Duration)> {
        self.jobs.iter().take(self.slots)
    }

    pub fn spares(&self) -> impl Iterator<Item = JobId> {
        self.jobs.iter().skip(self.slots).map(|(job, _)| *job)
    }

    /// `None` unless it holds the job.
    pub fn started(&self, job: JobId) -> Option<Duration> {
        self.jobs.iter().find(|(held, _)| *held == job).map(|(_, started)| *started)
    }
}
