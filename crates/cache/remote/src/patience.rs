//! One time-out for all look-ups together.
//!
//! A link makes thousands of look-ups, in several waves. With a time-out for each, a store that
//! answers "not here" just inside it would cost that time again for every wave. So all look-ups
//! share one clock. It runs while any of them waits, and goes back to zero when the store proves
//! its worth. When it reaches the time-out, every look-up under way is a miss, and so is every new
//! one for the next [`REST`].

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::Instant;

pub const REST: Duration = Duration::from_secs(60);

pub struct Patience {
    timeout: Duration,
    clock: Mutex<Clock>,
}

struct Clock {
    waiters: usize,
    spent: Duration,
    read_at: Instant,
    rest_until: Instant,
    reported_rest: Instant,
}

struct Waiter<'a>(&'a Patience);

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        self.0.clock().waiters -= 1;
    }
}

impl Patience {
    pub fn new(timeout: Duration) -> Self {
        let now = Instant::now();
        let clock =
            Clock { waiters: 0, spent: Duration::ZERO, read_at: now, rest_until: now, reported_rest: now };
        Self { timeout, clock: Mutex::new(clock) }
    }

    /// `None` when patience runs out first.
    pub async fn wait_for<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        self.clock().waiters += 1;
        let _waiter = Waiter(self);
        let mut work = std::pin::pin!(work);
        loop {
            if let Ok(result) = tokio::time::timeout(self.time_left()?, &mut work).await {
                return Some(result);
            }
        }
    }

    pub fn renew(&self) {
        self.clock().spent = Duration::ZERO;
    }

    /// Even a miss is worth waiting for when it comes this quickly.
    pub fn renew_if_prompt(&self, answered_in: Duration) {
        if answered_in < self.timeout / 10 {
            self.renew();
        }
    }

    pub fn give_up(&self) {
        let mut clock = self.clock();
        clock.rest_until = clock.read_at + REST;
    }

    /// Whether a rest has begun since the last call.
    pub fn take_news(&self) -> bool {
        let clock = &mut *self.clock();
        std::mem::replace(&mut clock.reported_rest, clock.rest_until) != clock.rest_until
    }

    pub fn is_resting(&self) -> bool {
        let clock = self.clock();
        clock.read_at < clock.rest_until
    }

    fn time_left(&self) -> Option<Duration> {
        let mut clock = self.clock();
        if clock.spent >= self.timeout {
            clock.rest_until = clock.read_at + REST;
        }
        if clock.read_at < clock.rest_until {
            clock.spent = Duration::ZERO;
            return None;
        }
        Some(self.timeout - clock.spent)
    }

    fn clock(&self) -> MutexGuard<'_, Clock> {
        let mut clock = self.clock.lock().unwrap_or_else(PoisonError::into_inner);
        let now = Instant::now();
        let passed = now - std::mem::replace(&mut clock.read_at, now);
        if clock.waiters > 0 {
            clock.spent += passed;
        }
        clock
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(3);

    /// How many look-ups of ten waves of a hundred are answered, and how long all take.
    async fn link(patience: &Patience, latency: Duration) -> (usize, Duration) {
        let began = Instant::now();
        let mut answered = 0;
        for _ in 0..10 {
            let miss = || async {
                sleep(latency).await;
                patience.renew_if_prompt(latency);
            };
            answered += join_all((0..100).map(|_| patience.wait_for(miss()))).await.iter().flatten().count();
        }
        (answered, began.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_store_costs_a_link_one_timeout() {
        assert_eq!(link(&Patience::new(TIMEOUT), Duration::from_secs(2)).await, (100, TIMEOUT));
        assert_eq!(link(&Patience::new(TIMEOUT), Duration::from_secs(999)).await, (0, TIMEOUT));
    }

    #[tokio::test(start_paused = true)]
    async fn a_store_that_recovers_is_used_again_and_never_given_up() {
        let patience = Patience::new(TIMEOUT);
        link(&patience, Duration::from_secs(999)).await;
        assert_eq!(link(&patience, Duration::from_millis(200)).await.0, 0);
        sleep(REST).await;
        for _ in 0..5 {
            assert_eq!(link(&patience, Duration::from_millis(200)).await.0, 1000);
        }
    }
}
