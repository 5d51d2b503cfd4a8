//! What the scheduler's clients and workers hold while they are connected.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{Stream, StreamExt};
use kiln_job::{ExecuteError, ToolchainId, is_crash};
use kiln_proto::v1::job_result::Kind as Answer;
use kiln_proto::v1::order::Kind as Order;
use kiln_proto::{Malformed, decode_digest, v1};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use super::policy::Policy;
use super::queue::{ClientId, JobId, Share};
use super::sent::Sent;
use super::worker::{WorkerId, WorkerKind};
use super::{Scheduler, State, Worker};
use crate::sync::lock;

/// How many of one worker's jobs have their inputs made at once.
const PREPARED_AT_ONCE: usize = 8;
const MOST_SLOTS: u32 = 4096;
const MOST_REMEMBERED: usize = 1024;

/// A command, for as long as it is connected.
pub struct ClientHandle {
    scheduler: Arc<Scheduler>,
    pub id: ClientId,
    share: Option<Share>,
}

impl ClientHandle {
    /// `share` is what a local client allows on this machine.
    pub fn connect(scheduler: &Arc<Scheduler>, share: Option<Share>) -> Self {
        let id = ClientId::new(scheduler.next_serial(), share.is_some());
        scheduler.change(|state, _| {
            state.local_jobs = share.map_or(state.local_jobs, |share| share.jobs);
            state.policy.connect(id, share);
        });
        Self { scheduler: scheduler.clone(), id, share }
    }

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
    scheduler: Arc<Scheduler>,
    id: WorkerId,
    local: bool,
}

impl WorkerHandle {
    /// The orders end when the worker has drained, or its handle is dropped.
    ///
    /// A guest has a `seat`, which is the one that its token names.
    pub fn join(
        scheduler: &Arc<Scheduler>,
        hello: v1::Hello,
        seat: Option<WorkerId>,
    ) -> Result<(Self, impl Stream<Item = Order> + use<>), Malformed> {
        let v1::Hello { name, slots, memory, toolchains, releases, local, blob_cache, .. } = hello;
        let kind = if local {
            WorkerKind::Local
        } else if !(1..=MOST_SLOTS).contains(&slots) {
            return Err(Malformed(format!("a worker has from 1 to {MOST_SLOTS} slots")));
        } else if seat.is_some() {
            WorkerKind::Guest { slots: slots as usize }
        } else {
            let ids = toolchains.iter().map(|id| decode_digest(id).map(ToolchainId));
            WorkerKind::Farm { slots: slots as usize, toolchains: ids.collect::<Result<_, _>>()? }
        };
        let id = seat.unwrap_or_else(|| WorkerId(scheduler.next_serial()));
        let (outbox, outgoing) = mpsc::unbounded_channel();
        let status = v1::WorkerStatus { name, memory, toolchains, releases, ..Default::default() };
        scheduler.change(|state, _| {
            // If the seat was given up a moment ago, the orders end at once.
            if seat.is_none() || state.expected.remove(&id) {
                let told = (local || seat.is_some()).then(HashMap::new);
                if !local {
                    state.joined.push_front((status.name.clone(), slots));
                    state.joined.truncate(MOST_REMEMBERED);
                }
                state.workers.insert(id, Worker { status, outbox, told, lacking: HashMap::new() });
                state.policy.join(id, kind);
                state.tell_guests();
            }
        });
        if local {
            scheduler.has_local_worker.send_replace(true);
        }

        let preparer = scheduler.clone();
        let orders = UnboundedReceiverStream::new(outgoing).map(move |order| preparer.clone().prepare(order));
        let orders = orders.buffered(PREPARED_AT_ONCE).filter_map(std::future::ready);
        let (stager, mut sent) = (scheduler.clone(), Sent::to_worker_that_keeps(blob_cache));
        let orders = orders.map(move |mut order| {
            if let Order::Assign(job) = &mut order
                && blob_cache > 0
            {
                stager.stage(JobId(job.id), sent.leave_out_of(job));
            }
            order
        });
        Ok((Self { scheduler: scheduler.clone(), id, local }, orders))
    }

    pub fn answer(&self, job: u64, answer: Answer) {
        let job = JobId(job);
        self.scheduler.change(|state, now| {
            let end =
                match &answer {
                    Answer::Lost(_) => Policy::lose,
                    // A scheduler that ends an allocation signals all its processes.
                    Answer::Failure(failure) if state.policy.is_guest(self.id) => {
                        if failure.exit_code.is_none() { Policy::lose } else { Policy::give_up }
                    }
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

    /// A later hello, in which a guest says which toolchains it has found. Another worker's is ignored.
    pub fn update(&self, hello: v1::Hello) -> Result<(), Malformed> {
        let id = |bytes| decode_digest(bytes).map(ToolchainId);
        let proven = hello.toolchains.iter().map(id).collect::<Result<_, _>>()?;
        let lacking = hello.lacking.iter().map(|lack| Ok((id(&lack.toolchain)?, lack.cause.clone())));
        let lacking = lacking.collect::<Result<_, Malformed>>()?;
        self.scheduler.change(|state, _| {
            if let Some(worker) = state.workers.get_mut(&self.id).filter(|_| state.policy.is_guest(self.id)) {
                (worker.status.toolchains, worker.lacking) = (hello.toolchains, lacking);
                state.policy.set_guest_toolchains(self.id, proven);
            }
        });
        Ok(())
    }

    pub fn drain(&self) {
        self.scheduler.change(|state, now| state.drain(self.id, now));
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
