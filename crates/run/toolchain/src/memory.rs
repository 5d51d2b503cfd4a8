//! Remembers answers that are slow to work out, for as long as the files behind them are unchanged.
//!
//! A file is unchanged while its device, inode, size and both times are. No program can set the
//! change time, so only one edit can slip past: a second one within the same tick of the file
//! system's clock. An answer that rests on a file as young as that is not remembered.

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{collections::BTreeMap, fs};

use kiln_digest::{Digest, KeyBuilder};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// Past this many answers the older half is forgotten.
const MOST_ANSWERS: usize = 2048;

/// Answers kept in kiln's folder. Losing or damaging them costs only time.
#[derive(Clone, Debug)]
pub struct Memory {
    folder: Option<PathBuf>,
}

/// The files that an answer rests on, present or absent, as they were before they were read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Watched(BTreeMap<OsString, Option<Stamp>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: (i64, i64),
    changed: (i64, i64),
}

impl Memory {
    pub fn new(kiln_dir: &Path) -> Self {
        Self { folder: Some(kiln_dir.join("memory")) }
    }

    /// Remembers nothing.
    pub fn none() -> Self {
        Self { folder: None }
    }

    /// The answer for `key`, worked out now unless it is known and its files are unchanged.
    pub fn recall_or<T: Serialize + DeserializeOwned, E>(
        &self,
        key: Digest,
        work_out: impl FnOnce(&mut Watched) -> Result<T, E>,
    ) -> Result<T, E> {
        if let Some(answer) = self.recall(key) {
            return Ok(answer);
        }
        let (started, mut watched) = (SystemTime::now(), Watched::default());
        let answer = work_out(&mut watched)?;
        self.remember(key, &answer, &watched, started);
        Ok(answer)
    }

    pub fn recall<T: DeserializeOwned>(&self, key: Digest) -> Option<T> {
        let bytes = fs::read(self.path(key)?).ok()?;
        let (checksum, record) = bytes.split_first_chunk::<32>()?;
        if checksum != Digest::of(record).as_bytes() {
            return None;
        }
        let (watched, answer): (Watched, T) = postcard::from_bytes(record).ok()?;
        watched.unchanged().then_some(answer)
    }

    /// `started` is a time before any of the watched files was read.
    pub fn remember(&self, key: Digest, answer: &impl Serialize, watched: &Watched, started: SystemTime) {
        if let (Some(folder), Some(path), Ok(record)) =
            (&self.folder, self.path(key), postcard::to_stdvec(&(watched, answer)))
            && watched.0.values().flatten().all(|stamp| stamp.settled_by(started))
        {
            let _ = write(folder, &path, &record).and_then(|()| forget_oldest(folder));
        }
    }

    /// Another version of kiln may mean something else by the same key, and another host has other files.
    fn path(&self, key: Digest) -> Option<PathBuf> {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let name = KeyBuilder::new("memory").text(env!("CARGO_PKG_VERSION")).text(&host).digest(key).finish();
        Some(self.folder.as_ref()?.join(name.to_string()))
    }
}

fn write(folder: &Path, path: &Path, record: &[u8]) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&[Digest::of(record).as_bytes(), record].concat())?;
    file.persist(path)?;
    Ok(())
}

fn forget_oldest(folder: &Path) -> io::Result<()> {
    let mut answers: Vec<_> = fs::read_dir(folder)?.flatten().collect();
    if answers.len() > MOST_ANSWERS {
        answers.sort_by_cached_key(|entry| entry.metadata().and_then(|metadata| metadata.modified()).ok());
        answers[..MOST_ANSWERS / 2].iter().try_for_each(|entry| fs::remove_file(entry.path()))?;
    }
    Ok(())
}

impl Watched {
    /// Call this before reading the file.
    pub fn add(&mut self, path: &Path) {
        self.0.entry(path.into()).or_insert_with(|| Stamp::of(path));
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// The same files, as they are now.
    pub(crate) fn afresh(&self) -> Self {
        Self(self.0.keys().map(|path| (path.clone(), Stamp::of(Path::new(path)))).collect())
    }

    /// Whether `file` is, unchanged, the one that was at the `watched` path.
    pub(crate) fn was_at(&self, watched: &Path, file: &Path) -> bool {
        self.0.get(watched.as_os_str()).is_some_and(|stamp| stamp.is_some() && *stamp == Stamp::of(file))
    }

    pub fn unchanged(&self) -> bool {
        self.0.iter().all(|(path, stamp)| Stamp::of(Path::new(path)) == *stamp)
    }
}

impl Stamp {
    fn of(path: &Path) -> Option<Self> {
        let metadata = fs::metadata(path).ok()?;
        Some(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
            size: metadata.size(),
            modified: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        })
    }

    /// Whether any change after `moment` would give another stamp.
    fn settled_by(&self, moment: SystemTime) -> bool {
        let (seconds, nanoseconds) = self.changed;
        let tick = if nanoseconds == 0 { Duration::from_secs(2) } else { Duration::from_millis(20) };
        let changed = Duration::new(seconds.try_into().unwrap_or(0), nanoseconds.try_into().unwrap_or(0));
        moment.duration_since(UNIX_EPOCH).is_ok_and(|moment| changed + tick < moment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_answer_lasts_until_its_file_changes() {
        let folder = tempfile::tempdir().unwrap();
        let (memory, key, file) =
            (Memory::new(folder.path()), Digest::of(b"key"), folder.path().join("file"));
        let before = SystemTime::now();
        fs::write(&file, "one").unwrap();
        let mut watched = Watched::default();
        watched.add(&file);

        memory.remember(key, &1, &watched, before);
        assert_eq!(memory.recall::<i32>(key), None, "the file was too young to trust");
        memory.remember(key, &1, &watched, before + Duration::from_secs(3600));
        assert_eq!(memory.recall(key), Some(1));
        fs::write(&file, "three").unwrap();
        assert_eq!(memory.recall::<i32>(key), None);
    }

    #[test]
    fn a_damaged_answer_is_forgotten() {
        let folder = tempfile::tempdir().unwrap();
        let (memory, key) = (Memory::new(folder.path()), Digest::of(b"key"));
        memory.remember(key, &1_u8, &Watched::default(), SystemTime::now());
        let path = memory.path(key).unwrap();
        let mut bytes = fs::read(&path).unwrap();
        *bytes.last_mut().unwrap() = 2;
        fs::write(path, bytes).unwrap();
        assert_eq!(memory.recall::<u8>(key), None);
    }
}
