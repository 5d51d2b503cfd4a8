//! The executor that runs jobs on workers. The policy decides; this file keeps the clock, tells
//! the workers, and wakes whoever waits.

mod handles;
mod pace;
mod policy;
mod queue;
mod seat;
mod sent;
mod transfer;
mod worker;

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::{ExecuteError, Executor, Outcome, Request, ToolchainId};
use kiln_proto::v1;
use kiln_proto::v1::job_result::Kind as Answer;
use kiln_proto::v1::order::Kind as Order;
use kiln_store::Store;
use tokio::sync::{Notify, mpsc, oneshot, watch};

pub use self::handles::{ClientHandle, WorkerHandle};
pub use self::pace::Backlog;
pub use self::policy::{Decision, Policy};
pub use self::queue::{ClientId, JobId, JobSpec, Place, Share};
pub use self::seat::{Attendance, Guest, Seat};
pub use self::worker::{WorkerId, WorkerKind};
use crate::counters::Counters;
use crate::sync::lock;

const TICK: Duration = Duration::from_millis(250);

pub struct Scheduler {
    state: Mutex<State>,
    store: Store,
    counters: Arc<Counters>,
    max_queue: usize,
    born: Instant,
    serial: AtomicU64,
    submitted: Notify,
    local_work: Notify,
    has_local_worker: watch::Sender<bool>,
}

#[derive(Default)]
struct State {
    policy: Policy,
    waiters: HashMap<JobId, Waiter>,
    workers: BTreeMap<WorkerId, Worker>,
    /// The guests that have been asked for, and have not come yet.
    expected: HashSet<WorkerId>,
    /// The paths of local clients' toolchains, as they sent them.
    toolchains: HashMap<ToolchainId, Bytes>,
    /// Inputs that did not travel with their job, and that the store may lack.
    staged: HashMap<JobId, HashMap<Digest, Bytes>>,
    /// How many jobs the last local client allowed at once.
    local_jobs: usize,
    /// The names and slots of the last workers that joined, the newest first. They may have left.
    joined: VecDeque<(String, u32)>,
}

struct Waiter {
    request: Arc<Request>,
    /// The worker's name, and what it said.
    reply: oneshot::Sender<Result<(String, Answer), ExecuteError>>,
}

struct Worker {
    status: v1::WorkerStatus,
    outbox: mpsc::UnboundedSender<Outgoing>,
    /// The paths that the local worker or a guest has been told; `None` for a farm's.
    told: Option<HashMap<ToolchainId, Bytes>>,
    /// Those of them that a guest can't use, and why.
    lacking: HashMap<ToolchainId, String>,
}

enum Outgoing {
    Ready(Order),
    Job(JobId, Arc<Request>),
}

impl Scheduler {
    pub fn new(store: Store, counters: Arc<Counters>, max_queue: usize) -> Self {
        Self {
            state: Mutex::default(),
            store,
            counters,
            max_queue,
            born: Instant::now(),
            serial: AtomicU64::new(0),
            submitted: Notify::new(),
            local_work: Notify::new(),
            has_local_worker: watch::Sender::new(false),
        }
    }

    /// Runs for ever. New jobs are handed out from here, so that those that come together are
    /// sorted together.
    pub async fn dispatch(self: Arc<Self>) {
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                () = self.submitted.notified() => self.change(|state, _| state.tell_guests()),
                _ = ticks.tick() => self.change(|state, now| {
                    state.tell_guests();
                    for job in state.policy.tick(now) {
                        state.wake(job, Err(ExecuteError::NoWorker));
                    }
                }),
            }
        }
    }

    pub fn offer_toolchain(&self, id: ToolchainId, paths: Bytes) {
        lock(&self.state).toolchains.insert(id, paths);
    }

    pub fn farm_may_serve(&self, toolchain: ToolchainId) -> bool {
        lock(&self.state).policy.farm_may_serve(toolchain, self.born.elapsed())
    }

    /// The waiting jobs that a guest could take, if it had these toolchains.
    pub fn backlog(&self, is_wanted: impl Fn(ToolchainId) -> bool) -> Backlog {
        let state = lock(&self.state);
        state.policy.backlog(|id| state.toolchains.contains_key(&id) && is_wanted(id), self.born.elapsed())
    }

    pub fn staged(&self, digest: Digest) -> Option<Bytes> {
        lock(&self.state).staged.values().find_map(|inputs| inputs.get(&digest)).cloned()
    }

    pub async fn local_worker_needed(&self) {
        while lock(&self.state).policy.waiting_for_local_worker().next().is_none() {
            self.local_work.notified().await;
        }
    }

    pub async fn local_worker_joined(&self) {
        self.has_local_worker.subscribe().wait_for(|&has| has).await.ok();
    }

    pub async fn local_worker_gone(&self) {
        self.has_local_worker.subscribe().wait_for(|&has| !has).await.ok();
    }

    pub fn fail_local_queue(&self, cause: &str) {
        self.change(|state, now| {
            for job in state.policy.waiting_for_local_worker().collect::<Vec<_>>() {
                state.fail(job, ExecuteError::Lost(cause.into()), now);
            }
        });
    }

    /// Fills in the queue and the workers.
    pub fn stats(&self) -> v1::StatsReply {
        let state = lock(&self.state);
        let status = |(&id, worker): (&WorkerId, &Worker)| {
            let (slots, (_, jobs)) = (state.slots(id), state.policy.load(id));
            v1::WorkerStatus { slots, jobs: jobs as u32, ..worker.status.clone() }
        };
        let workers: Vec<_> = state.workers.iter().map(status).collect();
        let jobs_running = workers.iter().map(|worker| u64::from(worker.jobs)).sum();
        v1::StatsReply {
            jobs_queued: state.policy.waiting() as u64,
            jobs_running,
            workers,
            ..Default::default()
        }
    }

    /// The slots that go by a worker's name, or that last did.
    pub fn slots_of(&self, name: &str) -> Option<u32> {
        let state = lock(&self.state);
        let present = state.workers.iter().filter(|(_, worker)| worker.status.name == name);
        let present = present.map(|(&id, _)| state.slots(id)).reduce(u32::saturating_add);
        present.or_else(|| state.joined.iter().find(|(known, _)| known == name).map(|&(_, slots)| slots))
    }

    fn next_serial(&self) -> u64 {
        self.serial.fetch_add(1, Ordering::Relaxed)
    }

    /// Applies an event, and carries out what the policy makes of it.
    fn change(&self, event: impl FnOnce(&mut State, Duration)) {
        let mut state = lock(&self.state);
        let now = self.born.elapsed();
        event(&mut state, now);
        for decision in state.policy.decide(now) {
            if matches!(decision, Decision::Duplicate(..)) {
                self.counters.update(|totals| totals.jobs_duplicated += 1);
            }
            state.carry_out(decision);
        }
        if let taken_back @ 1.. = state.policy.count_taken_back() {
            self.counters.update(|totals| totals.jobs_retried += taken_back);
        }
        // Guests may have had all the jobs until now.
        if !*self.has_local_worker.borrow() {
            self.local_work.notify_one();
        }
    }

    async fn prepare(self: Arc<Self>, outgoing: Outgoing) -> Option<Order> {
        let (id, request) = match outgoing {
            Outgoing::Ready(order) => return Some(order),
            Outgoing::Job(id, request) => (id, request),
        };
        match transfer::assignment(id.0, &request, &self.store).await {
            Ok((assignment, staged)) => {
                self.stage(id, staged);
                Some(Order::Assign(assignment))
            }
            Err(error) => {
                self.change(|state, now| state.fail(id, error, now));
                None
            }
        }
    }

    fn stage(&self, job: JobId, inputs: HashMap<Digest, Bytes>) {
        let mut state = lock(&self.state);
        if !inputs.is_empty() && state.waiters.contains_key(&job) {
            state.staged.entry(job).or_default().extend(inputs);
        }
    }

    async fn run(&self, request: &Arc<Request>, place: Place) -> Result<Outcome, ExecuteError> {
        let id = JobId(self.next_serial());
        let (reply, answer) = oneshot::channel();
        {
            let mut state = lock(&self.state);
            if state.waiters.len() >= self.max_queue {
                return Err(ExecuteError::Refused(format!("the queue is full, at {} jobs", self.max_queue)));
            }
            let (client, lane) = (ClientId(request.client), (request.job.toolchain.id(), place));
            state.policy.submit(id, JobSpec { client, lane, estimate: request.estimate });
            state.waiters.insert(id, Waiter { request: request.clone(), reply });
        }
        self.submitted.notify_one();
        self.local_work.notify_one();

        let _cancel_if_dropped = Submitted { scheduler: self, id };
        let (worker, answer) =
            answer.await.map_err(|_| ExecuteError::Lost("the daemon is stopping".into()))??;
        transfer::outcome(worker, answer, request, &self.store).await
    }
}

#[async_trait]
impl Executor for Scheduler {
    async fn execute(&self, request: Request) -> Result<Outcome, ExecuteError> {
        let request = Arc::new(request);
        if !ClientId(request.client).is_local() {
            return self.run(&request, Place::Farm).await;
        }
        match self.run(&request, Place::Anywhere).await {
            Err(ExecuteError::Refused(_)) => self.run(&request, Place::Local).await,
            result => result,
        }
    }
}

impl State {
    /// What links get of a worker. Between links the local one is shrunk, to free its memory.
    fn slots(&self, id: WorkerId) -> u32 {
        let slots = if self.policy.is_shrunk(id) { self.local_jobs.max(1) } else { self.policy.load(id).0 };
        slots as u32
    }

    fn wake(&mut self, job: JobId, reply: Result<(String, Answer), ExecuteError>) {
        self.staged.remove(&job);
        if let Some(waiter) = self.waiters.remove(&job) {
            waiter.reply.send(reply).ok();
        }
    }

    fn fail(&mut self, job: JobId, error: ExecuteError, now: Duration) {
        self.policy.withdraw(job, now);
        self.wake(job, Err(error));
    }

    fn drain(&mut self, id: WorkerId, now: Duration) {
        self.workers.entry(id).and_modify(|worker| worker.status.draining = true);
        self.policy.drain(id, now);
    }

    fn carry_out(&mut self, decision: Decision) -> Option<()> {
        let (worker, outgoing) = match decision {
            Decision::Assign(job, worker) | Decision::Duplicate(job, worker) => {
                let request = self.waiters.get(&job)?.request.clone();
                if !self.policy.is_guest(worker) {
                    self.tell_paths(worker, request.job.toolchain.id());
                }
                (worker, Outgoing::Job(job, request))
            }
            Decision::Cancel(job, worker) => (worker, Outgoing::Ready(Order::Cancel(job.0))),
            Decision::Resize(worker, slots) => (worker, Outgoing::Ready(Order::Slots(slots as u32))),
            Decision::Dismiss(worker) => return self.workers.remove(&worker).map(drop),
        };
        self.workers.get(&worker)?.outbox.send(outgoing).ok()
    }

    /// A guest gets no job until it has read the toolchain's files, so it hears of them while jobs wait.
    fn tell_guests(&mut self) {
        for (guest, toolchain) in self.policy.toolchains_that_guests_need() {
            self.tell_paths(guest, toolchain);
        }
    }

    fn tell_paths(&mut self, worker: WorkerId, toolchain: ToolchainId) -> Option<()> {
        let Worker { told, outbox, .. } = self.workers.get_mut(&worker)?;
        let paths = self.toolchains.get(&toolchain)?;
        if told.as_mut()?.insert(toolchain, paths.clone()).as_ref() != Some(paths) {
            outbox.send(Outgoing::Ready(Order::Toolchain(paths.clone()))).ok();
        }
        Some(())
    }
}

struct Submitted<'a> {
    scheduler: &'a Scheduler,
    id: JobId,
}

impl Drop for Submitted<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.scheduler.state);
        if state.waiters.contains_key(&self.id) {
            state.fail(self.id, ExecuteError::Lost("cancelled".into()), self.scheduler.born.elapsed());
            self.scheduler.counters.update(|totals| totals.jobs_cancelled += 1);
            self.scheduler.submitted.notify_one();
        }
    }
}
