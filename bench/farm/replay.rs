//! Plays a link's recorded times through the real policy, on a simulated clock and farm.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use kiln_daemon::{ClientId, Decision, JobId, JobSpec, Place, Policy, WorkerId, WorkerKind};
use kiln_digest::Digest;
use kiln_job::ToolchainId;
use kiln_link::{TargetReport, Timing};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Replay {
    /// Every stage and unit, one after another.
    pub work: Duration,
    /// The link on the simulated farm.
    pub elapsed: Duration,
    /// The serial stages and the longest chain of units: what no number of workers can beat.
    pub critical_path: Duration,
    /// What this many workers can't beat: that, or the serial stages and an even share of the units.
    pub bound: Duration,
}

impl Replay {
    pub fn speed_up(&self) -> f64 {
        self.work.div_duration_f64(self.elapsed)
    }

    /// 1 is perfect.
    pub fn over_bound(&self) -> f64 {
        self.elapsed.div_duration_f64(self.bound)
    }
}

/// Replays one command's cold link, a report for each target, on workers of one slot each. Every
/// message takes `delay`. The scheduler is given the true times, as it is after one earlier link.
pub fn replay(reports: &[TargetReport], workers: usize, delay: Duration) -> Replay {
    let mut farm = Simulation::new(workers.max(1), delay);
    let serial: Vec<_> = reports.iter().map(|report| farm.add(report)).collect();
    farm.run();

    let last = |time: fn(&Unit) -> Duration| farm.units.iter().map(|unit| time(unit) + unit.tail).max();
    let least = |time: fn(&Serial) -> Duration| serial.iter().map(time).min().unwrap_or_default();
    let stages = || serial.iter().map(|serial| serial.before + serial.after);
    let lowering: Duration = farm.units.iter().map(|unit| unit.duration).sum();
    let critical_path = last(|unit| unit.earliest_end).max(stages().max()).unwrap_or_default();
    let even_share = least(|s| s.before) + lowering / farm.workers.len() as u32 + least(|s| s.after);
    Replay {
        work: lowering + stages().sum::<Duration>(),
        elapsed: last(|unit| unit.end).unwrap_or_default().max(critical_path),
        critical_path,
        bound: critical_path.max(even_share),
    }
}

/// A target's stages before its units, and after them.
struct Serial {
    before: Duration,
    after: Duration,
}

#[derive(Default)]
struct Unit {
    duration: Duration,
    /// The stages that follow it.
    tail: Duration,
    waits_for: usize,
    followers: Vec<usize>,
    earliest_start: Duration,
    earliest_end: Duration,
    end: Duration,
}

#[derive(Default)]
struct Worker {
    /// The first is running, until the time beside it.
    jobs: VecDeque<usize>,
    busy_until: Duration,
}

/// Each names a unit, and then a worker.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Ready(usize),
    JobArrives(usize, usize),
    CancelArrives(usize, usize),
    JobEnds(usize, usize),
    ResultArrives(usize, usize),
}

struct Simulation {
    policy: Policy,
    toolchain: ToolchainId,
    delay: Duration,
    units: Vec<Unit>,
    workers: Vec<Worker>,
    /// Events of one time keep the order in which they were made.
    events: BinaryHeap<Reverse<(Duration, u64, Event)>>,
    made: u64,
}

impl Simulation {
    fn new(workers: usize, delay: Duration) -> Self {
        let (mut policy, toolchain) = (Policy::default(), ToolchainId(Digest::of(b"simulated")));
        for id in 0..workers {
            policy.join(WorkerId(id as u64), WorkerKind::Farm { slots: 1, toolchains: [toolchain].into() });
        }
        let workers = (0..workers).map(|_| Worker::default()).collect();
        Self { policy, toolchain, delay, units: Vec::new(), workers, events: BinaryHeap::new(), made: 0 }
    }

    fn add(&mut self, report: &TargetReport) -> Serial {
        // The stage in which the units ran is the one that the farm replaces.
        let lowered = report.unit_reports.iter().find(|unit| unit.cause.is_some());
        let during = lowered.map_or(Duration::MAX, |unit| unit.timing.start + unit.timing.duration / 2);
        let total =
            |when: &dyn Fn(&&Timing) -> bool| report.stages.iter().filter(when).map(|s| s.duration).sum();
        let before = total(&|stage| stage.start + stage.duration < during);
        let after = total(&|stage| stage.start > during);

        let first = self.units.len();
        self.units.extend(report.unit_reports.iter().map(|unit| Unit {
            // A unit that was not lowered was equal to one that was.
            duration: if unit.cause.is_some() { unit.timing.duration } else { Duration::ZERO },
            tail: after,
            waits_for: unit.after.len(),
            earliest_start: before,
            ..Unit::default()
        }));
        for (index, unit) in (first..).zip(&report.unit_reports) {
            unit.after.iter().for_each(|&other| self.units[first + other as usize].followers.push(index));
            if unit.after.is_empty() {
                self.at(before, Event::Ready(index));
            }
        }
        Serial { before, after }
    }

    fn at(&mut self, time: Duration, event: Event) {
        self.made += 1;
        self.events.push(Reverse((time, self.made, event)));
    }

    fn run(&mut self) {
        while let Some(Reverse((now, _, event))) = self.events.pop() {
            self.handle(event, now);
            if self.events.peek().is_some_and(|next| next.0.0 == now) {
                continue;
            }
            for decision in self.policy.decide(now) {
                let event = match decision {
                    Decision::Assign(job, worker) => Event::JobArrives(job.0 as usize, worker.0 as usize),
                    Decision::Cancel(job, worker) => Event::CancelArrives(job.0 as usize, worker.0 as usize),
                    Decision::Duplicate(..) | Decision::Resize(..) | Decision::Dismiss(_) => continue,
                };
                self.at(now + self.delay, event);
            }
        }
    }

    fn handle(&mut self, event: Event, now: Duration) {
        match event {
            Event::Ready(unit) if self.units[unit].duration.is_zero() => self.complete(unit, now),
            Event::Ready(unit) => {
                let (lane, estimate) = ((self.toolchain, Place::Farm), self.units[unit].duration);
                self.policy.submit(JobId(unit as u64), JobSpec { client: ClientId(0), lane, estimate });
            }
            Event::JobArrives(unit, worker) => {
                self.workers[worker].jobs.push_back(unit);
                if self.workers[worker].jobs.len() == 1 {
                    self.start_next(worker, now);
                }
            }
            Event::CancelArrives(unit, worker) => self.drop_job(unit, worker, now),
            Event::JobEnds(unit, worker) => {
                if self.workers[worker].jobs.front() == Some(&unit) && self.workers[worker].busy_until == now
                {
                    self.drop_job(unit, worker, now);
                    self.at(now + self.delay, Event::ResultArrives(unit, worker));
                }
            }
            Event::ResultArrives(unit, worker) => {
                if self.policy.finish(JobId(unit as u64), WorkerId(worker as u64), now) {
                    self.complete(unit, now);
                }
            }
        }
    }

    fn drop_job(&mut self, unit: usize, worker: usize, now: Duration) {
        let was_running = self.workers[worker].jobs.front() == Some(&unit);
        self.workers[worker].jobs.retain(|&held| held != unit);
        if was_running {
            self.start_next(worker, now);
        }
    }

    fn start_next(&mut self, worker: usize, now: Duration) {
        if let Some(&unit) = self.workers[worker].jobs.front() {
            let end = now + self.units[unit].duration;
            self.workers[worker].busy_until = end;
            self.at(end, Event::JobEnds(unit, worker));
        }
    }

    fn complete(&mut self, index: usize, now: Duration) {
        let unit = &mut self.units[index];
        let earliest_end = unit.earliest_start + unit.duration;
        (unit.end, unit.earliest_end) = (now, earliest_end);
        for index in std::mem::take(&mut unit.followers) {
            let follower = &mut self.units[index];
            follower.earliest_start = follower.earliest_start.max(earliest_end);
            follower.waits_for -= 1;
            if follower.waits_for == 0 {
                self.at(now, Event::Ready(index));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use kiln_link::{Cause, Route, UnitReport};

    use super::*;

    fn ms(count: u64) -> Duration {
        Duration::from_millis(count)
    }

    /// Plans for 100 ms and joins for 50.
    fn report(units: impl IntoIterator<Item = (u64, Vec<u32>)>) -> TargetReport {
        let timing = |start, duration| Timing { name: String::new(), start, duration, worker: String::new() };
        let unit = |(duration, after)| UnitReport {
            timing: timing(ms(100), ms(duration)),
            cause: Some(Cause::FirstLink),
            kernels: 1,
            held_by: None,
            after,
        };
        TargetReport {
            source: None,
            route: Route::Split,
            detours: Default::default(),
            units: 0,
            lowered: 0,
            time_saved: Duration::ZERO,
            reuse: Default::default(),
            unit_reports: units.into_iter().map(unit).collect(),
            stages: vec![timing(ms(0), ms(100)), timing(ms(100), ms(90_000)), timing(ms(90_100), ms(50))],
            reproducer: None,
        }
    }

    #[test]
    fn a_chain_pays_a_round_trip_for_each_link() {
        let replay = replay(&[report([(1000, vec![]), (10, vec![]), (200, vec![0])])], 8, ms(5));
        let expected = Replay { work: ms(1360), elapsed: ms(1370), critical_path: ms(1350), bound: ms(1350) };
        assert_eq!(replay, expected);
    }

    #[test]
    fn short_jobs_hide_their_round_trips() {
        assert_eq!(replay(&[report(vec![(10, vec![]); 100])], 1, ms(4)).elapsed, ms(150 + 1000 + 8));
    }

    #[test]
    fn a_skewed_link_stays_near_its_bound_on_any_farm() {
        let mut random = fastrand::Rng::with_seed(7);
        let reports = [(); 2].map(|()| report((0..1000).map(|_| (20 + 5000 / random.u64(1..200), vec![]))));
        for workers in [8, 64, 1024] {
            let ratio = replay(&reports, workers, ms(1)).over_bound();
            assert!((1.0..1.05).contains(&ratio), "{workers} workers: {ratio}");
        }
    }
}
