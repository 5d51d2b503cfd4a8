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

    pub fn predict(&self, estimate: Duration, running: &[Sample]) -> Duration {
        mean(estimate, self.finished.iter()).max(mean(estimate, running.iter()))
    }
}

fn mean<'a>(estimate: Duration, samples: impl ExactSizeIterator<Item = &'a Sample>) -> Duration {
    let like = |sample: &Sample| match estimate < sample.estimate {
        true => sample.took.mul_f64(estimate.div_duration_f64(sample.estimate)),
        false => sample.took,
    };
    let count = samples.len().max(1) as u32;
    samples.map(like).sum::<Duration>() / count
}
