//! What the stages of one link share.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use foldhash::HashMap;
use kiln_digest::Digest;
use kiln_job::{Cache, ExecuteError, Executor, Job, Outcome, Request, Run, Source, Success, Tool};
use kiln_link::{DeviceLink, Progress, Timing};
use kiln_reason::Reason;
use tokio::sync::watch;

use crate::error::{FailedJob, SplitError};

/// The join ends its link, so it goes ahead of other links' lowering.
pub const JOIN_ESTIMATE: Duration = Duration::from_secs(3600);

/// From llvm/lib/Transforms/Scalar/WarnMissedTransforms.cpp.
pub const MISSED_TRANSFORMATION: &str = ": the optimizer was unable to perform the requested transformation";

pub struct Linking<'a> {
    executor: &'a dyn Executor,
    cache: &'a dyn Cache,
    pub link: &'a DeviceLink,
    pub(crate) progress: &'a watch::Sender<Progress>,
    client: u64,
    began: SystemTime,
    /// The keys of the jobs whose results went into the link.
    parts: Mutex<Vec<Digest>>,
    /// Of those, the ones that were not in the cache.
    ran: Mutex<HashMap<Digest, Run>>,
}

impl<'a> Linking<'a> {
    pub(crate) fn new(
        executor: &'a dyn Executor,
        cache: &'a dyn Cache,
        link: &'a DeviceLink,
        client: u64,
        progress: &'a watch::Sender<Progress>,
    ) -> Self {
        Self {
            executor,
            cache,
            link,
            progress,
            client,
            began: SystemTime::now(),
            parts: Mutex::default(),
            ran: Mutex::default(),
        }
    }

    pub fn cache(&self) -> &dyn Cache {
        self.cache
    }

    pub fn require_tools(&self, tools: &[Tool]) -> Result<(), SplitError> {
        match tools.iter().find(|tool| !self.link.tools.contains(tool)) {
            Some(tool) => {
                Err(SplitError::Unsplittable(Reason::MissingTool { tool: tool.program_name().into() }))
            }
            None => Ok(()),
        }
    }

    pub(crate) fn add_part(&self, key: Digest) {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).push(key);
    }

    pub(crate) fn take_parts(&self) -> Vec<Digest> {
        std::mem::take(&mut self.parts.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) async fn execute(
        &self,
        job: &Job,
        label: &str,
        estimate: Duration,
    ) -> Result<Outcome, ExecuteError> {
        let key = job.key();
        self.add_part(key);
        let request = Request { job: job.clone(), label: label.to_owned(), estimate, client: self.client };
        let outcome = self.executor.execute(request).await?;
        if let Outcome::Success(Success { source: Source::Ran(run), .. }) = &outcome {
            self.jobs_run().insert(key, run.clone());
        }
        Ok(outcome)
    }

    pub(crate) fn jobs_run(&self) -> MutexGuard<'_, HashMap<Digest, Run>> {
        self.ran.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Runs a job that has one output, and must succeed for the link to be split.
    pub async fn run(&self, job: &Job, label: &str, estimate: Duration) -> Result<Success, SplitError> {
        let mut outcome = self.execute(job, label, estimate).await?;
        // Its process may have been killed from outside.
        if matches!(&outcome, Outcome::Failure(failure) if failure.exit_code.is_none()) {
            outcome = self.execute(job, label, estimate).await?;
        }
        match outcome {
            Outcome::Success(success) => Ok(success),
            Outcome::Failure(failure) => Err(SplitError::JobFailed(Box::new(FailedJob {
                label: label.into(),
                job: job.clone(),
                failure,
            }))),
        }
    }

    /// The same for a job of a compile. Returns its output.
    pub(crate) async fn run_silently(
        &self,
        job: &Job,
        label: &str,
        estimate: Duration,
    ) -> Result<Digest, SplitError> {
        let success = self.run(job, label, estimate).await?;
        self.require_silence(&success.diagnostics).map(|()| success.outputs[0])
    }

    /// Only the compiler knows where in the source a warning belongs, and whether a pragma there silences it or
    /// makes it an error.
    pub(crate) fn require_silence(&self, diagnostics: &[u8]) -> Result<(), SplitError> {
        let is_silenced =
            self.link.command.recipe().is_ok_and(|recipe| recipe.silences_missed_transformations);
        let is_shown =
            |line: &&str| !(line.is_empty() || is_silenced && line.contains(MISSED_TRANSFORMATION));
        let text = String::from_utf8_lossy(diagnostics);
        let refuse =
            |line| Err(SplitError::Unsplittable(Reason::BackEndWarns { warning: format!("{line:.200}") }));
        text.lines().find(is_shown).map_or(Ok(()), refuse)
    }

    /// The output of a job that has one. If it has gone meanwhile, the daemon starts the link again.
    pub async fn output(&self, success: &Success) -> Result<Bytes, SplitError> {
        Ok(self.cache().blob(success.outputs[0]).await?)
    }

    pub(crate) fn timing(&self, name: &str, success: &Success) -> Timing {
        let (start, worker) = match &success.source {
            Source::Ran(run) => {
                (run.started.duration_since(self.began).unwrap_or_default(), run.worker.clone())
            }
            Source::Merged | Source::Cache => (Duration::ZERO, String::new()),
        };
        Timing { name: name.to_owned(), start, duration: success.duration, worker }
    }

    /// Runs one of the link's stages, and adds its timing to `stages`.
    pub(crate) async fn stage<T>(
        &self,
        name: &str,
        stages: &mut Vec<Timing>,
        work: impl Future<Output = T>,
    ) -> T {
        let elapsed = || self.began.elapsed().unwrap_or_default();
        let start = elapsed();
        let result = work.await;
        stages.push(Timing {
            name: name.into(),
            start,
            duration: elapsed().saturating_sub(start),
            worker: String::new(),
        });
        result
    }
}

/// Runs the daemon's own computation off the threads that serve requests.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, SplitError> {
    let result = tokio::task::spawn_blocking(work).await;
    result.map_err(|error| {
        SplitError::Unsplittable(Reason::KilnFailed { error: format!("kiln's planner failed: {error}") })
    })
}
