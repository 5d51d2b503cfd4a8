//! What the processes that share a store tell each other: which holds they have, and what they add.
//!
//! No lock here is ever waited for, and none is needed. Where locks don't reach other hosts, the size
//! may be off until it is next counted.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use kiln_digest::Digest;
use tempfile::NamedTempFile;

use crate::files::{Files, age, entries};

/// A process renews its hold every second or so. One that has not for this long is frozen or dead.
const LAPSED: Duration = Duration::from_secs(120);
/// How far two hosts' clocks may differ.
const SKEW: Duration = Duration::from_secs(2);
/// The size is counted again after this long, since lost additions would add up.
const SIZE_TRUSTED: Duration = Duration::from_secs(24 * 3600);

pub struct Neighbours {
    holds: PathBuf,
    size: PathBuf,
    /// Locked while this process lives.
    own: Option<NamedTempFile>,
}

#[derive(Default)]
pub struct Survey {
    /// The neighbours' links may need what has been used since then.
    pub held_since: Option<SystemTime>,
    /// One was killed in the middle of a link, so it may have added more than it said.
    pub one_died: bool,
}

impl Neighbours {
    pub fn new(files: &Files) -> Self {
        Self { holds: files.beside_items("holds"), size: files.beside_items("size"), own: None }
    }

    pub fn announce(&mut self, hold: Option<SystemTime>) -> io::Result<()> {
        let earlier =
            self.own.take().filter(|own| own.as_file().metadata().is_ok_and(|file| file.nlink() > 0));
        let Some(since) = hold else { return Ok(()) };
        let own = match earlier {
            Some(own) => own,
            None => {
                fs::create_dir_all(&self.holds)?;
                NamedTempFile::with_prefix_in(host(), &self.holds)
                    .inspect(|own| drop(own.as_file().try_lock()))?
            }
        };
        self.own.insert(own).as_file().write_all_at(&seconds(since).to_le_bytes(), 0)
    }

    pub fn survey(&self) -> Survey {
        let mut survey = Survey::default();
        let is_own = |path: &Path| self.own.as_ref().is_some_and(|own| own.path() == path);
        for path in entries(&self.holds).map(|entry| entry.path()).filter(|path| !is_own(path)) {
            let Ok(file) = File::options().read(true).write(true).open(&path) else { continue };
            let (since, has_lapsed) = (numbers(&file), file.metadata().is_ok_and(|file| age(&file) > LAPSED));
            let is_of_this_host =
                path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&host()));
            // An empty one may be about to be locked.
            if has_lapsed || is_of_this_host && since.is_some() && file.try_lock().is_ok() {
                survey.one_died |= fs::remove_file(path).is_ok();
            } else if let Some(since) = since.and_then(|[since]| time(since)?.checked_sub(SKEW)) {
                survey.held_since = Some(survey.held_since.map_or(since, |other| since.min(other)));
            }
        }
        survey
    }

    /// Adds to the size that all share, and returns it.
    pub fn add_size(&self, added: u64) -> io::Result<Size> {
        let Ok(file) = File::options().read(true).write(true).open(&self.size) else {
            return Ok(Size::Unknown);
        };
        if matches!(file.try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(Size::Busy);
        }
        let is_recent =
            |counted| time(counted).is_some_and(|at| at.elapsed().unwrap_or_default() < SIZE_TRUSTED);
        match numbers(&file) {
            Some([size, counted, check]) if check == !(size ^ counted) && is_recent(counted) => {
                let size = size.saturating_add(added);
                if added > 0 {
                    write_size(&file, size, counted)?;
                }
                Ok(Size::Known(size))
            }
            _ => Ok(Size::Unknown),
        }
    }

    pub fn set_size(&self, size: u64) -> io::Result<()> {
        self.size.parent().map_or(Ok(()), fs::create_dir_all)?;
        write_size(&File::create(&self.size)?, size, seconds(SystemTime::now()))
    }
}

pub enum Size {
    Known(u64),
    /// Nothing was added, since another process is at it.
    Busy,
    Unknown,
}

/// How the names of this host's holds begin.
pub fn host() -> String {
    format!("{:.8}", Digest::of(rustix::system::uname().nodename().to_bytes()))
}

fn write_size(file: &File, size: u64, counted: u64) -> io::Result<()> {
    file.write_all_at([size, counted, !(size ^ counted)].map(u64::to_le_bytes).as_flattened(), 0)
}

fn numbers<const N: usize>(mut file: &File) -> Option<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    file.read_exact(bytes.as_flattened_mut()).ok().map(|()| bytes.map(u64::from_le_bytes))
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs()
}

fn time(seconds: u64) -> Option<SystemTime> {
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}
