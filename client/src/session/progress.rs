//! One line of progress, for a link that keeps someone waiting at a terminal. It has no colour.

use std::io::{self, IsTerminal};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use kiln_link::Progress;

use crate::text;
use kiln_process::show;

const PATIENCE: Duration = Duration::from_secs(1);
const FRAME: Duration = Duration::from_millis(200);

/// Runs `work`, which reports its progress to the function that it is given.
pub fn shown<T>(work: impl FnOnce(&mut dyn FnMut(Progress)) -> T) -> T {
    if !io::stderr().is_terminal() || env::var_os("TERM").is_some_and(|name| name == "dumb") {
        return work(&mut |_| {});
    }
    let (sender, updates) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(|| draw(updates));
        let result = work(&mut |progress| _ = sender.send(progress));
        drop(sender);
        result
    })
}

fn draw(updates: Receiver<Progress>) {
    let started = Instant::now();
    let (mut progress, mut updated, mut next_frame, mut width) =
        (Progress::default(), Duration::ZERO, PATIENCE, 0);
    loop {
        match updates.recv_timeout(next_frame.saturating_sub(started.elapsed())) {
            Ok(latest) => (progress, updated) = (latest, started.elapsed()),
            Err(RecvTimeoutError::Timeout) => {
                let line = line(&progress, updated, started.elapsed());
                width = line.len().max(width);
                show(format!("\r{line:width$}").as_bytes());
                next_frame = started.elapsed() + FRAME;
            }
            Err(RecvTimeoutError::Disconnected) if width == 0 => return,
            Err(RecvTimeoutError::Disconnected) => return show(format!("\r{:width$}\r", "").as_bytes()),
        }
    }
}

/// The work that is left is expected to go at the pace of the work that is done.
fn line(progress: &Progress, updated: Duration, now: Duration) -> String {
    let Progress { units, done, reused, work_done, work_left } = *progress;
    if units == 0 {
        return format!("kiln: planning, {} s", now.as_secs());
    }
    let counts = format!("kiln: {done}/{units} units, {reused} reused");
    let end =
        Duration::try_from_secs_f64(updated.as_secs_f64() * (1.0 + work_left.div_duration_f64(work_done)));
    match end.ok().and_then(|end| end.checked_sub(now)) {
        Some(left) => {
            format!("{counts}, about {} left", text::duration(Duration::from_secs(left.as_secs() + 1)))
        }
        None => format!("{counts}, {} s so far", now.as_secs()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_pace_so_far() {
        let seconds = Duration::from_secs;
        let mut progress =
            Progress { units: 9, done: 4, reused: 3, work_done: seconds(0), work_left: seconds(60) };
        assert_eq!(line(&progress, seconds(10), seconds(12)), "kiln: 4/9 units, 3 reused, 12 s so far");
        progress.work_done = seconds(20);
        assert_eq!(line(&progress, seconds(10), seconds(12)), "kiln: 4/9 units, 3 reused, about 29 s left");
    }
}
