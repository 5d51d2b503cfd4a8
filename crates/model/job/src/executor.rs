//! The one interface for running jobs. Caching, merging, retry and scheduling each wrap it.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use kiln_digest::Digest;

use crate::{CacheError, Job};

/// How the name of a worker of a Remote Execution engine starts.
pub const ENGINE_WORKER: &str = "remote execution";

#[async_trait]
pub trait Executor: Send + Sync {
    /// Dropping the future cancels the job, unless someone else waits for an equal one.
    async fn execute(&self, request: Request) -> Result<Outcome, ExecuteError>;
}

#[derive(Clone, Debug)]
pub struct Request {
    pub job: Job,
    /// What the job is for, such as a kernel's name. For people; not part of the key.
    pub label: String,
    /// How long it should take. The longest jobs start first.
    pub estimate: Duration,
    /// Who asks. Workers are shared fairly between clients.
    pub client: u64,
}

/// What the toolchain made of a job.
#[derive(Clone, Debug)]
pub enum Outcome {
    Success(Success),
    Failure(Failure),
}

#[derive(Clone, Debug)]
pub struct Success {
    /// Blobs in the cache, in the order of [`Job::outputs`].
    pub outputs: Vec<Digest>,
    /// All that the job wrote to its standard output and error.
    pub diagnostics: Vec<u8>,
    /// How long the job took when it ran, now or earlier.
    pub duration: Duration,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// It ran for this request.
    Ran(Run),
    /// It ran for an equal request that was already under way.
    Merged,
    Cache,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub worker: String,
    pub started: SystemTime,
}

/// The toolchain refused the job or crashed on it. Never cached.
#[derive(Clone, Debug)]
pub struct Failure {
    /// `None` when a signal ended the program.
    pub exit_code: Option<i32>,
    pub diagnostics: Vec<u8>,
}

impl Failure {
    /// A crash may be the machine's doing, so it is no verdict on the job.
    pub fn crashed(&self) -> bool {
        is_crash(self.exit_code, &self.diagnostics)
    }
}

/// A signal ended the program, or LLVM caught one, in it or in a program that it started.
pub fn is_crash(exit_code: Option<i32>, diagnostics: &[u8]) -> bool {
    exit_code.is_none() || memchr::memmem::find(diagnostics, b"Stack dump:").is_some()
}

/// kiln could not get an answer from the toolchain.
#[derive(Clone, Debug, thiserror::Error)]
pub enum ExecuteError {
    #[error("no worker has this toolchain")]
    NoWorker,
    /// A limit or a rule of the worker forbids the job. Trying again won't help.
    #[error("the job was refused: {0}")]
    Refused(String),
    #[error("the job was lost: {0}")]
    Lost(String),
    #[error(transparent)]
    Cache(#[from] CacheError),
}
