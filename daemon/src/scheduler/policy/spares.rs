//! Which jobs a worker gets before it has a slot for them, so that it never waits for the network.
//!
//! A short job always goes ahead. A long one must not wait behind another while shorter jobs, or those
//! of a client with less right, start elsewhere. So it goes only when a slot is about to come free, and
//! returns to the queue if none does. Order and fairness are then off by no more than [`PATIENCE`].

use std::time::Duration;

use super::Policy;
use crate::scheduler::queue::JobId;
use crate::scheduler::worker::{Worker, WorkerId};

const SHORT_JOB: Duration = Duration::from_millis(500);
/// A slot is about to come free from this long before its job's expected end until this long after.
const LEAD: Duration = Duration::from_millis(500);
/// At least twice [`LEAD`], so that a job that is taken back is not sent again for the same reason.
const PATIENCE: Duration = Duration::from_secs(1);

impl Policy {
    pub(super) fn may_go_ahead(&self, job: JobId, worker: &Worker, now: Duration) -> bool {
        // A first link's estimates are guesses, and some are only ranks, so the last job's time counts too.
        let is_ending = |(job, started): &&(JobId, Duration)| {
            let (estimate, so_far) = (self.jobs[job].spec.estimate, now.saturating_sub(*started));
            [estimate]
                .into_iter()
                .chain(self.pace.like_the_last(estimate))
                .any(|end| end.abs_diff(so_far) <= LEAD)
        };
        self.is_short(job)
            || !worker.is_local() && worker.running().filter(is_ending).nth(worker.spares().count()).is_some()
    }

    pub(super) fn stuck_spares(&self, now: Duration) -> Vec<(JobId, WorkerId)> {
        let spares =
            self.workers.iter().filter(|(_, worker)| !worker.is_local()).flat_map(|(&id, worker)| {
                worker.jobs.iter().skip(worker.slots).map(move |&(job, sent)| (job, id, sent))
            });
        let stuck = spares.filter(|&(job, _, sent)| !self.is_short(job) && now > sent + PATIENCE);
        stuck.map(|(job, holder, _)| (job, holder)).collect()
    }

    fn is_short(&self, job: JobId) -> bool {
        self.jobs[&job].spec.estimate <= SHORT_JOB
    }
}
