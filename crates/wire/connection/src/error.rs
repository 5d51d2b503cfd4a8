//! The ways in which kiln's own machinery fails. None of them says anything about the link.

use std::error::Error;
use std::io;
use std::path::Path;

use kiln_proto::Malformed;
use tonic::{Code, Status};

#[derive(Clone, Debug, thiserror::Error)]
pub enum ConnectionError {
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: String },
    /// It is still away, and an earlier link has said so.
    #[error(transparent)]
    AsBefore(Box<ConnectionError>),
    #[error("the connection to the daemon broke: {0}")]
    Broken(String),
    #[error("the daemon does not answer")]
    Silent,
    /// A token, a role or a version is wrong: someone must mend a setting.
    #[error("the daemon refused the call: {0}")]
    Denied(String),
    /// The daemon has no worker for the link, or a rule or a limit forbids it there.
    #[error("{0}")]
    Declined(String),
    #[error("{0}")]
    Failed(String),
}

impl ConnectionError {
    pub(crate) fn io(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Failed(format!("{}: {error}", path.display()))
    }
}

impl From<Status> for ConnectionError {
    fn from(status: Status) -> Self {
        // A status that the daemon sent has no source.
        if let Some(source) = status.source() {
            let cause = root_cause(source);
            return if cause.contains("timed out") { Self::Silent } else { Self::Broken(cause) };
        }
        let message = status.message().to_owned();
        match status.code() {
            Code::Unavailable | Code::Cancelled | Code::Unknown => Self::Broken(message),
            Code::Unauthenticated | Code::PermissionDenied | Code::Unimplemented => Self::Denied(message),
            Code::FailedPrecondition | Code::ResourceExhausted | Code::Aborted => Self::Declined(message),
            _ => Self::Failed(message),
        }
    }
}

impl From<Malformed> for ConnectionError {
    fn from(error: Malformed) -> Self {
        Self::Failed(format!("the daemon's answer is malformed: {error}"))
    }
}

pub(crate) fn root_cause(error: &dyn Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
