//! Whether `KILN_DIR` answers. It may be on a file server that has hung, which the stock link never asks.

use std::sync::{OnceLock, mpsc};
use std::time::Duration;
use std::{fs, process, thread};

use kiln_config::Config;
use kiln_toolchain::Memory;

use crate::ConnectionError;
use crate::outage::{GLANCE, Outage};

/// Long enough to mount it.
const PATIENCE: Duration = Duration::from_secs(5);

/// The answers that are kept in `KILN_DIR`, or none if asking for them would hang.
pub fn memory(config: &Config) -> Memory {
    check(config).map_or_else(|_| Memory::none(), |()| Memory::new(&config.dir))
}

/// A process asks once.
pub fn check(config: &Config) -> Result<(), ConnectionError> {
    static VERDICT: OnceLock<Result<(), ConnectionError>> = OnceLock::new();
    VERDICT.get_or_init(|| ask(config)).clone()
}

fn ask(config: &Config) -> Result<(), ConnectionError> {
    // No cache of this host knows the name, so the look-up reaches the server.
    let (name, (answered, answer)) = (config.dir.join(format!("absent-{}", process::id())), mpsc::channel());
    let Ok(_asking) = thread::Builder::new().spawn(move || answered.send(fs::symlink_metadata(name).is_ok()))
    else {
        return Ok(());
    };
    if answer.recv_timeout(GLANCE).is_ok() {
        return Ok(());
    }
    let outage = Outage::of("", config);
    if !outage.is_known() && answer.recv_timeout(PATIENCE).is_ok() {
        return Ok(());
    }
    let address = config.dir.display().to_string();
    Err(outage
        .note(ConnectionError::Unreachable { address, cause: "its file system does not answer".into() }))
}
