//! `clang-linker-wrapper`, which does the device links of clang's new driver, then the host link.
//!
//! It picks archive members and writes the registration code by rules that change between releases,
//! so it always runs. A recent one starts a device linker for each target, and kiln stands in for
//! that. An older one lowers bitcode inside itself: see [`wrapper_lto`](super::wrapper_lto).

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use kiln_toolchain::Memory;
use serde::{Deserialize, Serialize};

use super::{Role, StandIns, wrapper_lto};
use crate::command::CommandLine;
use crate::driver;
use crate::process::Exit;
use crate::session::Session;

/// Far more than the targets of any link. The wrapper's threads only wait for the daemon.
const TARGETS_AT_ONCE: &str = "--wrapper-jobs=32";

#[derive(Serialize, Deserialize)]
pub struct Abilities {
    starts_device_linker: bool,
    pub takes_finished_images: bool,
}

pub fn run(session: &Session, wrapper: &CommandLine) -> Result<Exit> {
    let line = wrapper.expanded()?;
    let abilities = abilities(wrapper.program.as_ref(), &session.memory)?;
    if !abilities.starts_device_linker {
        return wrapper_lto::link(session, &line, &abilities);
    }
    let (mut command, stand_ins) = (Command::new(&wrapper.program), StandIns::new(Role::OF_DIRECT_LINKS)?);
    if !line.has_prefix("--wrapper-jobs=") {
        command.arg(TARGETS_AT_ONCE);
        stand_ins.make_stock_links_take_turns()?;
    }
    let certain = !line.has("--dry-run") && wrapper_lto::reads_gpu_images(&line);
    stand_ins.run(session, command.args(&wrapper.arguments), certain)
}

fn abilities(wrapper: &Path, memory: &Memory) -> Result<Abilities> {
    memory.recall_or(driver::key("linker wrapper's abilities", wrapper, &[]).finish(), |watched| {
        watched.add(wrapper);
        let help = Command::new(wrapper).arg("--help-hidden").stdin(Stdio::null()).output();
        let help = help.with_context(|| format!("cannot run {}", wrapper.display()))?.stdout;
        let offers = |option: &str| memchr::memmem::find(&help, option.as_bytes()).is_some();
        Ok(Abilities {
            starts_device_linker: offers("--device-compiler"),
            takes_finished_images: offers("--override-image"),
        })
    })
}
