//! Where a setting came from, and so where a mistake in it is.

use std::fmt;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
#[error("{origin}: {problem}")]
pub struct ConfigError {
    pub origin: Origin,
    pub problem: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Default,
    UserFile(PathBuf),
    ProjectFile(PathBuf),
    Variable(&'static str),
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Default => f.pad("default"),
            Self::UserFile(path) | Self::ProjectFile(path) => f.pad(&path.to_string_lossy()),
            Self::Variable(name) => f.pad(name),
        }
    }
}
