//! The folders that jobs run in. Each worker keeps its own locked, so that the next one can tell
//! what a killed worker left behind.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

/// Diagnostics past this are cut.
const LONGEST_LOG: u64 = 16 << 20;

pub struct Scratch {
    folder: TempDir,
    _lock: File,
}

impl Scratch {
    pub fn claim(parent: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent)?;
        let lock = |folder: &Path| File::create(folder.join("lock"));
        let one_at_a_time = lock(parent)?;
        one_at_a_time.lock()?;
        for other in fs::read_dir(parent)?.flatten().map(|entry| entry.path()) {
            if lock(&other).is_ok_and(|lock| lock.try_lock().is_ok()) {
                fs::remove_dir_all(other).ok();
            }
        }
        let folder = TempDir::with_prefix_in("worker-", parent)?;
        let own = lock(folder.path())?;
        own.lock()?;
        Ok(Self { folder, _lock: own })
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().into()
    }
}

/// An empty folder, and a nameless file for all that is printed in it.
pub struct Workplace {
    pub folder: TempDir,
    pub log: File,
}

impl Workplace {
    pub fn new(scratch: &Path) -> io::Result<Self> {
        Ok(Self { folder: TempDir::with_prefix_in("job-", scratch)?, log: tempfile::tempfile_in(scratch)? })
    }

    /// Empties the log. The child shares its position, so it writes from the start again.
    pub fn take_log(&mut self) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        if self.log.stream_position()? > 0 {
            self.log.rewind()?;
            (&self.log).take(LONGEST_LOG).read_to_end(&mut text)?;
            self.log.set_len(0)?;
            self.log.rewind()?;
        }
        Ok(text)
    }
}
