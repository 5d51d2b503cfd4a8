//! Where an export goes: a file, which appears whole or not at all, or else a pipe or a device.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

pub enum ExportFile {
    StandardOutput(File),
    Stream(File),
    Staged(NamedTempFile, PathBuf),
}

impl ExportFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        let output = io::stdout().as_fd().try_clone_to_owned().map(File::from)?;
        let identity = |file: &Metadata| (file.dev(), file.ino());
        match fs::metadata(path) {
            Ok(file) if identity(&file) == identity(&output.metadata()?) => Ok(Self::StandardOutput(output)),
            Ok(file) if !file.is_file() || file.nlink() == 0 => File::create(path).map(Self::Stream),
            Err(_) if path.is_symlink() => File::create(path).map(Self::Stream),
            _ => {
                let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
                let folder = path.parent().unwrap_or(&path);
                fs::create_dir_all(folder)?;
                let staged = tempfile::Builder::new()
                    .permissions(PermissionsExt::from_mode(0o666))
                    .tempfile_in(folder)?;
                Ok(Self::Staged(staged, path))
            }
        }
    }

    pub fn writer(&mut self) -> &mut dyn Write {
        match self {
            Self::StandardOutput(file) | Self::Stream(file) => file,
            Self::Staged(staged, _) => staged.as_file_mut(),
        }
    }

    /// Says whether the export took its place. It replaces a larger file only if the cache `could_hold` that.
    pub fn finish(self, could_hold: impl Fn(u64) -> bool) -> io::Result<bool> {
        let Self::Staged(staged, path) = self else { return Ok(true) };
        let size = staged.as_file().metadata()?.len();
        if fs::metadata(&path).is_ok_and(|earlier| earlier.len() > size && !could_hold(earlier.len())) {
            return Ok(false);
        }
        // A network file system may report a full disk only now.
        staged.as_file().sync_all()?;
        staged.persist(path)?;
        Ok(true)
    }
}
