//! Asks for guests, watches them, and lets them go.

use std::collections::HashMap;
use std::ffi::OsString;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::future::join_all;
use kiln_job::ToolchainId;

use super::command::BurstCommand;
use super::demand::{Change, Demand, Requests};
use super::door::Door;
use super::launch::Launch;
use crate::daemon::Daemon;
use crate::scheduler::{Attendance, Guest, Seat};

const ROUND: Duration = Duration::from_millis(100);
/// How long no worker is asked for on account of a toolchain that one lacked.
const LACKING_MEMORY: Duration = Duration::from_secs(600);
/// How much longer a guest may be idle while it reads a toolchain.
const TIME_TO_PROVE: Duration = Duration::from_secs(200);
/// For a dismissed guest's launcher to end by itself, so that its job is recorded as completed.
const TIME_TO_LEAVE: Duration = Duration::from_secs(10);
/// How long a daemon that stops waits for its allocations to be given back. They are, even if it doesn't.
const FAREWELL: Duration = Duration::from_secs(5);

/// Ends once the daemon is stopping, and at once if it has no burst command.
pub async fn supervise(daemon: Arc<Daemon>) {
    let Some(words) = daemon.config.burst.clone() else { return };
    let command = match BurstCommand::new(words) {
        Ok(command) => command,
        Err(error) => return daemon.burst_notice.report(format!("cannot find kiln-worker: {error}")),
    };
    let mut supervisor = Supervisor {
        demand: Demand::new(daemon.config.burst_after, daemon.config.burst_workers.get()),
        daemon: daemon.clone(),
        command,
        door: None,
        requests: Vec::new(),
        lacking: HashMap::new(),
    };
    while daemon.stopping.run_until_cancelled(tokio::time::sleep(ROUND)).await.is_some() {
        supervisor.round(Instant::now()).await;
    }
    if let Some(door) = supervisor.door {
        door.close().await;
    }
    let endings = join_all(supervisor.requests.into_iter().map(|request| request.launch.ending()));
    tokio::time::timeout(FAREWELL, endings).await.ok();
}

struct Supervisor {
    daemon: Arc<Daemon>,
    command: BurstCommand,
    demand: Demand,
    /// Open while there are requests.
    door: Option<Door>,
    /// Oldest first.
    requests: Vec<Request>,
    /// When a guest last said so.
    lacking: HashMap<ToolchainId, Instant>,
}

struct Request {
    seat: Seat,
    launch: Launch,
    spelling: OsString,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Queued,
    Present {
        finished: u64,
        idle_since: Instant,
    },
    /// The daemon has no more use for it.
    Dismissed {
        release_at: Instant,
    },
}

impl Supervisor {
    async fn round(&mut self, now: Instant) {
        for mut request in std::mem::take(&mut self.requests) {
            match request.seat.attendance() {
                Attendance::Expected => {}
                Attendance::Present(guest) => self.watch(&mut request, guest, now),
                Attendance::Gone if matches!(request.stage, Stage::Dismissed { release_at } if now < release_at) =>
                    {}
                Attendance::Gone => self.release(&mut request),
            }
            if request.launch.has_ended() {
                self.release(&mut request);
                self.judge(request, now).await;
            } else {
                self.requests.push(request);
            }
        }

        self.lacking.retain(|_, said| now - *said < LACKING_MEMORY);
        let backlog = self.daemon.scheduler.backlog(|toolchain| !self.lacking.contains_key(&toolchain));
        let queued = self.requests.iter().filter(|request| request.stage == Stage::Queued).count();
        match self.demand.decide(backlog, Requests { queued, all: self.requests.len() }, now) {
            Change::None => {}
            Change::Ask(count) => {
                tracing::info!(count, backlog.jobs, seconds = backlog.work.as_secs(), "asking for workers");
                if let Err(error) = self.ask(count).await {
                    self.fail(format!("cannot ask for workers: {error:#}"), now);
                }
            }
            Change::Withdraw(count) => self.withdraw(count, now),
        }
        if let Some(door) = self.door.take_if(|_| self.requests.is_empty()) {
            door.close().await;
        }
    }

    async fn ask(&mut self, count: usize) -> Result<()> {
        let door = match &self.door {
            Some(door) => door,
            None => self.door.insert(Door::open(&self.daemon).await?),
        };
        for _ in 0..count {
            let seat = Seat::reserve(&self.daemon.scheduler);
            let launch = Launch::start(self.command.build(), door.invite(seat.id)?);
            let launch = launch.inspect_err(|_| door.revoke(seat.id)).context("cannot start kiln-worker")?;
            let spelling = self.command.spelling().into();
            self.requests.push(Request { seat, launch, spelling, stage: Stage::Queued });
        }
        Ok(())
    }

    /// The newest go, since the oldest are nearest to their turn.
    fn withdraw(&mut self, count: usize, now: Instant) {
        tracing::info!(count, "withdrawing requests for workers");
        for request in
            self.requests.iter_mut().rev().filter(|request| request.stage == Stage::Queued).take(count)
        {
            request.dismiss(now);
        }
    }

    fn watch(&mut self, request: &mut Request, guest: Guest, now: Instant) {
        for (toolchain, cause) in guest.lacking {
            if self.lacking.insert(toolchain, now).is_none() {
                self.daemon.burst_notice.report(format!("the worker {} {cause}", guest.name));
            }
        }
        let (finished, mut idle_since) = match request.stage {
            Stage::Dismissed { .. } => return,
            Stage::Present { finished, idle_since } => (finished, idle_since),
            Stage::Queued => {
                self.command.note_worker_came(&request.spelling);
                self.demand.note_worker(guest.slots);
                (0, now)
            }
        };
        if finished == 0 && guest.finished > 0 {
            self.demand.note_success();
            self.daemon.burst_notice.note_recovery();
        }
        if guest.running > 0 || guest.finished > finished {
            idle_since = now;
        }
        request.stage = Stage::Present { finished: guest.finished, idle_since };
        let allowance = if guest.is_proving { TIME_TO_PROVE } else { Duration::ZERO };
        if (now - idle_since).saturating_sub(allowance) > self.daemon.config.burst_idle_time {
            tracing::info!(name = guest.name, "dismissing an idle worker");
            request.dismiss(now + TIME_TO_LEAVE);
        }
    }

    fn release(&self, request: &mut Request) {
        self.door.iter().for_each(|door| door.revoke(request.seat.id));
        request.launch.release();
    }

    /// An end that the daemon did not ask for is a failure, unless the guest had done some work.
    async fn judge(&mut self, request: Request, now: Instant) {
        let ending = request.launch.ending().await;
        match request.stage {
            Stage::Queued if !self.command.respell(&request.spelling) => {
                self.fail(format!("the burst command brought no worker ({ending})"), now);
            }
            Stage::Present { finished: 0, .. } => {
                self.fail(format!("a worker on demand ended before it had finished a job ({ending})"), now);
            }
            _ => tracing::info!(ending, "the burst command ended"),
        }
    }

    fn fail(&mut self, problem: String, now: Instant) {
        self.demand.note_failure(now);
        self.daemon.burst_notice.report(problem);
    }
}

impl Request {
    fn dismiss(&mut self, release_at: Instant) {
        self.seat.dismiss();
        self.stage = Stage::Dismissed { release_at };
    }
}
