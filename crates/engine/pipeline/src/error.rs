//! How a link can stop short.

use kiln_job::{CacheError, ExecuteError, Failure, Job};
use kiln_reason::Reason;

/// kiln failed, which says nothing about the link.
#[derive(Debug, thiserror::Error)]
pub enum PipelineError {
    #[error(transparent)]
    Execute(#[from] ExecuteError),
    #[error(transparent)]
    Cache(#[from] CacheError),
}

/// Why a link was not split as planned.
#[derive(Debug)]
pub enum SplitError {
    /// No plan is safe.
    Unsplittable(Reason),
    /// This plan was found wanting; a plainer one may do.
    Refused(Reason),
    /// The join can't make the units' neutral positions true.
    NeedsTruePositions(Reason),
    JobFailed(Box<FailedJob>),
    Kiln(PipelineError),
}

#[derive(Debug)]
pub struct FailedJob {
    pub label: String,
    pub job: Job,
    pub failure: Failure,
}

impl SplitError {
    /// The reason to go on by a plainer route, unless kiln itself failed.
    pub fn into_reason(self) -> Result<Reason, PipelineError> {
        match self {
            Self::Unsplittable(reason) | Self::Refused(reason) | Self::NeedsTruePositions(reason) => {
                Ok(reason)
            }
            Self::JobFailed(failed) => Ok(failed.reason()),
            Self::Kiln(error) => Err(error),
        }
    }
}

impl FailedJob {
    pub fn reason(&self) -> Reason {
        let diagnostics = String::from_utf8_lossy(&self.failure.diagnostics);
        let line = diagnostics.lines().find(|line| line.contains("error") || line.contains("ERROR"));
        let (unit, error) =
            (self.label.as_str().into(), format!("{:.300}", line.unwrap_or("it gave no error")));
        if self.failure.crashed() {
            Reason::CompilerCrashed { unit, error }
        } else {
            Reason::CompilerFailed { unit, error }
        }
    }
}

impl<E: Into<PipelineError>> From<E> for SplitError {
    fn from(error: E) -> Self {
        Self::Kiln(error.into())
    }
}

impl From<Reason> for SplitError {
    fn from(reason: Reason) -> Self {
        Self::Refused(reason)
    }
}
