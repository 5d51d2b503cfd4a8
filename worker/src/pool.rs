//! Processes that wait for their next job.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::lock::lock;

const LONGEST_IDLE: Duration = Duration::from_secs(60);

/// Each with the time since which it waits. The one that was used last is at the end.
pub struct Pool<T>(Mutex<Vec<(T, Instant)>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> Pool<T> {
    pub fn put(&self, idle: T) {
        lock(&self.0).push((idle, Instant::now()));
    }

    pub fn has(&self, suits: impl Fn(&T) -> bool) -> bool {
        lock(&self.0).iter().any(|(idle, _)| suits(idle))
    }

    /// The latest that suits. Those that suit but are no longer sound are ended on the way.
    pub fn take(&self, suits: impl Fn(&T) -> bool, is_sound: impl Fn(&mut T) -> bool) -> Option<T> {
        let mut all = lock(&self.0);
        loop {
            let position = all.iter().rposition(|(idle, _)| suits(idle))?;
            let (mut idle, _) = all.remove(position);
            if is_sound(&mut idle) {
                return Some(idle);
            }
        }
    }

    /// Ends those that have waited long, and keeps at most two for each of `slots`.
    pub fn retire(&self, slots: usize) {
        let mut all = lock(&self.0);
        let surplus = all.len().saturating_sub(2 * slots);
        all.drain(..surplus);
        all.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
    }
}
