//! Why a file could not be read or written.

use std::io;
use std::path::PathBuf;

/// What is wrong with a file. The caller knows its name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("truncated or corrupt {0}")]
    Corrupt(&'static str),
    #[error("{what} is over the limit of {limit}")]
    OverLimit { what: &'static str, limit: u64 },
    #[error("unsupported {0}")]
    Unsupported(String),
    #[error("{}: {error}", path.display())]
    Unreadable { path: PathBuf, error: io::Error },
}
