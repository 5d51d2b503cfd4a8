//! `kiln-worker`: takes jobs from a daemon, and runs each in a process of its own.
//!
//! The daemon's own worker and a farm's differ in whom they trust. The local one runs whatever its
//! user's build asks for, and so does one that the daemon starts on another host. A farm's runs only its
//! configured toolchains, with allowed options, in a sandbox, under limits.
//!
//! # Invariants
//!
//! - A result comes from the files that its toolchain's identity describes: that is checked before
//!   and after each job, and against what a resident process has really mapped.
//! - A job sees `PATH`, `TMPDIR`, its toolchain's `LD_LIBRARY_PATH`, and none of the worker's variables.
//! - A trouble of this machine is never reported as the toolchain's verdict on a job.

mod admission;
mod allocation;
mod allowed;
mod blobs;
mod child;
mod forker;
mod guest;
mod invitation;
mod job;
mod keeper;
mod launcher;
mod lock;
mod options;
mod pool;
mod programs;
mod proof;
mod proof_process;
mod resident;
mod resident_process;
mod runner;
mod scratch;
mod service;
mod session;
mod tasks;
mod workshop;

use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use kiln_config::Config;
use kiln_connection::{ConnectionError, RunFolder, Server, Transport};
use kiln_proto::{encode_digest, v1};
use kiln_toolchain::Memory;

pub use crate::allocation::host_name;
pub use crate::allowed::check_options;
pub use crate::invitation::Invitation;
pub use crate::options::{Toolchains, WorkerFlags};
use crate::runner::{Limits, Runner};
use crate::scratch::Scratch;
use crate::service::drain_signal;
pub use crate::service::{Logging, raise_file_limit, termination};
use crate::session::Standing;

const RECONNECT_PAUSE: Duration = Duration::from_millis(500);

pub fn main() -> ExitCode {
    if let Some(end) = child::main() {
        return end;
    }
    run(WorkerFlags::parse()).unwrap_or_else(|error| {
        eprintln!("kiln-worker: {error:#}");
        ExitCode::FAILURE
    })
}

fn run(options: WorkerFlags) -> Result<ExitCode> {
    // One thread starts every child, and lives as long as they may: see `child`.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    if let Some(words) = &options.keep {
        return runtime.block_on(keeper::keep(words));
    }
    options.logging.start();
    raise_file_limit();
    runtime.block_on(serve(options)).map(|()| ExitCode::SUCCESS)
}

async fn serve(options: WorkerFlags) -> Result<()> {
    if options.burst {
        return guest::serve().await;
    }
    let config = Config::load_for_service()?;
    let scratch = config.dir.join("scratch");
    let memory = options.memory.or(config.memory).map_or_else(allocation::default_memory, |size| size.0);
    match &options.local {
        Some(folder) => serve_locally(folder, Scratch::on_local_storage(Some(scratch))?, memory).await,
        None => serve_farm(&config, options, Scratch::inside(scratch)?, memory).await,
    }
}

async fn serve_locally(folder: &Path, scratch: Scratch, memory: u64) -> Result<()> {
    let transport = Transport::local(&RunFolder::open(folder)?).await?;
    let hello = v1::Hello { name: "local".into(), memory, local: true, ..Default::default() };
    let runner = Arc::new(Runner::new(scratch, 1, memory, None));
    match session::serve(transport, hello, Standing::Local, &runner, drain_signal()?).await {
        Ok(()) | Err(ConnectionError::Broken(_)) => Ok(runner.check_scratch()?),
        Err(error) => Err(error.into()),
    }
}

async fn serve_farm(config: &Config, options: WorkerFlags, scratch: Scratch, memory: u64) -> Result<()> {
    let url = options.server.as_ref().or(config.server.as_ref()).context("give --server or KILN_SERVER")?;
    let server = Server::new(url, config)?;
    let toolchains = options.toolchains.discover()?;
    ensure!(!toolchains.is_empty(), "give at least one --toolchain");
    if !child::has_landlock() {
        tracing::warn!("this kernel has no Landlock, so jobs can read whatever this user can");
    }

    let slots = options.slots.unwrap_or(config.jobs).get();
    let hello = v1::Hello {
        name: options.name.unwrap_or_else(host_name),
        slots: slots.try_into()?,
        memory,
        blob_cache: options.blob_cache.map_or(blobs::default_size(memory), |size| size.0),
        toolchains: toolchains.iter().map(|toolchain| encode_digest(toolchain.id().0)).collect(),
        releases: toolchains
            .iter()
            .map(|toolchain| toolchain.release(&Memory::none()).map_or(0, |release| release.0))
            .collect(),
        ..Default::default()
    };
    let limits = Limits { time: options.job_time, memory: options.job_memory.map_or(memory, |size| size.0) };
    let runner = Arc::new(Runner::new(scratch, slots, memory, Some(limits)));
    toolchains.into_iter().for_each(|toolchain| runner.add_toolchain(toolchain));

    let draining = drain_signal()?;
    let mut last_problem = String::new();
    while !*draining.borrow() {
        let session = async {
            let transport = server.connect().await?;
            session::serve(transport, hello.clone(), Standing::Farm, &runner, draining.clone()).await
        };
        let problem = match session.await {
            Ok(()) => "the daemon ended the call".into(),
            Err(error @ ConnectionError::Denied(_)) => return Err(error.into()),
            Err(error) => error.to_string(),
        };
        runner.check_scratch()?;
        if runner.has_stale_toolchain() {
            bail!("a toolchain's files have changed; start the worker again");
        }
        if problem != last_problem && !*draining.borrow() {
            tracing::warn!(problem, "reconnecting");
        }
        last_problem = problem;
        tokio::time::sleep(RECONNECT_PAUSE).await;
    }
    Ok(())
}
