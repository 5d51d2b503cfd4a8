//! Finding, starting and stopping the local daemon.
//!
//! Two locks keep it single. A daemon holds `daemon.lock` for as long as it lives. A client holds
//! `start.lock` while it starts one, so that the others wait for that daemon and start none.

use std::fs::{File, TryLockError};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use kiln_config::Config;
use kiln_proto::v1;

use crate::{ConnectionError, RunFolder, Transport};

/// Another of kiln's programs, which are installed side by side.
pub fn sibling_program(name: &str) -> io::Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(name))
}

pub fn is_running(config: &Config) -> bool {
    RunFolder::open(&config.run_folder()).is_ok_and(|folder| UnixStream::connect(folder.socket()).is_ok())
}

pub async fn connect_or_start(config: &Config) -> Result<Transport, ConnectionError> {
    let path = config.run_folder();
    let folder = RunFolder::create(&path).map_err(ConnectionError::io(&path))?;
    if let Ok(transport) = Transport::local(&folder).await {
        return Ok(transport);
    }
    let starting = folder.start_lock().map_err(ConnectionError::io(&path))?;
    starting.lock().map_err(ConnectionError::io(&path))?;
    if let Ok(transport) = Transport::local(&folder).await {
        return Ok(transport);
    }
    // A daemon that dies on a damaged index leaves word for the next one to discard it.
    start(config).or_else(|_| start(config))?;
    Transport::local(&folder).await
}

fn start(config: &Config) -> Result<(), ConnectionError> {
    let program = sibling_program("kilnd").map_err(ConnectionError::io(Path::new("kilnd")))?;
    let mut command = Command::new(&program);
    command.arg("--detach").env("KILN_DIR", &config.dir).stdin(Stdio::null());
    let output = command.output().map_err(ConnectionError::io(&program))?;
    if output.status.success() {
        return Ok(());
    }
    let message = String::from_utf8_lossy(&output.stderr);
    let message = message.trim().trim_start_matches("kilnd: ");
    Err(ConnectionError::Failed(format!("the daemon did not start: {message}")))
}

pub async fn stop(config: &Config) -> Result<bool, ConnectionError> {
    let Ok(folder) = RunFolder::open(&config.run_folder()) else { return Ok(false) };
    let lock = folder.daemon_lock();
    let transport = Transport::local(&folder).await;
    if let Ok(transport) = &transport {
        let request = v1::AdminRequest { kind: Some(v1::admin_request::Kind::Stop(v1::Empty {})) };
        match transport.linker().administer(request).await.map_err(ConnectionError::from) {
            Ok(_) | Err(ConnectionError::Broken(_)) => {}
            Err(error) => return Err(error),
        }
    }
    // A daemon without a socket may still be uploading. One that answers there again is a new one.
    let is_held = |lock: &File| matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
    while lock.as_ref().is_ok_and(is_held) && !is_running(config) {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Ok(transport.is_ok())
}
