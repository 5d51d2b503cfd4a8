//! The folder of links to kiln that a driver finds first.

use std::env;
use std::os::unix::fs::symlink;
use std::process::Command;

use anyhow::{Context, Result};
use kiln_command::{Outer, folders_in};
use kiln_process::{self as process, Exit};
use kiln_reason::Reason;
use tempfile::TempDir;

use crate::session::{self, Session, Undone};

pub struct StandIns(TempDir);

impl StandIns {
    pub fn new(names: &[&str]) -> Result<Self> {
        let (folder, kiln) = (process::temporary_folder()?, env::current_exe()?);
        for name in names {
            symlink(&kiln, folder.path().join(name)).context("cannot make a stand-in")?;
        }
        Ok(Self(folder))
    }

    /// For stand-ins that kiln has made run at once: their stock links would have run one by one.
    pub fn make_stock_links_take_turns(&self) -> Result<()> {
        session::make_stock_links_take_turns(self.0.path())
    }

    /// Runs the command, and takes no account of its device links.
    pub fn start(&self, session: &Session, command: &mut Command) -> Result<Exit> {
        let folders = [self.0.path().to_owned()].into_iter().chain(folders_in("COMPILER_PATH"));
        command.env("COMPILER_PATH", env::join_paths(folders).context("cannot set COMPILER_PATH")?);
        Outer { folder: self.0.path().into(), output: session.output().into() }.announce_to(command);
        session.show_held();
        process::run(command)
    }

    /// Runs the command. If a device link is `certain`, it is a fault that no stand-in saw one.
    pub fn run(self, session: &Session, command: &mut Command, certain: bool) -> Result<Exit> {
        let exit = self.start(session, command)?;
        if session.collect_accounts(self.0.path()) || exit.failed() {
            return Ok(exit);
        }
        if certain {
            return Ok(session.missed(Reason::StandInNeverRan));
        }
        session.passed_through(Reason::StandInNeverRan);
        Ok(exit)
    }

    /// Runs a command that is known to need the stock linker. `-B` can lead the driver past the stand-ins.
    pub fn run_foreseeing(self, session: &Session, command: &mut Command, undone: Undone) -> Result<Exit> {
        let exit = self.start(session, command)?;
        if session.collect_accounts(self.0.path()) {
            return Ok(exit);
        }
        session.leave_to_stock(undone, || Ok(exit))
    }
}
