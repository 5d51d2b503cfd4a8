//! Runs one job, within the worker's limits, on a toolchain that is what it claims to be.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kiln_config::Size;
use kiln_job::{Action, ToolchainId};
use kiln_toolchain::Toolchain;

use crate::admission::{Admission, Need};
use crate::job::{FetchedJob, Stop, Verdict};
use crate::launcher::Launcher;
use crate::lock::lock;
use crate::pool::Pool;
use crate::resident::Residents;
use crate::scratch::{NoScratch, Scratch};
use crate::workshop::Workshop;
use crate::{allowed, programs};

/// A farm's worker has these.
#[derive(Clone, Copy)]
pub struct Limits {
    pub time: Duration,
    pub memory: u64,
}

pub struct Runner {
    toolchains: Mutex<HashMap<ToolchainId, Arc<Toolchain>>>,
    admission: Admission,
    residents: Residents,
    workshops: Pool<Workshop>,
    /// Held while a linker is loaded ahead of its job.
    loading_linker: tokio::sync::Mutex<()>,
    limits: Option<Limits>,
    scratch: Scratch,
}

impl Runner {
    pub fn new(scratch: Scratch, slots: usize, memory: u64, limits: Option<Limits>) -> Self {
        let admission = Admission::new(slots, memory);
        Self {
            toolchains: Mutex::default(),
            admission,
            residents: Residents::default(),
            workshops: Pool::default(),
            loading_linker: tokio::sync::Mutex::default(),
            limits,
            scratch,
        }
    }

    pub fn add_toolchain(&self, toolchain: Toolchain) {
        lock(&self.toolchains).insert(toolchain.id(), toolchain.into());
    }

    pub fn has_stale_toolchain(&self) -> bool {
        let ids: Vec<_> = lock(&self.toolchains).keys().copied().collect();
        ids.into_iter().any(|id| !self.has_toolchain(id))
    }

    pub fn has_toolchain(&self, id: ToolchainId) -> bool {
        self.confirmed_toolchain(id).is_ok()
    }

    pub fn check_scratch(&self) -> Result<(), NoScratch> {
        self.scratch.check()
    }

    pub fn resize(&self, slots: usize) {
        self.admission.resize(slots);
    }

    pub fn retire_idle_residents(&self) {
        self.retire(self.admission.slots());
    }

    fn retire(&self, slots: usize) {
        self.residents.retire(slots);
        self.workshops.retire(slots);
    }

    /// Loads the linker, so that the join, which nothing runs beside, does not wait for that.
    pub async fn prepare_for_join(&self, id: ToolchainId) -> Result<(), Stop> {
        let (_only_one, toolchain) = (self.loading_linker.try_lock()?, self.confirmed_toolchain(id)?);
        let linker = toolchain.identity().linker();
        if !self.workshops.has(|workshop| workshop.is_ready_for(linker, &toolchain)) {
            let launcher = self.launcher(&toolchain);
            let workshop = Workshop::open([linker].into_iter(), &self.workshops, &launcher, &self.scratch);
            workshop.await?.keep_in(&self.workshops);
        }
        Ok(())
    }

    fn launcher<'a>(&self, toolchain: &'a Arc<Toolchain>) -> Launcher<'a> {
        Launcher { toolchain, memory_limit: self.limits.map(|limits| limits.memory) }
    }

    /// Also returns how long the job ran, not counting its wait for a slot.
    pub async fn run(&self, job: &FetchedJob) -> Result<(Verdict, Duration), Stop> {
        let inputs = || job.inputs.iter().map(|(name, _)| name.as_str());
        allowed::check_names(inputs().chain(job.outputs.iter().map(String::as_str)))
            .map_err(Stop::Refused)?;
        if self.limits.is_some() {
            allowed::check_options(&job.action, inputs()).map_err(Stop::Refused)?;
        }

        let input_size = job.inputs.iter().map(|(_, bytes)| bytes.len() as u64).sum();
        let mut run = self.attempt(job, Need::for_input(input_size)).await?;
        if run.0.ran_out_of_memory() {
            tracing::warn!("a job ran out of memory; running it again alone");
            run = self.attempt(job, Need::WholeMachine).await?;
        }
        match self.limits {
            Some(Limits { memory, .. }) if run.0.ran_out_of_memory() => {
                Err(Stop::Refused(format!("a job needs more memory than the limit of {}", Size(memory))))
            }
            _ => run.0.machine_fault().map_or(Ok(run), Err),
        }
    }

    async fn attempt(&self, job: &FetchedJob, need: Need) -> Result<(Verdict, Duration), Stop> {
        let _slot = self.admission.admit(need).await;
        if need == Need::WholeMachine {
            self.retire(0);
        }
        let toolchain = self.confirmed_toolchain(job.toolchain)?;
        let launcher = self.launcher(&toolchain);
        let work = async {
            match &job.action {
                Action::Programs(steps) => {
                    programs::run(steps, job, &self.workshops, &launcher, &self.scratch).await
                }
                Action::Library(task) => {
                    self.residents
                        .run(task, job, &launcher, &self.scratch, self.admission.memory_per_slot())
                        .await
                }
            }
        };
        let (started, time) = (Instant::now(), self.limits.map_or(Duration::MAX, |limits| limits.time));
        let too_long =
            |_| Stop::Refused(format!("a job ran past the limit of {}", humantime::format_duration(time)));
        let verdict = tokio::time::timeout(time, work).await.map_err(too_long)??;
        // An upgrade must not leave its results under the old toolchain's identity.
        toolchain.confirmed().ok_or_else(Stop::toolchain_changed)?;
        Ok((verdict, started.elapsed()))
    }

    fn confirmed_toolchain(&self, id: ToolchainId) -> Result<Arc<Toolchain>, Stop> {
        let mut toolchains = lock(&self.toolchains);
        let known =
            toolchains.get_mut(&id).ok_or_else(|| Stop::Refused("the worker lacks the toolchain".into()))?;
        *known = known.confirmed().ok_or_else(Stop::toolchain_changed)?;
        Ok(known.clone())
    }
}
