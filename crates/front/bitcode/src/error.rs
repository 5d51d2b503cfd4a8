//! Errors, and the file operations whose errors name their file.

use std::fmt::Display;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use bytes::Bytes;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// A linker failed with this exit code, and has said why.
    #[error("the link failed")]
    Reported(i32),
    #[error("{0}")]
    Message(String),
}

impl Error {
    /// Turns a cause into an error about `subject`, for `map_err`.
    pub fn about<Cause: Display>(subject: impl Display) -> impl FnOnce(Cause) -> Self {
        move |cause| Self::Message(format!("{subject}: {cause}"))
    }
}

pub fn read_file(path: &Path) -> Result<Bytes, Error> {
    kiln_offload::map(path).map_err(Error::about(path.display()))
}

/// The file appears whole or not at all. `-` is the standard output.
pub fn write_file(path: &Path, contents: &[u8]) -> Result<(), Error> {
    let write = || -> io::Result<()> {
        if path == Path::new("-") {
            return io::stdout().write_all(contents);
        }
        let existing = fs::metadata(path).ok();
        if existing.as_ref().is_some_and(|existing| !existing.is_file()) {
            return fs::write(path, contents);
        }
        let path = fs::canonicalize(path).or_else(|_| std::path::absolute(path))?;
        let permissions =
            existing.map_or(PermissionsExt::from_mode(0o666), |existing| existing.permissions());
        let mut file =
            tempfile::Builder::new().permissions(permissions).tempfile_in(path.parent().unwrap_or(&path))?;
        file.write_all(contents)?;
        Ok(file.persist(&path).map(drop)?)
    };
    write().map_err(Error::about(format!("cannot write {}", path.display())))
}
