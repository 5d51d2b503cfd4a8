//! Why there is no toolchain to run jobs on.

use std::ffi::OsStr;
use std::io;
use std::path::PathBuf;

#[derive(Debug, thiserror::Error)]
pub enum ToolchainError {
    #[error("no {program} in {}", folder.display())]
    Missing { program: &'static str, folder: PathBuf },
    #[error("cannot read {}: {error}", path.display())]
    Unreadable { path: PathBuf, error: io::Error },
    /// Nothing that it makes may be stored, and it may need its user's environment.
    #[error("{} is a script or starts another program, so kiln can't tell what really runs", program.display())]
    Opaque { program: PathBuf },
    /// The same, for a reason that lies in the environment.
    #[error("{variable} changes what the linker does")]
    Altered { variable: &'static str },
}

pub fn unreadable(path: &(impl AsRef<OsStr> + ?Sized)) -> impl FnOnce(io::Error) -> ToolchainError {
    move |error| ToolchainError::Unreadable { path: path.into(), error }
}
