//! The open store, and its blocking reads and writes.

use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::Record;

use crate::files::{Files, Item};
use crate::neighbours::Neighbours;
use crate::released::ReleasedIndex;
use crate::uses::Uses;

pub struct Contents {
    pub files: Files,
    pub released: Mutex<Option<ReleasedIndex>>,
    pub neighbours: Mutex<Neighbours>,
    uses: Mutex<Uses>,
    /// Of blobs and records, as the neighbours last knew it. Each eviction pass counts it afresh.
    pub shared_size: AtomicU64,
    /// What this process has written since.
    pub added: AtomicU64,
    pub has_failed: AtomicBool,
    /// Locked during a pass. It has the hold that kept the last one from reaching the limit: until
    /// that ends, another is futile.
    pub eviction: Mutex<Option<SystemTime>>,
}

impl Contents {
    pub fn open(store: &Path) -> Self {
        let files = Files::new(store);
        Self {
            released: ReleasedIndex::open(store).into(),
            neighbours: Neighbours::new(&files).into(),
            files,
            uses: Mutex::default(),
            shared_size: 0.into(),
            added: 0.into(),
            has_failed: false.into(),
            eviction: Mutex::default(),
        }
    }

    pub fn size(&self) -> u64 {
        self.shared_size.load(Relaxed).saturating_add(self.added.load(Relaxed))
    }

    pub fn uses(&self) -> MutexGuard<'_, Uses> {
        lock(&self.uses)
    }

    /// It is read only if this process has not checked it, or its file has changed since.
    pub fn has_blob(&self, digest: Digest) -> bool {
        let checked = self.uses().touch(Item::Blob(digest));
        checked.is_some() && checked == self.files.stamp(Item::Blob(digest)) || self.blob(digest).is_some()
    }

    pub fn blob(&self, digest: Digest) -> Option<Bytes> {
        self.uses().touch(Item::Blob(digest));
        let (bytes, stamp) = self.files.read(Item::Blob(digest))?;
        self.uses().checked(Item::Blob(digest), stamp);
        Some(bytes)
    }

    pub fn put_blob(&self, digest: Digest, bytes: &[u8]) -> io::Result<()> {
        if !self.has_blob(digest) {
            let stamp = self
                .files
                .write(Item::Blob(digest), bytes)
                .inspect_err(|_| self.has_failed.store(true, Relaxed))?;
            self.uses().checked(Item::Blob(digest), stamp);
            self.added.fetch_add(bytes.len() as u64, Relaxed);
        }
        Ok(())
    }

    pub fn record(&self, key: Digest) -> Option<Record> {
        decode(&self.value(Item::Record(key))?)
            .filter(|record| record.blobs.iter().all(|&blob| self.has_blob(blob)))
    }

    pub fn put_record(&self, key: Digest, record: Record) -> io::Result<Record> {
        let item = Item::Record(key);
        let encoded = postcard::to_stdvec(&(&record.blobs, &record.data)).map_err(io::Error::other)?;
        self.uses().touch(item);
        match self.files.write_first(item, &encoded) {
            Ok(true) => _ = self.added.fetch_add(encoded.len() as u64, Relaxed),
            Ok(false) => match self.record(key) {
                Some(winner) => return Ok(winner),
                None => _ = self.files.write(item, &encoded),
            },
            // That costs a later link time, and need not cost this one its result.
            Err(_) => self.has_failed.store(true, Relaxed),
        }
        Ok(record)
    }

    /// Of a record or a hint.
    pub fn value(&self, item: Item) -> Option<Bytes> {
        let released = lock(&self.released).clone();
        let value = self.files.read(item).map(|(value, _)| value).or_else(|| released?.get(item))?;
        self.uses().touch(item);
        Some(value)
    }
}

pub fn decode(stored: &[u8]) -> Option<Record> {
    postcard::from_bytes(stored).ok().map(|(blobs, data)| Record { blobs, data })
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
