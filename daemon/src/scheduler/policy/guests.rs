//! The policy's part in workers on demand: how much work there is for them, and what becomes of a job
//! that one fails.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use kiln_job::ToolchainId;

use super::{Mishap, Policy};
use crate::scheduler::pace::{Backlog, SAMPLES, Sample};
use crate::scheduler::queue::{JobId, Place};
use crate::scheduler::worker::{Reach, Worker, WorkerId};

/// A longer lane is judged by this many of its jobs, evenly spaced.
const MOST_JUDGED: usize = 256;

impl Policy {
    pub fn is_guest(&self, id: WorkerId) -> bool {
        self.workers.get(&id).is_some_and(Worker::is_guest)
    }

    pub fn set_guest_toolchains(&mut self, id: WorkerId, proven: HashSet<ToolchainId>) {
        if let Some(Worker { reach: Reach::Guest(toolchains), .. }) = self.workers.get_mut(&id) {
            *toolchains = proven;
        }
    }

    /// The toolchains of waiting jobs, for each guest that has not proven them.
    pub fn toolchains_that_guests_need(&self) -> BTreeSet<(WorkerId, ToolchainId)> {
        let guests = self.workers.iter().filter(|(_, worker)| worker.is_guest() && !worker.draining);
        let needs = guests.flat_map(|(&id, guest)| {
            let lanes = self.queue.lanes().map(|(lane, _)| lane);
            lanes
                .filter(|&lane| lane.1 == Place::Anywhere && !guest.serves(lane))
                .map(move |lane| (id, lane.0))
        });
        needs.collect()
    }

    pub fn jobs_finished(&self, id: WorkerId) -> u64 {
        self.workers.get(&id).map_or(0, |worker| worker.finished)
    }

    pub fn backlog(&self, is_wanted: impl Fn(ToolchainId) -> bool, now: Duration) -> Backlog {
        let sample = |(job, started): &(JobId, Duration)| Sample {
            estimate: self.jobs[job].spec.estimate,
            took: now.saturating_sub(*started),
        };
        let running: Vec<_> =
            self.workers.values().flat_map(Worker::running).take(SAMPLES).map(sample).collect();

        let (mut backlog, mut lanes) = (Backlog::default(), BTreeSet::new());
        for (lane, estimates) in self.queue.lanes() {
            if lane.1 == Place::Anywhere && is_wanted(lane.0) {
                let (jobs, stride) = (estimates.len(), estimates.len().div_ceil(MOST_JUDGED).max(1));
                let judged = estimates.step_by(stride).map(|estimate| self.pace.predict(estimate, &running));
                let weight = jobs as f64 / judged.len().max(1) as f64;
                backlog.work += judged.sum::<Duration>().mul_f64(weight);
                backlog.jobs += jobs;
                lanes.insert(lane);
            }
        }
        // A guest that is still reading a toolchain will serve in a moment.
        let helps = |worker: &&Worker| {
            worker.is_guest() && !worker.draining || lanes.iter().any(|&lane| worker.serves(lane))
        };
        Backlog { slots: self.workers.values().filter(helps).map(|worker| worker.slots).sum(), ..backlog }
    }

    /// How many jobs have come back from guests since the last call.
    pub fn count_taken_back(&mut self) -> u64 {
        std::mem::take(&mut self.taken_back)
    }

    /// A link must end as it would without guests, so one that fails a job never ends it. A job that
    /// was lost once may go to another guest. Any other waits for the local worker.
    pub(super) fn take_back(&mut self, id: JobId, mishap: Mishap) {
        let Some(job) = self.jobs.get_mut(&id) else { return };
        if mishap != Mishap::WorkersFault || std::mem::replace(&mut job.was_lost_by_guest, true) {
            job.spec.lane.1 = Place::Local;
        }
        self.queue.push(id, &job.spec);
        self.taken_back += 1;
    }
}
