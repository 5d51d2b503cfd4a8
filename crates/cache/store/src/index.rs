//! The sled database: records, hints, and when each item was last used.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{PoisonError, RwLock};
use std::time::Duration;
use std::{fs, io, panic, thread};

use kiln_digest::Digest;
use sled::{Db, IVec};

const SIZE_KEY: &[u8] = b"size";
const LAST_USE: u8 = b'u';

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Item {
    Record(Digest),
    Blob(Digest),
    Hint(Digest),
}

impl Item {
    fn key(self) -> Vec<u8> {
        let (kind, digest) = match self {
            Self::Record(digest) => (b'r', digest),
            Self::Blob(digest) => (b'b', digest),
            Self::Hint(digest) => (b'h', digest),
        };
        [&[kind][..], digest.as_bytes()].concat()
    }

    fn from_key(key: &[u8]) -> Option<Self> {
        let (kind, digest) = key.split_first()?;
        let digest = digest.try_into().ok()?;
        [Self::Record(digest), Self::Blob(digest), Self::Hint(digest)]
            .into_iter()
            .find(|i| i.key()[0] == *kind)
    }

    fn last_use_key(self) -> Vec<u8> {
        [vec![LAST_USE], self.key()].concat()
    }
}

pub struct Index {
    store: PathBuf,
    db: RwLock<Option<Db>>,
    /// After one failed write, as on a full disk, sled refuses all others until it is reopened.
    failed: AtomicBool,
}

impl Index {
    pub fn open(store: &Path) -> io::Result<Self> {
        Ok(Self { store: store.into(), db: RwLock::new(Some(open_or_reset(store)?)), failed: false.into() })
    }

    pub fn get(&self, item: Item) -> Option<IVec> {
        self.with(|db| db.get(item.key())).ok()?
    }

    /// For hints, whose loss does no harm.
    pub fn put(&self, item: Item, value: &[u8]) {
        self.with(|db| db.insert(item.key(), value)).ok();
    }

    /// Stores `new` if the item's value is `old`, and else gives what it is.
    pub fn swap(&self, item: Item, old: Option<IVec>, new: &[u8]) -> io::Result<Result<(), Option<IVec>>> {
        Ok(self.with(|db| db.compare_and_swap(item.key(), old, Some(new)))?.map_err(|error| error.current))
    }

    pub fn remove(&self, item: Item) -> io::Result<()> {
        self.with(|db| db.remove(item.key()).and(db.remove(item.last_use_key()))).map(drop)
    }

    /// Every record and hint, with its size.
    pub fn list(&self) -> io::Result<Vec<(Item, u64)>> {
        let sized = |(key, value): (IVec, IVec)| Some((Item::from_key(&key)?, value.len() as u64));
        self.with(|db| db.range(..[LAST_USE]).filter_map(|entry| entry.map(sized).transpose()).collect())
    }

    pub fn last_uses(&self) -> io::Result<Vec<(Item, u64)>> {
        let parse = |(key, time): (IVec, IVec)| Some((Item::from_key(&key[1..])?, number(&time)?));
        self.with(|db| db.scan_prefix([LAST_USE]).filter_map(|entry| entry.map(parse).transpose()).collect())
    }

    pub fn save_uses(&self, uses: Vec<(Item, u64)>) -> io::Result<()> {
        self.with(|db| {
            for (item, time) in uses {
                db.insert(item.last_use_key(), &time.to_le_bytes())?;
            }
            Ok(())
        })
    }

    /// The store's size, if it was closed in good order.
    pub fn take_size(&self) -> Option<u64> {
        number(&self.with(|db| db.remove(SIZE_KEY)).ok()??)
    }

    pub fn save_size(&self, size: u64) -> io::Result<()> {
        self.with(|db| db.insert(SIZE_KEY, &size.to_le_bytes())).and_then(|_| self.flush())
    }

    pub fn flush(&self) -> io::Result<()> {
        self.with(|db| db.flush()).map(drop)
    }

    pub fn reopen_if_failed(&self) -> io::Result<()> {
        if self.failed.load(Ordering::Relaxed) {
            tracing::warn!("the index failed; opening it again");
            let mut db = self.db.write().unwrap_or_else(PoisonError::into_inner);
            *db = None;
            *db = Some(open_or_reset(&self.store)?);
            self.failed.store(false, Ordering::Relaxed);
        }
        Ok(())
    }

    fn with<T>(&self, operation: impl FnOnce(&Db) -> sled::Result<T>) -> io::Result<T> {
        let db = self.db.read().unwrap_or_else(PoisonError::into_inner);
        let db = db.as_ref().ok_or_else(|| io::Error::other("its index is closed"))?;
        guarded(|| operation(db)).inspect_err(|_| self.failed.store(true, Ordering::Relaxed))
    }
}

fn number(bytes: &[u8]) -> Option<u64> {
    bytes.try_into().ok().map(u64::from_le_bytes)
}

/// sled answers some damage with a panic.
fn guarded<T>(operation: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    let result = panic::catch_unwind(panic::AssertUnwindSafe(operation));
    Ok(result.map_err(|_| io::Error::other("its index is damaged"))??)
}

fn open_or_reset(store: &Path) -> io::Result<Db> {
    // Other damage ends the process. This mark then tells the next one.
    let (folder, mark) = (store.join("index"), store.join("opening-index"));
    let earlier_attempt_died = mark.exists();
    fs::write(&mark, "")?;
    let opened =
        if earlier_attempt_died { Err(io::Error::other("it ended a daemon")) } else { open(&folder) };
    let opened = opened.or_else(|error| {
        if matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded) {
            return Err(error);
        }
        tracing::warn!(%error, "the index can't be read; starting an empty one");
        fs::remove_dir_all(&folder).ok();
        open(&folder)
    });
    fs::remove_file(mark).and(opened)
}

fn open(folder: &Path) -> io::Result<Db> {
    let open = || guarded(|| sled::Config::new().path(folder).cache_capacity(16 << 20).open());
    // The threads of a database that was just dropped keep its lock for a moment.
    for _ in 0..100 {
        match open() {
            Err(error) if error.to_string().contains("could not acquire lock") => {
                thread::sleep(Duration::from_millis(20));
            }
            result => return result,
        }
    }
    open()
}
