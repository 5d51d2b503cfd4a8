//! `kilnd`: takes links from clients, runs them through the pipeline, hands their jobs to workers,
//! and keeps the cache.
//!
//! It is the one place where the pipeline, the back ends, the executors and the stores are put together.
//! Besides [`main`], it offers the scheduler's [`Policy`] and an [`EmbeddedDaemon`], for measuring.
//!
//! # Invariants
//!
//! - A client can ask for results, but only the daemon writes a record under a key.
//! - It loads no LLVM and starts no toolchain for a job: workers do.
//! - Its own worker is not confined, so only clients of the local socket get jobs run there.
//! - The policy does no I/O, and is told the time.

mod access;
mod activity;
mod board;
mod burst;
mod counters;
mod daemon;
mod detach;
mod embedded;
mod executor;
mod history;
mod lifetime;
mod listen;
mod local_worker;
mod options;
mod scheduler;
mod service;
mod status;
mod sync;
mod view;

use std::process::ExitCode;
use std::sync::Arc;
use std::{env, thread};

use anyhow::{Context, Result};
use clap::Parser;
use kiln_config::Config;

use crate::daemon::Daemon;
pub use crate::embedded::EmbeddedDaemon;
use crate::lifetime::{Claim, End};
use crate::listen::Network;
pub use crate::options::DaemonOptions;
pub use crate::scheduler::{ClientId, Decision, JobId, JobSpec, Place, Policy, WorkerId, WorkerKind};

pub fn main() -> ExitCode {
    let options = DaemonOptions::parse();
    let on_demand = options.on_demand;
    let Err(error) = run(options) else { return ExitCode::SUCCESS };
    if on_demand {
        detach::report(&format!("{error:#}"));
    }
    eprintln!("kilnd: {error:#}");
    ExitCode::FAILURE
}

fn run(options: DaemonOptions) -> Result<()> {
    let config = Config::load_for_service()?;
    if options.detach {
        return detach::start(&config);
    }
    options.logging.start();
    kiln_worker::raise_file_limit();
    if options.on_demand {
        rustix::process::setsid().context("cannot leave the client's session")?;
        env::set_current_dir("/")?;
    }

    // Spare threads keep the heartbeats going while every core is busy planning.
    let threads = thread::available_parallelism().map_or(1, usize::from).min(16) + 2;
    let mut runtime = tokio::runtime::Builder::new_multi_thread();
    let runtime = runtime.worker_threads(threads).max_blocking_threads(64).enable_all().build()?;
    let result = runtime.block_on(serve(config, options));
    runtime.shutdown_background();
    result
}

async fn serve(config: Config, options: DaemonOptions) -> Result<()> {
    let terminated = kiln_worker::termination()?;
    let network = Network::prepare(&options)?;
    if !options.on_demand {
        lifetime::refuse_company(&config)?;
    }
    let mut claim = Claim::take(&config, options.on_demand).await?;
    lifetime::succeed_released_daemon(&config).await;
    let daemon = Arc::new(Daemon::open(config, options)?);

    if let Some(network) = network {
        network.listen(&daemon).await?;
    }
    listen::locally(&daemon, &claim).await?;
    tokio::spawn(daemon.scheduler.clone().dispatch());
    tokio::spawn(lifetime::retire_predecessors(daemon.clone()));
    let local_worker = tokio::spawn(local_worker::supervise(daemon.clone()));
    let burst = tokio::spawn(burst::supervise(daemon.clone()));
    let housekeeping = tokio::spawn(daemon.clone().keep_house());
    if daemon.options.on_demand {
        detach::report(detach::READY);
    }

    let reason = tokio::select! {
        () = terminated => "a signal",
        reason = stay_findable(&daemon, &mut claim) => reason?,
    };
    tracing::info!(reason, "stopping");
    daemon.stopping.cancel();
    claim.withdraw(&daemon.config);
    daemon.withdrawn.cancel();
    local_worker.await?;
    burst.await?;
    housekeeping.await?;
    daemon.close(claim.has_its_kiln_dir()).await;
    claim.release();
    Ok(())
}

/// Returns the reason to stop. Nobody would start another in the place of a daemon that was started by hand.
async fn stay_findable(daemon: &Arc<Daemon>, claim: &mut Claim) -> Result<&'static str> {
    loop {
        match lifetime::end(daemon, claim).await {
            End::Lost(reason) if !daemon.options.on_demand => {
                tracing::warn!(reason, "making its folders again")
            }
            End::Lost(reason) | End::Stop(reason) => return Ok(reason),
        }
        claim.withdraw(&daemon.config);
        std::mem::replace(claim, Claim::take(&daemon.config, false).await?).release();
        listen::locally(daemon, claim).await?;
    }
}
