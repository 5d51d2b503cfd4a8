//! `clang-linker-wrapper`, which does the device links of clang's new driver, then the host link.
//!
//! It picks archive members and writes the registration code by rules that change between releases,
//! so it always runs. A recent one starts a device linker for each target, and kiln stands in for
//! that. An older one lowers bitcode inside itself: see [`wrapper_lto`](super::wrapper_lto).

use std::process::Command;

use anyhow::Result;
use kiln_command::CommandLine;
use kiln_process::Exit;

use super::folder::StandIns;
use super::role::Role;
use super::wrapper_abilities::Abilities;
use super::wrapper_lto::{self, Images};
use crate::session::Session;

/// Far more than the targets of any link. The wrapper's threads only wait for the daemon.
const TARGETS_AT_ONCE: &str = "--wrapper-jobs=32";
/// With one of these, after one dash or two, the wrapper only prints.
const LINKS_NOTHING: [&str; 5] = ["dry-run", "help", "help-hidden", "v", "version"];

/// The device links of an older wrapper, done on a guess at its words.
pub struct EarlyImages {
    wrapper: CommandLine,
    images: Result<Images>,
}

impl EarlyImages {
    /// `None` for a wrapper that starts device linkers.
    pub fn link(session: &Session, wrapper: &CommandLine) -> Option<Self> {
        let abilities = Abilities::of(wrapper.program.as_ref(), &session.memory).ok()?;
        if abilities.has("device-compiler") {
            return None;
        }
        let images = wrapper_lto::link_images(session, &wrapper.expanded().ok()?, &abilities);
        Some(Self { wrapper: wrapper.clone(), images })
    }
}

/// `early` counts only if it is for the very same words.
pub fn run(session: &Session, wrapper: &CommandLine, early: Option<EarlyImages>) -> Result<Exit> {
    if let Some(early) = early.filter(|early| early.wrapper == *wrapper) {
        return wrapper_lto::link_host(session, wrapper, early.images?);
    }
    let line = wrapper.expanded()?;
    let abilities = Abilities::of(wrapper.program.as_ref(), &session.memory)?;
    if !abilities.has("device-compiler") {
        return wrapper_lto::link_host(
            session,
            wrapper,
            wrapper_lto::link_images(session, &line, &abilities)?,
        );
    }
    let (mut command, stand_ins) = (Command::new(&wrapper.program), StandIns::new(Role::OF_DIRECT_LINKS)?);
    if !line.has_prefix("--wrapper-jobs=") {
        command.arg(TARGETS_AT_ONCE);
        stand_ins.make_stock_links_take_turns()?;
    }
    let only_prints =
        LINKS_NOTHING.iter().any(|name| line.has(&format!("-{name}")) || line.has(&format!("--{name}")));
    let certain = !only_prints && wrapper_lto::reads_gpu_images(&line);
    stand_ins.run(session, command.args(&wrapper.arguments), certain)
}
