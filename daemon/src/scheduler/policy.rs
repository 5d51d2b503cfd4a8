//! Which job runs where, and when. It does no I/O and is told the time, so a link can be replayed
//! through it on a simulated clock.
//!
//! A free slot goes to the client with the fewest jobs under way, so a small link never waits behind
//! a huge one, and takes that client's longest job, so a link doesn't end on one long job started
//! late. A worker also gets a spare job for each slot, to hide the round trip: see `spares`. When the
//! queue is empty, idle slots take over spare jobs, and then race the stragglers.

mod guests;
mod spares;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use kiln_job::ToolchainId;

use super::pace::{Pace, Sample};
use super::queue::{ClientId, JobId, JobSpec, Place, Queue, Share};
use super::worker::{Worker, WorkerId, WorkerKind};

/// A job that has run for three times its estimate, and this long besides, is a straggler.
const STRAGGLER_MARGIN: Duration = Duration::from_secs(5);
/// How long jobs wait for a worker that has left, or for the first workers after a start.
const GRACE: Duration = Duration::from_secs(4);
/// How long a worker that lost a job gets no other, so that the retry lands elsewhere.
/// It rests longer for each loss in a row, or a broken one would use up the attempts of every job that
/// waits for a busy farm.
const PENALTIES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(8), Duration::from_secs(60)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Assign(JobId, WorkerId),
    /// A second run of a straggler. The first result counts.
    Duplicate(JobId, WorkerId),
    Cancel(JobId, WorkerId),
    Resize(WorkerId, usize),
    /// A draining worker has nothing left.
    Dismiss(WorkerId),
}

struct Job {
    spec: JobSpec,
    /// Empty while it waits.
    workers: Vec<WorkerId>,
    was_raced: bool,
    was_lost_by_guest: bool,
}

/// Why a worker has no result for a job.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Mishap {
    WorkersFault,
    TooMuchForWorker,
}

/// Every time is measured from when it was made.
#[derive(Default)]
pub struct Policy {
    queue: Queue,
    jobs: HashMap<JobId, Job>,
    workers: BTreeMap<WorkerId, Worker>,
    last_offered: HashMap<ToolchainId, Duration>,
    decisions: Vec<Decision>,
    pace: Pace,
    taken_back: u64,
}

impl Policy {
    pub fn connect(&mut self, id: ClientId, share: Option<Share>) {
        let client = self.queue.client(id);
        (client.is_connected, client.share) = (true, share);
    }

    pub fn disconnect(&mut self, id: ClientId) {
        self.queue.client(id).is_connected = false;
        self.queue.forget_if_done(id);
    }

    pub fn submit(&mut self, id: JobId, spec: JobSpec) {
        self.queue.client(spec.client).jobs += 1;
        self.queue.push(id, &spec);
        self.jobs.insert(id, Job { spec, workers: Vec::new(), was_raced: false, was_lost_by_guest: false });
    }

    /// Ends a job wherever it is, because nobody waits for it any more.
    pub fn withdraw(&mut self, id: JobId, now: Duration) {
        for worker in self.jobs.get(&id).map(|job| job.workers.clone()).unwrap_or_default() {
            self.recall(id, worker, now);
        }
        if let Some(job) = self.jobs.remove(&id) {
            self.queue.remove(id, &job.spec);
            self.queue.client(job.spec.client).jobs -= 1;
            self.queue.forget_if_done(job.spec.client);
        }
        if self.jobs.is_empty() {
            self.pace.forget();
        }
    }

    /// Says whether the answer counts. One from a worker that no longer holds the job does not.
    pub fn finish(&mut self, id: JobId, worker: WorkerId, now: Duration) -> bool {
        let Some(started) = self.workers.get(&worker).and_then(|worker| worker.started(id)) else {
            return false;
        };
        self.pace
            .record(Sample { estimate: self.jobs[&id].spec.estimate, took: now.saturating_sub(started) });
        self.unassign(id, worker, now);
        self.withdraw(id, now);
        self.workers
            .entry(worker)
            .and_modify(|worker| (worker.rests, worker.finished) = (0, worker.finished + 1));
        true
    }

    /// The job was too much for this worker. Says whether that ended it, with no twin still running.
    pub fn give_up(&mut self, id: JobId, worker: WorkerId, now: Duration) -> bool {
        self.fail(id, worker, Mishap::TooMuchForWorker, now)
    }

    /// The same, where the fault is the worker's.
    pub fn lose(&mut self, id: JobId, worker: WorkerId, now: Duration) -> bool {
        let can_stand_in = |(&other, state): (&WorkerId, &Worker)| {
            other != worker
                && state.rests == 0
                && self.jobs.get(&id).is_some_and(|job| state.serves(job.spec.lane))
        };
        let is_dispensable = self.workers.iter().any(can_stand_in);
        if let Some(worker) = self.workers.get_mut(&worker)
            && !worker.is_local()
            // The inputs of a job that has ended elsewhere are gone, by no fault of this worker.
            && worker.started(id).is_some()
            && now >= worker.resting_until
        {
            let step = if is_dispensable { worker.rests.min(PENALTIES.len() - 1) } else { 0 };
            (worker.resting_until, worker.rests) = (now + PENALTIES[step], worker.rests + 1);
        }
        self.fail(id, worker, Mishap::WorkersFault, now)
    }

    pub fn join(&mut self, id: WorkerId, kind: WorkerKind) {
        self.workers.insert(id, Worker::new(kind));
    }

    /// The worker gets no more jobs, and gives back those that it has not started.
    pub fn drain(&mut self, id: WorkerId, now: Duration) {
        let Some(worker) = self.workers.get_mut(&id) else { return };
        worker.draining = true;
        self.last_offered.extend(worker.farm_toolchains().map(|toolchain| (toolchain, now)));
        for job in worker.spares().collect::<Vec<_>>() {
            self.put_back(job, id, now);
        }
    }

    /// Returns the jobs that are lost with the worker.
    pub fn leave(&mut self, id: WorkerId, now: Duration) -> Vec<JobId> {
        self.drain(id, now);
        let running = self.workers.get(&id).map(|worker| worker.jobs.clone()).unwrap_or_default();
        let lost = running.into_iter().map(|(job, _)| job).filter(|&job| self.lose(job, id, now)).collect();
        self.workers.remove(&id);
        lost
    }

    /// What to tell the workers, after any of the events above.
    pub fn decide(&mut self, now: Duration) -> Vec<Decision> {
        self.resize_local_worker();
        self.fill(1, now);
        self.move_spares(now);
        self.fill(2, now);
        let drained = self.workers.iter().filter(|(_, worker)| worker.draining && worker.jobs.is_empty());
        self.decisions.extend(drained.map(|(&id, _)| Decision::Dismiss(id)));
        std::mem::take(&mut self.decisions)
    }

    /// To be called a few times a second. Returns the jobs that it has given up, for want of a worker.
    pub fn tick(&mut self, now: Duration) -> Vec<JobId> {
        for (job, holder) in self.stuck_spares(now) {
            self.put_back(job, holder, now);
        }
        self.fill(1, now);
        self.move_spares(now);
        self.race_stragglers(now);
        let hopeless = |(toolchain, place)| place == Place::Farm && !self.farm_may_serve(toolchain, now);
        let stranded: Vec<_> = self.queue.waiting(hopeless).collect();
        stranded.iter().for_each(|&job| self.withdraw(job, now));
        stranded
    }

    /// Whether a worker has the toolchain, or one may be about to come back with it.
    pub fn farm_may_serve(&self, toolchain: ToolchainId, now: Duration) -> bool {
        now < self.last_offered.get(&toolchain).copied().unwrap_or_default() + GRACE
            || self.workers.values().any(|worker| worker.serves((toolchain, Place::Farm)))
    }

    pub fn waiting_for_local_worker(&self) -> impl Iterator<Item = JobId> {
        self.queue.waiting(|(_, place)| place != Place::Farm)
    }

    pub fn waiting(&self) -> usize {
        self.queue.len()
    }

    /// A client's jobs, waiting or assigned.
    pub fn demand(&self, client: ClientId) -> usize {
        self.queue.clients.get(&client).map_or(0, |client| client.jobs)
    }

    /// A worker's slots, and how many of them are busy.
    pub fn load(&self, id: WorkerId) -> (usize, usize) {
        self.workers.get(&id).map_or((0, 0), |worker| (worker.slots, worker.jobs.len().min(worker.slots)))
    }

    /// Whether it is the local worker, and no client has a share of it.
    pub fn is_shrunk(&self, id: WorkerId) -> bool {
        self.workers.get(&id).is_some_and(Worker::is_local)
            && self.queue.clients.values().all(|client| client.share.is_none())
    }

    fn fail(&mut self, id: JobId, worker: WorkerId, mishap: Mishap, now: Duration) -> bool {
        if !self.unassign(id, worker, now) || !self.jobs[&id].workers.is_empty() {
            return false;
        }
        let is_guest = self.is_guest(worker);
        if is_guest {
            self.take_back(id, mishap)
        } else {
            self.withdraw(id, now)
        }
        !is_guest
    }

    fn resize_local_worker(&mut self) {
        let Some((&id, worker)) = self.workers.iter_mut().find(|(_, worker)| worker.is_local()) else {
            return;
        };
        let shares = || self.queue.clients.values().filter_map(|client| client.share);
        let most = shares().map(|share| share.jobs).max().unwrap_or(1);
        let slots = shares().map(|share| share.slots).sum::<usize>().min(most).max(1);
        if std::mem::replace(&mut worker.slots, slots) != slots {
            self.decisions.push(Decision::Resize(id, slots));
        }
    }

    fn with_room(&self, jobs_per_slot: usize, now: Duration) -> Vec<WorkerId> {
        self.workers
            .iter()
            .filter(|(_, worker)| worker.has_room(jobs_per_slot, now))
            .map(|(&id, _)| id)
            .collect()
    }

    /// Deals jobs like cards, one to each worker in turn, so that the longest ones spread out.
    fn fill(&mut self, jobs_per_slot: usize, now: Duration) {
        let mut hungry = if self.queue.len() == 0 { Vec::new() } else { self.with_room(jobs_per_slot, now) };
        while !hungry.is_empty() {
            hungry.retain(|&id| {
                let worker = &self.workers[&id];
                let next = self.queue.next(|client, lane| worker.takes(client, lane));
                let Some(job) = next.filter(|&job| jobs_per_slot == 1 || self.may_go_ahead(job, worker, now))
                else {
                    return false;
                };
                self.queue.remove(job, &self.jobs[&job].spec);
                self.assign(job, id, now, Decision::Assign);
                self.workers[&id].has_room(jobs_per_slot, now)
            });
        }
    }

    fn move_spares(&mut self, now: Duration) {
        let idle = self.with_room(1, now);
        if idle.is_empty() {
            return;
        }
        let spares = self.workers.iter().flat_map(|(&id, worker)| worker.spares().map(move |job| (job, id)));
        let mut spares: Vec<_> = spares.collect();
        spares.sort_by_cached_key(|(job, _)| Reverse(self.jobs[job].spec.estimate));
        // The idle may all lack a toolchain, and this runs after every event.
        let mut unwanted = BTreeSet::new();
        for (job, holder) in spares {
            let JobSpec { client, lane, .. } = self.jobs[&job].spec;
            if unwanted.contains(&(client, lane)) {
                continue;
            }
            if let Some(taker) = self.taker(&idle, job, now) {
                self.recall(job, holder, now);
                self.assign(job, taker, now, Decision::Assign);
            } else {
                unwanted.insert((client, lane));
            }
        }
    }

    fn race_stragglers(&mut self, now: Duration) {
        let idle = self.with_room(1, now);
        let running = self.workers.values().flat_map(Worker::running);
        let late = running.filter(|(job, started)| {
            let Job { spec, was_raced, .. } = &self.jobs[job];
            !was_raced && now.saturating_sub(*started + STRAGGLER_MARGIN) > spec.estimate.saturating_mul(3)
        });
        for job in late.map(|(job, _)| *job).collect::<Vec<_>>() {
            if let Some(taker) = self.taker(&idle, job, now) {
                self.assign(job, taker, now, Decision::Duplicate);
                self.jobs.entry(job).and_modify(|job| job.was_raced = true);
            }
        }
    }

    /// One of the candidates that could start the job now, and does not hold it already.
    fn taker(&self, candidates: &[WorkerId], job: JobId, now: Duration) -> Option<WorkerId> {
        let Job { spec, workers: holders, .. } = &self.jobs[&job];
        candidates.iter().copied().find(|id| {
            let worker = &self.workers[id];
            worker.has_room(1, now)
                && !holders.contains(id)
                && worker.takes(&self.queue.clients[&spec.client], spec.lane)
        })
    }

    fn assign(&mut self, id: JobId, to: WorkerId, now: Duration, decision: fn(JobId, WorkerId) -> Decision) {
        let (Some(job), Some(worker)) = (self.jobs.get_mut(&id), self.workers.get_mut(&to)) else { return };
        job.workers.push(to);
        worker.jobs.push((id, now));
        let client = self.queue.client(job.spec.client);
        client.assigned += 1;
        client.assigned_locally += usize::from(worker.is_local());
        self.queue.note_turn(job.spec.client);
        self.decisions.push(decision(id, to));
    }

    fn put_back(&mut self, id: JobId, from: WorkerId, now: Duration) {
        self.recall(id, from, now);
        if self.jobs[&id].workers.is_empty() {
            self.queue.push(id, &self.jobs[&id].spec);
        }
    }

    fn recall(&mut self, id: JobId, from: WorkerId, now: Duration) {
        if self.unassign(id, from, now) {
            self.decisions.push(Decision::Cancel(id, from));
        }
    }

    fn unassign(&mut self, id: JobId, from: WorkerId, now: Duration) -> bool {
        let (Some(job), Some(worker)) = (self.jobs.get_mut(&id), self.workers.get_mut(&from)) else {
            return false;
        };
        let Some(position) = worker.jobs.iter().position(|(held, _)| *held == id) else { return false };
        if let Some((_, started)) = worker.jobs.get_mut(worker.slots).filter(|_| position < worker.slots) {
            *started = now;
        }
        worker.jobs.remove(position);
        job.workers.retain(|&holder| holder != from);
        let client = self.queue.client(job.spec.client);
        client.assigned -= 1;
        client.assigned_locally -= usize::from(worker.is_local());
        true
    }
}

#[cfg(test)]
mod tests;
