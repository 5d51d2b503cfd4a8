//! What the scheduler's clients and workers hold while they are connected.

use std::sync::Arc;

use kiln_job::{ExecuteError, is_crash};
use kiln_proto::v1::job_result::Kind as Answer;

use super::policy::{Policy, WorkerId};
use super::queue::{ClientId, JobId, Share};
use super::{Scheduler, State};
use crate::lock;

/// A command, for as long as it is connected.
pub struct ClientHandle {
    pub(super) scheduler: Arc<Scheduler>,
    pub id: ClientId,
    pub(super) share: Option<Share>,
}

impl ClientHandle {
    pub fn set_slots(&self, slots: usize) {
        let share = self.share.map(|share| Share { slots: slots.max(1), ..share });
        self.scheduler.change(|state, _| state.policy.connect(self.id, share));
    }

    /// How many local slots it could use.
    pub fn demand(&self) -> usize {
        self.share.map_or(0, |share| lock(&self.scheduler.state).policy.demand(self.id).min(share.jobs))
    }
}

impl Drop for ClientHandle {
    fn drop(&mut self) {
        self.scheduler.change(|state, _| state.policy.disconnect(self.id));
    }
}

/// A worker's lease. When it is dropped, the worker's jobs are lost.
pub struct WorkerHandle {
    pub(super) scheduler: Arc<Scheduler>,
    pub(super) id: WorkerId,
    pub(super) local: bool,
}

impl WorkerHandle {
    pub fn answer(&self, job: u64, answer: Answer) {
        let job = JobId(job);
        self.scheduler.change(|state, now| {
            let end = match &answer {
                Answer::Lost(_) => Policy::lose,
                Answer::Refused(_) => Policy::give_up,
                Answer::Failure(failure) if is_crash(failure.exit_code, &failure.diagnostics) => {
                    Policy::give_up
                }
                Answer::Success(_) | Answer::Failure(_) => Policy::finish,
            };
            if end(&mut state.policy, job, self.id, now) {
                state.wake(job, Ok((self.name(state), answer)));
            }
        });
    }

    pub fn drain(&self) {
        self.scheduler.change(|state, now| {
            state.workers.entry(self.id).and_modify(|worker| worker.status.draining = true);
            state.policy.drain(self.id, now);
        });
    }

    fn name(&self, state: &State) -> String {
        state.workers.get(&self.id).map(|worker| worker.status.name.clone()).unwrap_or_default()
    }
}

impl Drop for WorkerHandle {
    fn drop(&mut self) {
        self.scheduler.change(|state, now| {
            let cause = format!("the worker {} went away", self.name(state));
            for job in state.policy.leave(self.id, now) {
                state.wake(job, Err(ExecuteError::Lost(cause.clone())));
            }
            state.workers.remove(&self.id);
        });
        if self.local {
            self.scheduler.has_local_worker.send_replace(false);
        }
    }
}
