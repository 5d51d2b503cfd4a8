//! A folder in which one job after another runs a toolchain's programs, and the forkers that wait in it.

use std::collections::BTreeMap;
use std::process::ExitStatus;
use std::sync::Arc;
use std::{fs, io};

use kiln_job::Tool;
use kiln_toolchain::Toolchain;

use crate::forker::Forker;
use crate::job::Stop;
use crate::launcher::{Child, Launcher};
use crate::pool::Pool;
use crate::scratch::{Scratch, Workplace};

pub struct Workshop {
    /// With the state of the files that its forkers loaded.
    toolchain: Arc<Toolchain>,
    forkers: BTreeMap<Tool, Option<Forker>>,
    pub place: Workplace,
}

impl Workshop {
    /// One with an empty folder and log, that is ready to run `tools`.
    pub async fn open(
        tools: impl Iterator<Item = Tool>,
        idle: &Pool<Self>,
        launcher: &Launcher<'_>,
        scratch: &Scratch,
    ) -> Result<Self, Stop> {
        let suits = |workshop: &Self| workshop.toolchain == *launcher.toolchain;
        let mut workshop = match idle.take(suits, |workshop| workshop.is_sound()) {
            Some(workshop) => workshop,
            None => Self {
                toolchain: launcher.toolchain.clone(),
                forkers: BTreeMap::new(),
                place: Workplace::new(&scratch.path()?)?,
            },
        };
        for tool in tools {
            if !workshop.forkers.contains_key(&tool) {
                workshop.forkers.insert(tool, Forker::start(tool, launcher, &workshop.place).await?);
                workshop.place.take_log()?;
            }
        }
        Ok(workshop)
    }

    pub async fn run(
        &mut self,
        tool: Tool,
        args: &[String],
        launcher: &Launcher<'_>,
    ) -> Result<ExitStatus, Stop> {
        if let Some(Some(forker)) = self.forkers.get_mut(&tool) {
            let status = forker.run(args).await?;
            if !forker.goes_on() {
                self.forkers.remove(&tool);
            }
            return Ok(status);
        }
        let lacking = || Stop::Refused(format!("the toolchain has no {}", tool.program_name()));
        let mut command = launcher.program(tool).ok_or_else(lacking)?;
        command.args(args);
        Ok(Child::spawn(command, &self.place)?.wait().await?)
    }

    pub fn is_ready_for(&self, tool: Tool, toolchain: &Arc<Toolchain>) -> bool {
        self.toolchain == *toolchain && self.forkers.contains_key(&tool)
    }

    /// Keeps it for the next job, unless its forkers may have loaded files that stood in the toolchain's
    /// place for a while.
    pub fn keep_in(self, idle: &Pool<Self>) {
        if self.toolchain.confirmed().is_some() {
            idle.put(self);
        }
    }

    /// Fails if the job left anything but files.
    pub fn clear(&self) -> io::Result<()> {
        fs::read_dir(self.place.folder.path())?.try_for_each(|file| fs::remove_file(file?.path()))
    }

    fn is_sound(&mut self) -> bool {
        self.place.folder.path().exists() && self.forkers.values().flatten().all(Forker::is_waiting)
    }
}
