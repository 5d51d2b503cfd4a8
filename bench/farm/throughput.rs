//! Measures how fast a daemon hands out work.

use std::path::Path;
use std::process::Stdio;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Parser;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use kiln_config::Config;
use kiln_daemon::{DaemonOptions, EmbeddedDaemon};
use kiln_job::{Action, Content, Input, Job, Outcome, Source};
use kiln_toolchain::{Memory, Toolchain};
use tokio::process::Command;

const SLOTS: &str = "16";

/// Submits `jobs` jobs at once to a daemon in this process, which runs them on the program `worker`
/// over loopback, and times them. `bin` is any toolchain. A job gives back its own small input
/// without starting a program, and goes through everything else: merging, the cache, the scheduler,
/// gRPC and the store. The worker's scratch folders are in memory, since they are not the daemon's cost.
pub fn jobs_per_second(worker: &Path, bin: &Path, jobs: u32) -> Result<f64> {
    let (folder, scratch) = (tempfile::tempdir()?, tempfile::tempdir_in("/dev/shm")?);
    let in_folder = |name: &str| matches!(name, "KILN_DIR" | "XDG_CONFIG_HOME").then(|| folder.path().into());
    let config = Config::from_sources(&in_folder, folder.path(), None)?;
    let options = DaemonOptions::try_parse_from(["kilnd", "--listen", "127.0.0.1:0"])?;
    let toolchain = Toolchain::discover(bin, None, &Memory::none())?.identity().clone();

    tokio::runtime::Runtime::new()?.block_on(async {
        let daemon = EmbeddedDaemon::start(config, options).await?;
        let url = format!("http://{}", daemon.address);

        let mut command = Command::new(worker);
        command.args(["--server", &url, "--slots", SLOTS, "--toolchain"]).arg(bin).stderr(Stdio::null());
        command.env("KILN_DIR", scratch.path()).env("KILN_CONFIG", "/dev/null").env_remove("KILN_TOKEN");
        let mut worker = command.kill_on_drop(true).spawn()?;
        while !daemon.has_workers() {
            ensure!(worker.try_wait()?.is_none(), "the worker ended as it started");
            tokio::time::sleep(Duration::from_millis(10)).await;
        }

        let job = |number: u32| {
            let input = Input { name: "file".into(), content: Content::in_memory(number.to_string().into()) };
            let action = Action::Programs(Vec::new());
            Job {
                toolchain: toolchain.clone(),
                action,
                outputs: vec![input.name.clone()],
                inputs: vec![input],
            }
        };
        let started = Instant::now();
        let mut runs: FuturesUnordered<_> = (0..jobs).map(|number| daemon.execute(job(number))).collect();
        while let Some(outcome) = runs.next().await {
            let ran =
                matches!(outcome?, Outcome::Success(success) if matches!(success.source, Source::Ran(_)));
            ensure!(ran, "a job did not run");
        }
        let rate = f64::from(jobs) / started.elapsed().as_secs_f64();
        worker.kill().await?;
        Ok(rate)
    })
}
