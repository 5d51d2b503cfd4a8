//! When a daemon may start, and when it ends.

use std::env;
use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use kiln_config::Config;
use kiln_connection::{
    Connection, Place, RUN_FOLDER, RunFolder, released_daemon, released_run_folder, retire,
};
use kiln_store::Store;

use crate::daemon::Daemon;
use crate::view::View;

/// Clients try the lock for an instant, to see whether there is a daemon.
const LOCK_PATIENCE: Duration = Duration::from_millis(500);
/// How long a daemon of release 0.1 may take to let go of its index.
const HANDOVER: Duration = Duration::from_secs(2);
/// How long a daemon stays idle in a container that has ended.
const ALONE: Duration = Duration::from_secs(2);

/// The right to be the daemon that a run folder names.
pub struct Claim {
    pub folder: RunFolder,
    place: Place,
    _lock: Arc<File>,
}

pub enum End {
    Stop(&'static str),
    /// Clients can't find the daemon any more.
    Lost(&'static str),
}

impl Claim {
    pub async fn take(config: &Config, on_demand: bool) -> Result<Self> {
        let place = Place::create(config).with_context(|| format!("cannot use {}", config.dir.display()))?;
        let path = match env::var_os(RUN_FOLDER) {
            _ if !on_demand => place.folder_by_hand(),
            Some(named) => PathBuf::from(named),
            None => place.folder_on_demand(config),
        };
        let folder = RunFolder::create(&path).with_context(|| format!("cannot use {}", path.display()))?;
        let lock = folder.daemon_lock().with_context(|| format!("cannot write in {}", path.display()))?;
        let deadline = Instant::now() + LOCK_PATIENCE;
        while let Err(refusal) = lock.try_lock() {
            match refusal {
                TryLockError::Error(error) => bail!("cannot lock {}: {error}", path.display()),
                TryLockError::WouldBlock if Instant::now() > deadline => bail!(in_use(config)),
                TryLockError::WouldBlock => tokio::time::sleep(Duration::from_millis(10)).await,
            }
        }
        if !on_demand {
            Place::advertise(&folder, config)
                .with_context(|| format!("cannot write in {}", path.display()))?;
        }
        Ok(Self { folder, place, _lock: lock })
    }

    /// Programs that were written for release 0.1 look for the socket in `KILN_DIR`.
    pub fn show_released_clients(&self, config: &Config, on_demand: bool) {
        let Ok(released) = RunFolder::open(&released_run_folder(config)) else { return };
        if !(released.is_taken() || on_demand && released.is_listening()) {
            fs::remove_file(released.socket()).ok();
            std::os::unix::fs::symlink(self.folder.socket_path(), released.socket()).ok();
        }
    }

    /// From now on, clients start the next daemon.
    pub fn withdraw(&self, config: &Config) {
        self.folder.set_aside().ok();
        let link = released_run_folder(config).join("socket");
        if fs::read_link(&link).is_ok_and(|socket| socket == self.folder.socket_path()) {
            fs::remove_file(link).ok();
        }
    }

    pub fn has_its_kiln_dir(&self) -> bool {
        self.place.still_stands()
    }

    pub fn release(self) {
        drop(self._lock);
        self.folder.discard();
    }
}

fn in_use(config: &Config) -> String {
    format!("another daemon is using {}; `kiln stop` ends it", config.dir.display())
}

/// A daemon that is started by hand must be the only one of its place.
pub fn refuse_company(config: &Config) -> Result<()> {
    ensure!(!Connection::is_running(config) && released_daemon(config).is_none(), in_use(config));
    Ok(())
}

/// An idle daemon of release 0.1 makes way, so that its index can be migrated.
pub async fn succeed_released_daemon(config: &Config) {
    let needs_migration = Store::needs_migration(&config.dir.join("store"));
    if let Some(folder) = needs_migration.then(|| released_daemon(config)).flatten() {
        let deadline = Instant::now() + HANDOVER;
        tokio::time::timeout(HANDOVER, retire(&folder)).await.ok();
        while folder.is_taken() && !folder.is_listening() && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

/// Once this daemon has had work, the idle ones with other terms are of no more use.
pub async fn retire_predecessors(daemon: Arc<Daemon>) {
    daemon.first_work.cancelled().await;
    let Ok(place) = Place::open(&daemon.config) else { return };
    let own = daemon.run_folder();
    let others: Vec<_> = place
        .daemons()
        .into_iter()
        .filter(|other| place.has_in_view(other) && other.path() != own && !other.is_aside())
        .collect();
    join_all(others.iter().map(retire)).await;
    tokio::task::spawn_blocking(move || place.sweep());
}

/// Waits for a reason to stop.
pub async fn end(daemon: &Daemon, claim: &Claim) -> End {
    let mut view = View::own();
    loop {
        tokio::select! {
            () = daemon.stopping.cancelled() => return End::Stop("a request"),
            () = tokio::time::sleep(Duration::from_millis(500)) => {}
        }
        if !claim.has_its_kiln_dir() {
            return End::Lost("its folder is gone");
        }
        if !claim.folder.is_reachable() {
            return End::Lost("its socket is gone");
        }
        let idle_for = if daemon.options.on_demand { daemon.activity.idle_for() } else { continue };
        if idle_for > daemon.config.idle_time {
            return End::Stop("no work");
        }
        if idle_for > ALONE && view.is_deserted() {
            return End::Stop("its container has ended");
        }
    }
}
