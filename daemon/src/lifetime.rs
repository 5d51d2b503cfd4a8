//! When a daemon may start, and when it ends.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use kiln_config::Config;
use kiln_connection::{Connection, RunFolder};

use crate::daemon::Daemon;

/// How long a daemon that is stopping may keep the next one waiting.
const HANDOVER: Duration = Duration::from_secs(10);

/// The right to be the one daemon of a `KILN_DIR`.
pub struct Claim {
    pub folder: RunFolder,
    lock: File,
}

impl Claim {
    pub async fn take(config: &Config) -> Result<Self> {
        let path = config.run_folder();
        let folder = RunFolder::create(&path).with_context(|| format!("cannot use {}", path.display()))?;
        let lock = folder.daemon_lock().with_context(|| format!("cannot write in {}", path.display()))?;
        let deadline = Instant::now() + HANDOVER;
        loop {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { folder, lock }),
                Err(TryLockError::Error(error)) => bail!("cannot lock {}: {error}", path.display()),
                Err(_) if Connection::is_running(config) || Instant::now() > deadline => {
                    bail!("another daemon is using {}; `kiln stop` ends it", config.dir.display())
                }
                Err(_) => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
    }

    /// False once someone has deleted the folder. Another daemon may own that path by now.
    pub fn is_in_place(&self) -> bool {
        self.lock.metadata().is_ok_and(|lock| lock.nlink() > 0)
    }

    /// From now on, clients wait for the next daemon.
    pub fn withdraw(&self) {
        fs::remove_file(self.folder.socket()).ok();
    }
}

/// Waits for a reason to stop.
pub async fn end(daemon: &Daemon, claim: &Claim) -> &'static str {
    loop {
        tokio::select! {
            () = daemon.stopping.cancelled() => return "a request",
            () = tokio::time::sleep(Duration::from_millis(500)) => {}
        }
        if !claim.folder.is_reachable() {
            return "its socket is gone";
        }
        if daemon.options.on_demand && daemon.activity.idle_for() > daemon.config.idle_time {
            return "no work";
        }
    }
}
