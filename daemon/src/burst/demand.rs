//! How many workers to have in the scheduler's queue. It does no I/O, and is told the time.

use std::time::{Duration, Instant};

use crate::scheduler::Backlog;

/// What a worker is taken to bring, until one has come.
const LIKELY_SLOTS: usize = 8;
/// A link's first jobs are slow, since they load LLVM. So a need must last this long, or a quarter of
/// `burst_after` if that is less.
const SETTLING: Duration = Duration::from_secs(1);
/// A request keeps its place in the queue over the gaps between a link's stages.
const LINGERING: Duration = Duration::from_secs(2);
/// After each failure in a row.
const PAUSES: [Duration; 3] = [Duration::from_secs(10), Duration::from_secs(60), Duration::from_secs(600)];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    None,
    Ask(usize),
    Withdraw(usize),
}

#[derive(Clone, Copy)]
pub struct Requests {
    /// Those whose worker has not come yet.
    pub queued: usize,
    /// With those that are working, or giving their allocation back.
    pub all: usize,
}

pub struct Demand {
    worth_after: Duration,
    most_workers: usize,
    worker_slots: usize,
    short_since: Option<Instant>,
    surplus_since: Option<Instant>,
    failures: usize,
    paused_until: Option<Instant>,
}

impl Demand {
    pub fn new(worth_after: Duration, most_workers: usize) -> Self {
        Self {
            worth_after,
            most_workers,
            worker_slots: LIKELY_SLOTS,
            short_since: None,
            surplus_since: None,
            failures: 0,
            paused_until: None,
        }
    }

    pub fn note_worker(&mut self, slots: usize) {
        self.worker_slots = slots.max(1);
    }

    pub fn note_success(&mut self) {
        self.failures = 0;
    }

    /// Requests that were made together fail together, which counts once.
    pub fn note_failure(&mut self, now: Instant) {
        if !self.is_paused(now) {
            self.paused_until = Some(now + PAUSES[self.failures.min(PAUSES.len() - 1)]);
            self.failures += 1;
        }
    }

    pub fn decide(&mut self, backlog: Backlog, requests: Requests, now: Instant) -> Change {
        let usable = backlog.jobs.div_ceil(self.worker_slots);
        let is_slow_with = |workers: usize| {
            let slots = backlog.slots.max(1) + workers * self.worker_slots;
            backlog.work.div_f64(slots as f64) > self.worth_after
        };
        // After a failure, one request shows whether the trouble is over.
        let most = if self.failures > 0 { usable.min(1) } else { usable };
        let room = self.most_workers.saturating_sub(requests.all);
        let missing = (requests.queued..most).take(room).take_while(|&workers| is_slow_with(workers)).count();
        let surplus = requests.queued.saturating_sub(usable);

        let lasted = |since: &mut Option<Instant>, holds: bool, time| {
            *since = holds.then(|| since.unwrap_or(now));
            since.is_some_and(|since| now - since >= time)
        };
        let is_short = lasted(&mut self.short_since, missing > 0, SETTLING.min(self.worth_after / 4));
        if lasted(&mut self.surplus_since, surplus > 0, LINGERING) {
            Change::Withdraw(surplus)
        } else if is_short && !self.is_paused(now) {
            Change::Ask(missing)
        } else {
            Change::None
        }
    }

    fn is_paused(&self, now: Instant) -> bool {
        self.paused_until.is_some_and(|end| now < end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn demand() -> Demand {
        Demand::new(20 * SECOND, 4)
    }

    fn backlog(jobs: usize, seconds: u32) -> Backlog {
        Backlog { jobs, work: seconds * SECOND, slots: 2 }
    }

    /// What is decided once things have been so for a while.
    fn settled(backlog: Backlog, queued: usize, all: usize) -> Change {
        let (mut demand, start, requests) = (demand(), Instant::now(), Requests { queued, all });
        assert_eq!(demand.decide(backlog, requests, start), Change::None);
        demand.decide(backlog, requests, start + LINGERING)
    }

    #[test]
    fn it_asks_for_what_the_work_is_worth_and_can_use() {
        assert_eq!(settled(backlog(1000, 39), 0, 0), Change::None);
        assert_eq!(settled(backlog(1000, 41), 0, 0), Change::Ask(1));
        assert_eq!(settled(backlog(1000, 300), 0, 0), Change::Ask(2));
        assert_eq!(settled(backlog(1000, 300), 2, 2), Change::None);
        assert_eq!(settled(backlog(1000, 9000), 0, 1), Change::Ask(3));
        assert_eq!(settled(backlog(3, 9000), 0, 0), Change::Ask(1));
    }

    #[test]
    fn a_request_stays_while_there_are_jobs_for_it() {
        assert_eq!(settled(backlog(1, 1), 1, 1), Change::None);
        assert_eq!(settled(backlog(1, 1), 3, 3), Change::Withdraw(2));
        assert_eq!(settled(backlog(0, 0), 1, 4), Change::Withdraw(1));
    }

    #[test]
    fn a_command_that_always_fails_is_tried_ever_more_rarely() {
        let (mut demand, start, mut asked) = (demand(), Instant::now(), Vec::new());
        for second in 0..1300 {
            let (now, none) = (start + second * SECOND, Requests { queued: 0, all: 0 });
            if let Change::Ask(count) = demand.decide(backlog(1000, 9000), none, now) {
                asked.push((second, count));
                (0..count).for_each(|_| demand.note_failure(now));
            }
        }
        assert_eq!(asked, [(1, 4), (11, 1), (71, 1), (671, 1), (1271, 1)]);
    }
}
