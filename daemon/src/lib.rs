//! `kilnd`: takes links from clients, runs them through the pipeline, hands their jobs to workers,
//! and keeps the cache.

mod access;
mod counters;
mod daemon;
mod detach;
mod executor;
mod history;
mod lifetime;
mod listen;
mod local_worker;
mod options;
mod scheduler;
mod service;
mod status;
mod throughput;

use std::process::ExitCode;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::{env, thread};

use anyhow::{Context, Result};
use clap::Parser;
use kiln_config::Config;

use crate::daemon::Daemon;
use crate::lifetime::Claim;
use crate::listen::Network;
pub use crate::options::Options;
pub use crate::scheduler::{Replay, replay};
pub use crate::throughput::jobs_per_second;

pub fn main() -> ExitCode {
    let options = Options::parse();
    let on_demand = options.on_demand;
    let Err(error) = run(options) else { return ExitCode::SUCCESS };
    if on_demand {
        detach::report(&format!("{error:#}"));
    }
    eprintln!("kilnd: {error:#}");
    ExitCode::FAILURE
}

fn run(options: Options) -> Result<()> {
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

async fn serve(config: Config, options: Options) -> Result<()> {
    let terminated = kiln_worker::termination()?;
    let network = Network::prepare(&options)?;
    let claim = Claim::take(&config).await?;
    let daemon = Arc::new(Daemon::open(config, options)?);

    if let Some(network) = network {
        network.listen(&daemon).await?;
    }
    listen::locally(&daemon, &claim.folder).await?;
    tokio::spawn(daemon.scheduler.clone().dispatch());
    let local_worker = tokio::spawn(local_worker::supervise(daemon.clone()));
    let housekeeping = tokio::spawn(daemon.clone().keep_house());
    if daemon.options.on_demand {
        detach::report(detach::READY);
    }

    let reason = tokio::select! {
        () = terminated => "a signal",
        reason = lifetime::end(&daemon, &claim) => reason,
    };
    tracing::info!(reason, "stopping");
    daemon.stopping.cancel();
    claim.withdraw();
    daemon.withdrawn.cancel();
    local_worker.await?;
    housekeeping.await?;
    daemon.close(claim.is_in_place()).await;
    Ok(())
}

/// No lock here guards an invariant that a panic could leave half kept and harmful.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
