//! The daemon's own worker: started when there is a job for it, and again if it dies.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use kiln_config::Config;
use tokio::process::{Child, Command};

use crate::daemon::Daemon;

pub async fn supervise(daemon: Arc<Daemon>) {
    let scheduler = &daemon.scheduler;
    while daemon.stopping.run_until_cancelled(scheduler.local_worker_needed()).await.is_some() {
        let mut child = match start(&daemon.config, &daemon.run_folder()) {
            Ok(child) => child,
            Err(error) => {
                scheduler.fail_local_queue(&format!("cannot start kiln-worker: {error}"));
                continue;
            }
        };
        tokio::select! {
            () = daemon.stopping.cancelled() => {}
            () = scheduler.local_worker_joined() => {
                daemon.stopping.run_until_cancelled(scheduler.local_worker_gone()).await;
            }
            _ = child.wait() => {
                let log = daemon.config.log_file();
                scheduler.fail_local_queue(&format!("kiln-worker ended as it started; see {}", log.display()));
            }
        }
        // A worker leaves by itself when its call ends. If it hangs, its jobs' processes die with it.
        tokio::time::timeout(Duration::from_secs(1), child.wait()).await.ok();
        child.kill().await.ok();
    }
}

fn start(config: &Config, run_folder: &Path) -> io::Result<Child> {
    let mut command = Command::new(kiln_connection::sibling_program("kiln-worker")?);
    command.arg("--local").arg(run_folder).env("KILN_DIR", &config.dir).env("KILN_CONFIG", "/dev/null");
    command.envs(config.memory.map(|memory| ("KILN_MEMORY", memory.0.to_string())));
    command.stdin(Stdio::null()).stdout(Stdio::null()).process_group(0).kill_on_drop(true).spawn()
}
