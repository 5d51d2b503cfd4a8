//! Finding and starting the local daemon.
//!
//! Two locks keep it single. A daemon holds `daemon.lock` for as long as it lives. A client holds
//! `start.lock` while it starts one, so that the others wait for that daemon and start none.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use kiln_config::Config;

use crate::{ConnectionError, Place, RunFolder, Transport, kiln_dir};

/// Tells a daemon that is being started where to listen.
pub const RUN_FOLDER: &str = "KILN_RUN_FOLDER";

const PAUSE: Duration = Duration::from_millis(5);
/// A daemon that dies on a damaged index leaves word for the next one to discard it.
const MOST_STARTS: u32 = 4;

/// What a command wants of the local daemon.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    /// Work, under the command's own terms.
    Work,
    /// Only what it knows, so any daemon of the place will do.
    Ask,
    /// To record a command that it has just served.
    Record,
}

/// Another of kiln's programs, which are installed side by side.
pub fn sibling_program(name: &str) -> io::Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}

pub fn is_running(config: &Config) -> bool {
    Place::open(config).is_ok_and(|place| place.daemons().iter().any(|folder| !folder.is_aside()))
}

pub async fn connect_or_start(
    config: &Config,
    purpose: Purpose,
) -> Result<(Transport, RunFolder), ConnectionError> {
    kiln_dir::check(config)?;
    let place = Place::create(config).map_err(ConnectionError::io(&config.dir))?;
    let path = place.folder_on_demand(config);
    let mut others = if purpose == Purpose::Ask { place.daemons() } else { Vec::new() };
    others.sort_by_key(|folder| !place.has_in_view(folder));
    let others = others.into_iter().filter(|folder| !folder.is_aside());
    for folder in place.daemon_by_hand(config).into_iter().chain(RunFolder::open(&path)).chain(others) {
        if let Ok(transport) = Transport::local(&folder).await {
            return Ok((transport, folder));
        }
    }

    let mut problem = "it does not listen".to_owned();
    for _ in 0..MOST_STARTS {
        let folder = RunFolder::create(&path).map_err(ConnectionError::io(&path))?;
        let start = async {
            while folder.is_in_place() {
                let starting = folder.start_lock().ok().filter(|lock| lock.try_lock().is_ok());
                if let Ok(transport) = Transport::local(&folder).await {
                    return Some(transport);
                }
                if starting.is_some() && !folder.is_taken() {
                    let _pulse = folder.daemon_lock();
                    start(config, &path).unwrap_or_else(|cause| problem = cause);
                    return Transport::local(&folder).await.ok();
                }
                drop(starting);
                tokio::time::sleep(PAUSE).await;
            }
            None
        };
        tokio::select! {
            biased;
            transport = start => if let Some(transport) = transport { return Ok((transport, folder)) },
            () = folder.frozen() => drop(folder.set_aside()),
        }
    }
    Err(ConnectionError::Failed(format!("the daemon did not start: {problem}")))
}

fn start(config: &Config, folder: &Path) -> Result<(), String> {
    let program = sibling_program("kilnd").map_err(|error| format!("kilnd: {error}"))?;
    let mut command = Command::new(&program);
    command.arg("--detach").env("KILN_DIR", &config.dir).env(RUN_FOLDER, folder).stdin(Stdio::null());
    // fakeroot's library fails once its own daemon has gone.
    if env::var_os("FAKEROOTKEY").is_some() {
        command.env_remove("LD_PRELOAD").env_remove("FAKEROOTKEY");
    }
    let output = command.output().map_err(|error| format!("{}: {error}", program.display()))?;
    if output.status.success() {
        return Ok(());
    }
    Err(String::from_utf8_lossy(&output.stderr).trim().trim_start_matches("kilnd: ").into())
}
