//! Judges the line to a store as a whole, and gives the store up.
//!
//! A link makes thousands of look-ups, in several waves. With a time-out for each, a store that
//! answers "not here" just inside it would cost that time again for every wave, and transfers that
//! share a slow line would each seem dead. So all look-ups share one clock, and all uploads another.
//! A clock runs while any of its requests waits. Bytes that move in either direction turn both back.
//! When one reaches the time-out, or its requests keep failing, that side rests: its requests fail at
//! once, and so do new ones.

use std::io;
use std::pin::pin;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep};

/// How long uploads rest. Look-ups rest until [`Line::resume`].
pub const REST: Duration = Duration::from_secs(60);

/// A line that moves less is not worth waiting for.
const SLOWEST_BYTES_PER_SECOND: f64 = 32768.0;

/// An upload can't be seen to move once buffers have taken it, so unanswered uploads are allowed the
/// time that they take on the slowest line, up to this.
const MOST_TIME_IN_BUFFERS: Duration = Duration::from_secs(30);

/// In a row. Requests that were under way together count once, so a moment's trouble is not enough.
const MOST_FAILURES: u32 = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Lookups,
    Uploads,
}

pub struct Line {
    timeout: Duration,
    state: Mutex<State>,
    given_up: Notify,
}

struct State {
    lookups: Clock,
    uploads: Clock,
    read_at: Instant,
    answered_at: Option<Instant>,
    warning: Option<String>,
}

#[derive(Default)]
struct Clock {
    waiters: usize,
    unanswered_bytes: usize,
    spent: Duration,
    failures: u32,
    failed_at: Option<Instant>,
    rest: Option<Rest>,
}

#[derive(Clone)]
struct Rest {
    since: Instant,
    cause: String,
}

struct Waiter<'a> {
    line: &'a Line,
    side: Side,
    bytes: usize,
}

impl<'a> Waiter<'a> {
    fn new(line: &'a Line, side: Side, bytes: usize) -> Self {
        let mut state = line.state();
        state.clock(side).waiters += 1;
        state.clock(side).unanswered_bytes += bytes;
        Self { line, side, bytes }
    }
}

impl Drop for Waiter<'_> {
    fn drop(&mut self) {
        let mut state = self.line.state();
        state.clock(self.side).waiters -= 1;
        state.clock(self.side).unanswered_bytes -= self.bytes;
    }
}

impl Line {
    pub fn new(timeout: Duration) -> Self {
        let (lookups, uploads) = Default::default();
        let state = State { lookups, uploads, read_at: Instant::now(), answered_at: None, warning: None };
        Self { timeout, state: Mutex::new(state), given_up: Notify::new() }
    }

    /// Runs a request that sends `bytes`, unless its side is given up first.
    pub async fn wait_for<T>(
        &self,
        side: Side,
        bytes: usize,
        request: impl Future<Output = io::Result<T>>,
    ) -> io::Result<T> {
        let _waiter = Waiter::new(self, side, bytes);
        let mut request = pin!(request);
        loop {
            let given_up = self.given_up.notified();
            let time_left = self.time_left(side)?;
            tokio::select! {
                biased;
                () = given_up => {}
                result = &mut request => return result,
                () = sleep(time_left.min(self.timeout)) => {}
            }
        }
    }

    pub fn moved(&self, bytes: usize) {
        let state = &mut *self.state();
        for clock in [&mut state.lookups, &mut state.uploads] {
            clock.spent = clock.spent.saturating_sub(time_on_slowest_line(bytes));
        }
    }

    /// The store has proved its worth.
    pub fn renew(&self, side: Side) {
        self.state().clock(side).spent = Duration::ZERO;
    }

    /// Takes note of how a request ended.
    pub fn judge<T>(&self, side: Side, began: Instant, result: &io::Result<T>) {
        let mut state = self.state();
        let now = state.read_at;
        state.answered_at = Some(now);
        let clock = state.clock(side);
        match result {
            Ok(_) => {
                clock.failures = 0;
                // Even a miss is worth waiting for when it comes this quickly.
                if side == Side::Uploads || now - began < self.timeout / 10 {
                    clock.spent = Duration::ZERO;
                }
            }
            Err(error) if clock.failed_at.is_none_or(|failed_at| failed_at <= began) => {
                (clock.failures, clock.failed_at) = (clock.failures + 1, Some(now));
                if clock.failures >= MOST_FAILURES {
                    self.give_up(&mut state, side, error.to_string());
                }
            }
            Err(_) => {}
        }
    }

    pub fn is_resting(&self, side: Side) -> bool {
        self.state().clock(side).rest.is_some()
    }

    pub fn resume(&self, side: Side) {
        self.state().clock(side).resume();
    }

    pub fn warn(&self, warning: String) {
        self.state().warning = Some(warning);
    }

    pub fn take_warning(&self) -> Option<String> {
        self.state().warning.take()
    }

    fn time_left(&self, side: Side) -> io::Result<Duration> {
        let mut state = self.state();
        let clock = state.clock(side);
        let in_buffers = time_on_slowest_line(clock.unanswered_bytes).min(MOST_TIME_IN_BUFFERS);
        let left = self.timeout.saturating_add(in_buffers).saturating_sub(clock.spent);
        if left.is_zero() && clock.rest.is_none() {
            self.give_up(&mut state, side, too_slow(self.timeout).to_string());
            let is_silent = state.answered_at.is_none_or(|at| state.read_at - at >= self.timeout);
            if side == Side::Lookups && is_silent && state.uploads.waiters == 0 {
                state.uploads.rest = state.lookups.rest.clone();
            }
        }
        state.clock(side).rest.as_ref().map_or(Ok(left), |rest| Err(io::Error::other(rest.cause.clone())))
    }

    fn give_up(&self, state: &mut State, side: Side, cause: String) {
        if state.clock(side).rest.is_some() {
            return;
        }
        if state.lookups.rest.is_none() {
            state.warning = Some(match side {
                Side::Lookups => format!("going on without the remote cache until it recovers: {cause}"),
                Side::Uploads => format!("nothing is uploaded to the remote cache for a minute: {cause}"),
            });
        }
        state.clock(side).rest = Some(Rest { since: state.read_at, cause });
        self.given_up.notify_waiters();
    }

    fn state(&self) -> MutexGuard<'_, State> {
        let mut state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        state.advance_to(Instant::now());
        state
    }
}

impl State {
    fn clock(&mut self, side: Side) -> &mut Clock {
        match side {
            Side::Lookups => &mut self.lookups,
            Side::Uploads => &mut self.uploads,
        }
    }

    fn advance_to(&mut self, now: Instant) {
        let passed = now - std::mem::replace(&mut self.read_at, now);
        for clock in [&mut self.lookups, &mut self.uploads] {
            if clock.waiters > 0 {
                clock.spent += passed;
            }
        }
        if self.lookups.rest.is_none()
            && self.uploads.rest.as_ref().is_some_and(|rest| now - rest.since >= REST)
        {
            self.uploads.resume();
        }
    }
}

impl Clock {
    fn resume(&mut self) {
        (self.rest, self.spent, self.failures) = (None, Duration::ZERO, 0);
    }
}

fn time_on_slowest_line(bytes: usize) -> Duration {
    Duration::from_secs_f64(bytes as f64 / SLOWEST_BYTES_PER_SECOND)
}

pub fn too_slow(timeout: Duration) -> io::Error {
    io::Error::new(io::ErrorKind::TimedOut, format!("no useful answer within {timeout:?}"))
}

#[cfg(test)]
mod tests {
    use futures::future::{join, join_all, pending};

    use super::*;

    const TIMEOUT: Duration = Duration::from_secs(3);
    const SECOND: Duration = Duration::from_secs(1);

    async fn request(line: &Line, side: Side, bytes: usize, latency: Duration, succeeds: bool) -> bool {
        let request = async {
            let began = Instant::now();
            sleep(latency).await;
            let result = if succeeds { Ok(()) } else { Err(io::Error::other("refused")) };
            line.judge(side, began, &result);
            result
        };
        line.wait_for(side, bytes, request).await.is_ok()
    }

    /// How many look-ups of ten waves of a hundred are answered, and how long all take.
    async fn link(line: &Line, latency: Duration) -> (usize, Duration) {
        let began = Instant::now();
        let mut answered = 0;
        for _ in 0..10 {
            let wave = join_all((0..100).map(|_| request(line, Side::Lookups, 0, latency, true))).await;
            answered += wave.iter().filter(|answered| **answered).count();
        }
        (answered, began.elapsed())
    }

    #[tokio::test(start_paused = true)]
    async fn a_slow_store_costs_a_link_one_timeout_and_only_a_silent_one_loses_its_uploads() {
        for (latency, answered) in [(2, 100), (999, 0)] {
            let line = Line::new(TIMEOUT);
            assert_eq!(link(&line, SECOND * latency).await, (answered, TIMEOUT));
            assert_eq!(line.is_resting(Side::Uploads), answered == 0);
            assert!(line.take_warning().unwrap().contains("within 3s"));
            assert_eq!(link(&line, SECOND * latency).await, (0, Duration::ZERO));
            assert_eq!(line.take_warning(), None);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_prompt_store_is_never_given_up() {
        let line = Line::new(TIMEOUT);
        for _ in 0..5 {
            assert_eq!(link(&line, Duration::from_millis(200)).await.0, 1000);
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_waits_while_others_move_bytes_but_not_for_a_trickle() {
        for side in [Side::Lookups, Side::Uploads] {
            for (bytes_per_second, answered) in [(40_000, true), (1_000, false)] {
                let line = Line::new(TIMEOUT);
                let traffic = async {
                    for _ in 0..100 {
                        sleep(SECOND).await;
                        line.moved(bytes_per_second);
                    }
                };
                assert_eq!(join(request(&line, side, 0, SECOND * 100, true), traffic).await.0, answered);
            }
        }
    }

    #[tokio::test(start_paused = true)]
    async fn uploads_in_buffers_are_waited_for_together_and_not_for_ever() {
        let line = Line::new(TIMEOUT);
        let uploads = (0..8).map(|_| request(&line, Side::Uploads, 200_000, SECOND * 25, true));
        assert_eq!(join_all(uploads).await, [true; 8]);

        let began = Instant::now();
        assert!(line.wait_for::<()>(Side::Uploads, 1 << 30, pending()).await.is_err());
        assert_eq!(began.elapsed(), TIMEOUT + MOST_TIME_IN_BUFFERS);
        sleep(REST).await;
        assert!(!line.is_resting(Side::Uploads));
    }

    #[tokio::test(start_paused = true)]
    async fn requests_that_fail_together_count_once() {
        let line = Line::new(TIMEOUT);
        for _ in 0..MOST_FAILURES {
            assert!(!line.is_resting(Side::Lookups));
            join_all((0..64).map(|_| request(&line, Side::Lookups, 0, SECOND / 10, false))).await;
        }
        assert!(line.is_resting(Side::Lookups) && line.take_warning().unwrap().contains("refused"));
    }
}
