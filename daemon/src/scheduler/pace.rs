//! How long the waiting jobs will take, judged by the times of those that went before them.
//!
//! Estimates alone won't do. A first link's are guesses from sizes, and some are only ranks: a join
//! claims an hour so as to go first. But the longest jobs start first, so a waiting job is taken to be
//! like those that have started, and shorter in proportion if its estimate is.

use std::collections::VecDeque;
use std::time::Duration;

/// How many jobs' times are kept, and how many running jobs are looked at.
pub const SAMPLES: usize = 16;

/// The jobs that wait for a slot, and that a guest could take.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Backlog {
    pub jobs: usize,
    /// On one slot.
    pub work: Duration,
    /// Of the workers that serve them now.
    pub slots: usize,
}

#[derive(Clone, Copy)]
pub struct Sample {
    pub estimate: Duration,
    /// So far, if it is still running.
    pub took: Duration,
}

impl Sample {
    fn scaled_to(&self, estimate: Duration) -> Duration {
        match estimate < self.estimate {
            true => self.took.mul_f64(estimate.div_duration_f64(self.estimate)),
            false => self.took,
        }
    }
}

#[derive(Default)]
pub struct Pace {
    finished: VecDeque<Sample>,
}

impl Pace {
    pub fn record(&mut self, sample: Sample) {
        self.finished.truncate(SAMPLES - 1);
        self.finished.push_front(sample);
    }

    /// One link's times say nothing of the next one's.
    pub fn forget(&mut self) {
        self.finished.clear();
    }

    /// How long a job takes if it is like the one that finished last.
    pub fn like_the_last(&self, estimate: Duration) -> Option<Duration> {
        self.finished.front().map(|last| last.scaled_to(estimate))
    }

    pub fn predict(&self, estimate: Duration, running: &[Sample]) -> Duration {
        mean(estimate, self.finished.iter()).max(mean(estimate, running.iter()))
    }
}

fn mean<'a>(estimate: Duration, samples: impl ExactSizeIterator<Item = &'a Sample>) -> Duration {
    let count = samples.len().max(1) as u32;
    samples.map(|sample| sample.scaled_to(estimate)).sum::<Duration>() / count
}
