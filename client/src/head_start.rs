//! What a link does while the driver works out its plan.

use std::path::Path;
use std::thread;

use anyhow::Result;
use kiln_command::CommandLine;
use kiln_connection::Connection;
use kiln_driver::{DriverPlan, Files, bundler};
use kiln_toolchain::Toolchain;

use crate::device_links::{DeviceLinks, is_device_link};
use crate::session::Session;
use crate::stand_in::Role;
use crate::stand_in::linker_wrapper::EarlyImages;

/// A part of the last link's plan, done on today's inputs.
pub enum HeadStart {
    /// The steps up to the last device link. They count only if today's plan begins with them.
    Steps { done: Vec<CommandLine>, files: Files, links: Result<DeviceLinks> },
    /// For a plan whose only step is a linker wrapper. They are checked against today's words by themselves.
    Images(EarlyImages),
}

impl HeadStart {
    pub fn with_only(files: Files) -> Self {
        Self::Steps { done: Vec::new(), files, links: Ok(DeviceLinks::Answered(Vec::new())) }
    }

    /// `None` if a step needs a real program.
    pub fn take(session: &Session, last_plan: &DriverPlan) -> Option<Self> {
        let (last, steps) = last_plan.steps.split_last()?;
        if steps.is_empty() && Role::named(last.name()) == Some(Role::LinkerWrapper) {
            return EarlyImages::link(session, last).map(Self::Images);
        }
        let steps = &steps[..=steps.iter().rposition(is_device_link)?];
        let (links, others): (Vec<_>, Vec<_>) = steps.iter().partition(|step| is_device_link(step));
        let mut files = Files::new().ok()?;
        others.iter().all(|step| bundler::unbundle(step, &mut files).unwrap_or(false)).then_some(())?;
        let links = DeviceLinks::run(session, &links, &files);
        Some(Self::Steps { done: steps.to_vec(), files, links })
    }
}

/// What a link can do with no plan to go by: it starts the local daemon, and gets to know the LLVM that `clang`
/// is part of. The link itself meets any error again.
pub fn get_ready(session: &Session, clang: &Path) {
    let Session { config, memory, .. } = session;
    let meet_toolchain = || {
        let lld = clang.canonicalize().ok()?.with_file_name("lld");
        Toolchain::of_lld(&lld, memory).ok()?.release(memory)
    };
    beside(meet_toolchain, || config.server.is_none().then(|| Connection::open_local(config)));
}

/// `preparation` only saves time, so it is left out where no thread can be had.
pub fn beside<P: Send, T>(preparation: impl FnOnce() -> P + Send, work: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        thread::Builder::new().spawn_scoped(scope, preparation).ok();
        work()
    })
}
