//! What the stages of one link share.

use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::{Cache, ExecuteError, Failure, Job, Outcome, Request, Source, Success};
use kiln_link::{DeviceLink, Progress, Timing};
use tokio::sync::watch;

use crate::{Pipeline, PipelineError};

/// Why a link was not split as planned.
#[derive(Debug)]
pub enum SplitError {
    /// No plan is safe.
    Unsplittable(String),
    /// This plan was found wanting; a plainer one may do.
    Refused(String),
    JobFailed(Box<FailedJob>),
    Kiln(PipelineError),
}

#[derive(Debug)]
pub struct FailedJob {
    pub label: String,
    pub job: Job,
    pub failure: Failure,
}

impl fmt::Display for FailedJob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let diagnostics = String::from_utf8_lossy(&self.failure.diagnostics);
        let verb = if self.failure.exit_code.is_some() { "failed" } else { "crashed" };
        write!(f, "the compiler {verb} on `{}`", self.label)?;
        match diagnostics.lines().find(|line| line.contains("error") || line.contains("ERROR")) {
            Some(line) => write!(f, ": {line:.300}"),
            None => Ok(()),
        }
    }
}

impl<E: Into<PipelineError>> From<E> for SplitError {
    fn from(error: E) -> Self {
        Self::Kiln(error.into())
    }
}

pub struct Session<'a> {
    pub pipeline: &'a Pipeline,
    pub link: &'a DeviceLink,
    pub progress: &'a watch::Sender<Progress>,
    client: u64,
    began: SystemTime,
    /// The keys of the jobs whose results went into the link.
    parts: Mutex<Vec<Digest>>,
}

impl<'a> Session<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        link: &'a DeviceLink,
        client: u64,
        progress: &'a watch::Sender<Progress>,
    ) -> Self {
        Self { pipeline, link, progress, client, began: SystemTime::now(), parts: Mutex::default() }
    }

    pub fn cache(&self) -> &dyn Cache {
        &*self.pipeline.cache
    }

    pub fn add_part(&self, key: Digest) {
        self.parts.lock().unwrap_or_else(PoisonError::into_inner).push(key);
    }

    pub fn take_parts(&self) -> Vec<Digest> {
        std::mem::take(&mut self.parts.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub async fn execute(&self, job: &Job, label: &str, estimate: Duration) -> Result<Outcome, ExecuteError> {
        self.add_part(job.key());
        let request = Request { job: job.clone(), label: label.to_owned(), estimate, client: self.client };
        self.pipeline.executor.execute(request).await
    }

    /// Runs a job that has one output, and must succeed for the link to be split.
    pub async fn run(&self, job: &Job, label: &str, estimate: Duration) -> Result<Success, SplitError> {
        let mut outcome = self.execute(job, label, estimate).await?;
        // Its process may have been killed from outside.
        if matches!(outcome, Outcome::Failure(Failure { exit_code: None, .. })) {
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

    /// The output of a job that has one. If it has gone meanwhile, the daemon starts the link again.
    pub async fn output(&self, success: &Success) -> Result<Bytes, SplitError> {
        Ok(self.cache().blob(success.outputs[0]).await?)
    }

    pub fn timing(&self, name: &str, success: &Success) -> Timing {
        let (start, worker) = match &success.source {
            Source::Ran(run) => {
                (run.started.duration_since(self.began).unwrap_or_default(), run.worker.clone())
            }
            Source::Merged | Source::Cache => (Duration::ZERO, String::new()),
        };
        Timing { name: name.to_owned(), start, duration: success.duration, worker }
    }

    /// Runs one of the link's stages, and adds its timing to `stages`.
    pub async fn stage<T>(&self, name: &str, stages: &mut Vec<Timing>, work: impl Future<Output = T>) -> T {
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
    result.map_err(|error| SplitError::Unsplittable(format!("kiln's planner failed: {error}")))
}
