//! Runs one job, and tells the toolchain's verdict on it from this machine's troubles.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kiln_config::Size;
use kiln_job::{Action, ToolchainId};
use kiln_toolchain::Toolchain;
use rustix::process::Signal;

use crate::admission::{Admission, Need};
use crate::child::{self, Launcher};
use crate::resident::Residents;
use crate::scratch::Scratch;
use crate::{allowed, lock, programs};

/// As LLVM, C++, the C library, the loader and Rust put it.
const OUT_OF_MEMORY: [&str; 6] = [
    "out of memory",
    "bad_alloc",
    "Cannot allocate memory",
    "cannot map zero-fill",
    "failed to map segment",
    "memory allocation of",
];

pub struct Job {
    pub toolchain: ToolchainId,
    pub action: Action,
    pub inputs: Vec<(String, Bytes)>,
    pub outputs: Vec<String>,
}

/// What the toolchain made of a job.
pub struct Verdict {
    pub outputs: Result<Vec<Bytes>, ExitStatus>,
    pub diagnostics: Vec<u8>,
}

/// Why there is no verdict.
#[derive(Debug)]
pub enum Stop {
    Refused(String),
    Lost(String),
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Lost(error.to_string())
    }
}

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
    limits: Option<Limits>,
    scratch: Scratch,
}

impl Runner {
    pub fn new(scratch: Scratch, slots: usize, memory: u64, limits: Option<Limits>) -> Self {
        let admission = Admission::new(slots, memory);
        Self { toolchains: Mutex::default(), admission, residents: Residents::default(), limits, scratch }
    }

    pub fn add_toolchain(&self, toolchain: Toolchain) {
        lock(&self.toolchains).insert(toolchain.id(), toolchain.into());
    }

    pub fn has_stale_toolchain(&self) -> bool {
        lock(&self.toolchains).values().any(|toolchain| !toolchain.is_current())
    }

    pub fn resize(&self, slots: usize) {
        self.admission.resize(slots);
    }

    pub fn retire_idle_residents(&self) {
        self.residents.retire(self.admission.slots());
    }

    /// Also returns how long the job ran, not counting its wait for a slot.
    pub async fn run(&self, job: &Job) -> Result<(Verdict, Duration), Stop> {
        let inputs = || job.inputs.iter().map(|(name, _)| name.as_str());
        allowed::check_names(inputs().chain(job.outputs.iter().map(String::as_str)))
            .map_err(Stop::Refused)?;
        if self.limits.is_some() {
            allowed::check_options(&job.action, inputs()).map_err(Stop::Refused)?;
        }
        let toolchain = lock(&self.toolchains).get(&job.toolchain).cloned();
        let toolchain = toolchain.ok_or_else(|| Stop::Refused("the worker lacks the toolchain".into()))?;

        let input_size = job.inputs.iter().map(|(_, bytes)| bytes.len() as u64).sum();
        let mut run = self.attempt(job, &toolchain, Need::for_input(input_size)).await?;
        if run.0.ran_out_of_memory() {
            tracing::warn!("a job ran out of memory; running it again alone");
            run = self.attempt(job, &toolchain, Need::WholeMachine).await?;
        }
        match self.limits {
            Some(Limits { memory, .. }) if run.0.ran_out_of_memory() => {
                Err(Stop::Refused(format!("a job needs more memory than the limit of {}", Size(memory))))
            }
            _ => run.0.machine_fault().map_or(Ok(run), Err),
        }
    }

    async fn attempt(
        &self,
        job: &Job,
        toolchain: &Toolchain,
        need: Need,
    ) -> Result<(Verdict, Duration), Stop> {
        let _slot = self.admission.admit(need).await;
        if need == Need::WholeMachine {
            self.residents.retire(0);
        }
        let launcher = Launcher { toolchain, memory_limit: self.limits.map(|limits| limits.memory) };
        let work = async {
            match &job.action {
                Action::Programs(steps) => programs::run(steps, job, &launcher, &self.scratch).await,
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
        if !toolchain.is_current() {
            return Err(Stop::Lost("the toolchain's files changed".into()));
        }
        Ok((verdict, started.elapsed()))
    }
}

impl Verdict {
    fn failed_saying(&self, phrases: &[&str]) -> Option<String> {
        let text = String::from_utf8_lossy(self.outputs.as_ref().err().map(|_| &self.diagnostics)?);
        text.lines().find(|line| phrases.iter().any(|phrase| line.contains(phrase))).map(Into::into)
    }

    /// The kernel kills such a process without a word.
    fn ran_out_of_memory(&self) -> bool {
        self.outputs.as_ref().is_err_and(|status| status.signal() == Some(Signal::KILL.as_raw()))
            || self.failed_saying(&OUT_OF_MEMORY).is_some()
    }

    /// A failure that another machine would not have.
    fn machine_fault(&self) -> Option<Stop> {
        let phrases = [
            child::FAULT,
            "error while loading shared libraries",
            "No space left on device",
            "Disk quota exceeded",
        ];
        let forbidden = || self.failed_saying(&["Permission denied", "Could not find incbin file"]);
        self.failed_saying(&phrases).map(Stop::Lost).or_else(|| forbidden().map(Stop::Refused))
    }
}
