//! The files: one for each item, at `KIND/ab/abcd...`, published by a rename. A file's time of
//! modification is the item's last use.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use kiln_digest::{Digest, KeyBuilder};
use tempfile::NamedTempFile;

/// The folder of this format.
const FORMAT: &str = "v2";
const CHECKSUM_SIZE: usize = size_of::<Digest>();
/// No write takes this long, so an older staged file is a killed process's.
const ABANDONED: Duration = Duration::from_secs(3600);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Item {
    Record(Digest),
    Blob(Digest),
    Hint(Digest),
}

/// Changes when a file is written or replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        Self { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

pub struct Listed {
    pub item: Item,
    pub size: u64,
    pub last_use: SystemTime,
}

pub struct Files {
    store: PathBuf,
}

impl Files {
    pub fn new(store: &Path) -> Self {
        Self { store: store.into() }
    }

    /// For what this format keeps besides items.
    pub fn beside_items(&self, name: &str) -> PathBuf {
        self.store.join(FORMAT).join(name)
    }

    pub fn stamp(&self, item: Item) -> Option<Stamp> {
        fs::metadata(self.path(item)).ok().map(Stamp::from)
    }

    pub fn last_use(&self, item: Item) -> Option<SystemTime> {
        fs::metadata(self.path(item)).and_then(|file| file.modified()).ok()
    }

    /// A damaged item is removed.
    pub fn read(&self, item: Item) -> Option<(Bytes, Stamp)> {
        let file = File::open(self.path(item)).ok()?;
        let (stamp, mut bytes) = (Stamp::from(file.metadata().ok()?), Vec::new());
        // A published file never grows. Asking for its size again, and for its end, would double the system calls.
        bytes.try_reserve_exact(stamp.size.try_into().ok()?).ok()?;
        file.take(stamp.size).read_to_end(&mut bytes).ok()?;
        if let Some(value) = checked(item, bytes.into()) {
            return Some((value, stamp));
        }
        tracing::warn!(?item, "dropped a damaged file");
        // Someone may have replaced it with a good one.
        if self.stamp(item) == Some(stamp) {
            self.remove(item).ok()?;
        }
        None
    }

    pub fn write(&self, item: Item, value: &[u8]) -> io::Result<Stamp> {
        Ok(self.stage(item, value)?.persist(self.path(item))?.metadata()?.into())
    }

    /// Says whether there was no such item yet. If there was, it stays.
    pub fn write_first(&self, item: Item, value: &[u8]) -> io::Result<bool> {
        match self.stage(item, value)?.persist_noclobber(self.path(item)) {
            Err(refusal) if refusal.error.kind() == io::ErrorKind::AlreadyExists => Ok(false),
            result => Ok(result.map(|_| true)?),
        }
    }

    /// Returns the file's stamps before and after.
    pub fn set_last_use(&self, item: Item, time: SystemTime) -> io::Result<[Stamp; 2]> {
        let file = File::open(self.path(item))?;
        let before = file.metadata()?.into();
        file.set_modified(time)?;
        Ok([before, file.metadata()?.into()])
    }

    pub fn remove(&self, item: Item) -> io::Result<()> {
        match fs::remove_file(self.path(item)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    pub fn list(&self) -> impl Iterator<Item = Listed> {
        [Item::Record, Item::Blob, Item::Hint].into_iter().flat_map(|kind| {
            let shards = entries(&self.store.join(PathBuf::from_iter(folder(kind(Digest::of(&[]))))));
            shards.flat_map(|shard| entries(&shard.path())).filter_map(move |file| {
                let (item, metadata) =
                    (kind(file.file_name().to_str()?.parse().ok()?), file.metadata().ok()?);
                let checksum = if matches!(item, Item::Blob(_)) { 0 } else { CHECKSUM_SIZE as u64 };
                let size = metadata.len().saturating_sub(checksum);
                Some(Listed { item, size, last_use: metadata.modified().ok()? })
            })
        })
    }

    pub fn remove_abandoned(&self) {
        for file in entries(&self.beside_items("staging")) {
            if file.metadata().is_ok_and(|file| age(&file) > ABANDONED) {
                fs::remove_file(file.path()).ok();
            }
        }
    }

    fn stage(&self, item: Item, value: &[u8]) -> io::Result<NamedTempFile> {
        let staging = self.beside_items("staging");
        for folder in [&staging, &self.shard(item)] {
            if !folder.is_dir() {
                fs::create_dir_all(folder)?;
            }
        }
        let mut file = NamedTempFile::new_in(staging)?;
        match item {
            Item::Blob(_) => file.write_all(value)?,
            Item::Record(key) | Item::Hint(key) => {
                file.write_all(&[checksum(key, value).as_bytes(), value].concat())?
            }
        }
        Ok(file)
    }

    fn shard(&self, item: Item) -> PathBuf {
        let mut path = self.path(item);
        path.pop();
        path
    }

    fn path(&self, item: Item) -> PathBuf {
        let ([format, kind], name) = (folder(item), name(item).to_string());
        // In one allocation: a link makes several of these for each of its units.
        let mut path = PathBuf::with_capacity(self.store.as_os_str().len() + 2 * name.len());
        path.push(&self.store);
        path.extend([format, kind, &name[..2], &name]);
        path
    }
}

/// Blobs have had one form in every release, so all of them share that folder.
fn folder(item: Item) -> [&'static str; 2] {
    match item {
        Item::Blob(_) => ["v1", "blobs"],
        Item::Record(_) => [FORMAT, "records"],
        Item::Hint(_) => [FORMAT, "hints"],
    }
}

pub fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

pub fn age(file: &Metadata) -> Duration {
    file.modified().ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}

fn name(item: Item) -> Digest {
    let (Item::Record(name) | Item::Blob(name) | Item::Hint(name)) = item;
    name
}

/// It covers the key, so that a file under another's name is damage too.
fn checksum(key: Digest, value: &[u8]) -> Digest {
    KeyBuilder::new("stored value").digest(key).digest(Digest::of(value)).finish()
}

fn checked(item: Item, mut stored: Bytes) -> Option<Bytes> {
    match item {
        Item::Blob(digest) => (Digest::of(&stored) == digest).then_some(stored),
        Item::Record(key) | Item::Hint(key) => {
            let value = stored.split_off(stored.len().min(CHECKSUM_SIZE));
            (stored == checksum(key, &value).as_bytes()[..]).then_some(value)
        }
    }
}
