//! Whether the daemon is in use, and since when it has not been.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use crate::sync::lock;

/// Counts the calls that are under way.
#[derive(Clone)]
pub struct Activity(Arc<Mutex<(usize, Instant)>>);

pub struct Busy(Activity);

impl Activity {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new((0, Instant::now()))))
    }

    pub fn begin(&self) -> Busy {
        lock(&self.0).0 += 1;
        Busy(self.clone())
    }

    pub fn calls(&self) -> usize {
        lock(&self.0).0
    }

    pub fn idle_for(&self) -> Duration {
        let (calls, since) = *lock(&self.0);
        if calls == 0 { since.elapsed() } else { Duration::ZERO }
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut state = lock(&self.0.0);
        *state = (state.0 - 1, Instant::now());
    }
}
