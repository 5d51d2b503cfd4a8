//! Release 0.1 kept records, hints and last uses in a sled database. They are read from there until
//! they have all been written as files, and the database is then removed.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};
use std::{io, panic};

use bytes::Bytes;
use sled::Db;

use crate::files::{Files, Item};

const FOLDER: &str = "v1/index";
const DATABASE: &str = "db";
const DISCARDED: &str = "discarded-index";
const LAST_USE: u8 = b'u';

#[derive(Clone)]
pub struct ReleasedIndex {
    folder: PathBuf,
    db: Db,
}

impl ReleasedIndex {
    pub fn exists(store: &Path) -> bool {
        store.join(FOLDER).join(DATABASE).exists()
    }

    /// Only a damaged one is removed. One that is in use, or can't be opened just now, is left for later.
    pub fn open(store: &Path) -> Option<Self> {
        let folder = store.join(FOLDER);
        if !Self::exists(store) {
            fs::remove_dir_all(folder.with_file_name(DISCARDED)).ok();
            return None;
        }
        match open_marked(&folder) {
            Ok(db) => return Some(Self { folder, db }),
            Err(error) if is_damage(&error) => discard(&folder, Some(error)),
            Err(error) => tracing::warn!(%error, "the earlier release's index can't be opened now"),
        }
        None
    }

    pub fn get(&self, item: Item) -> Option<Bytes> {
        guarded(|| self.db.get(key(item))).ok()?.map(Bytes::from_owner)
    }

    /// It may be cut short and done again.
    pub fn migrate(&self, files: &Files) -> io::Result<()> {
        match guarded(|| self.copy_to(files)) {
            Err(error) if !is_damage(&error) => Err(error.into()),
            copied => {
                discard(&self.folder, copied.err());
                Ok(())
            }
        }
    }

    fn copy_to(&self, files: &Files) -> sled::Result<()> {
        // The last uses sort after the values.
        for entry in self.db.iter() {
            let (key, value) = entry?;
            if let Some(item) = item(&key) {
                files.write_first(item, &value)?;
            } else if let (Some(item), Ok(micros)) =
                (key.strip_prefix(&[LAST_USE]).and_then(item), <[u8; 8]>::try_from(&*value))
            {
                files.set_last_use(item, UNIX_EPOCH + Duration::from_micros(u64::from_le_bytes(micros))).ok();
            }
        }
        Ok(())
    }
}

fn key(item: Item) -> Vec<u8> {
    let (kind, digest) = match item {
        Item::Record(digest) => (b'r', digest),
        Item::Blob(digest) => (b'b', digest),
        Item::Hint(digest) => (b'h', digest),
    };
    [&[kind][..], digest.as_bytes()].concat()
}

fn item(stored_key: &[u8]) -> Option<Item> {
    let digest = stored_key.get(1..)?.try_into().ok()?;
    [Item::Record(digest), Item::Blob(digest), Item::Hint(digest)]
        .into_iter()
        .find(|&item| key(item) == stored_key)
}

/// Some damage ends the process. A mark then tells the next one.
fn open_marked(folder: &Path) -> sled::Result<Db> {
    let path = folder.join("opening");
    let mark = File::options().append(true).create(true).open(&path)?;
    if let Err(busy @ TryLockError::WouldBlock) = mark.try_lock() {
        return Err(io::Error::from(busy).into());
    }
    if mark.metadata()?.len() > 0 {
        return Err(sled::Error::ReportableBug("it ended a daemon".into()));
    }
    mark.set_len(1)?;
    let opened = guarded(|| sled::Config::new().path(folder).cache_capacity(16 << 20).open());
    mark.set_len(0)?;
    opened
}

/// sled answers some damage with a panic.
fn guarded<T>(operation: impl FnOnce() -> sled::Result<T>) -> sled::Result<T> {
    panic::catch_unwind(panic::AssertUnwindSafe(operation))
        .unwrap_or_else(|_| Err(sled::Error::ReportableBug("it is damaged".into())))
}

fn is_damage(error: &sled::Error) -> bool {
    match error {
        sled::Error::Io(error) => {
            matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData)
        }
        _ => true,
    }
}

/// NFS keeps a folder whose files are open, so it loses its name first. The next process removes what stays.
fn discard(folder: &Path, damage: Option<sled::Error>) {
    if let Some(error) = damage {
        tracing::warn!(%error, "the earlier release's index can't be read, so its results are made again");
    }
    let aside = folder.with_file_name(DISCARDED);
    fs::remove_dir_all(&aside).ok();
    fs::rename(folder, &aside).or_else(|_| fs::remove_file(folder.join(DATABASE))).ok();
    fs::remove_dir_all(aside).ok();
}
