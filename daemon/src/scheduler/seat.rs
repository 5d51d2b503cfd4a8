//! The place that is kept for a worker on demand, from when it is asked for until it has gone.

use std::collections::HashMap;
use std::sync::Arc;

use kiln_job::ToolchainId;

use super::Scheduler;
use super::worker::WorkerId;
use crate::sync::lock;

/// Once it is dropped nobody can take it, and a guest that has it gets no more jobs.
pub struct Seat {
    scheduler: Arc<Scheduler>,
    pub id: WorkerId,
}

pub enum Attendance {
    Expected,
    Present(Guest),
    Gone,
}

pub struct Guest {
    pub name: String,
    pub slots: usize,
    pub running: usize,
    pub finished: u64,
    /// It has been told of a toolchain, and has not yet said whether it has it.
    pub is_proving: bool,
    pub lacking: HashMap<ToolchainId, String>,
}

impl Seat {
    pub fn reserve(scheduler: &Arc<Scheduler>) -> Self {
        let id = WorkerId(scheduler.next_serial());
        lock(&scheduler.state).expected.insert(id);
        Self { scheduler: scheduler.clone(), id }
    }

    pub fn attendance(&self) -> Attendance {
        let state = lock(&self.scheduler.state);
        let Some(worker) = state.workers.get(&self.id) else {
            return if state.expected.contains(&self.id) { Attendance::Expected } else { Attendance::Gone };
        };
        let (slots, running) = state.policy.load(self.id);
        let answers = worker.status.toolchains.len() + worker.lacking.len();
        Attendance::Present(Guest {
            name: worker.status.name.clone(),
            slots,
            running,
            finished: state.policy.jobs_finished(self.id),
            is_proving: worker.told.as_ref().is_some_and(|told| told.len() > answers),
            lacking: worker.lacking.clone(),
        })
    }

    /// The guest finishes its running jobs, and goes.
    pub fn dismiss(&self) {
        self.scheduler.change(|state, now| {
            state.expected.remove(&self.id);
            state.drain(self.id, now);
        });
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.dismiss();
    }
}
