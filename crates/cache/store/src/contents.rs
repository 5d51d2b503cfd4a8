//! The open store, and its blocking reads and writes.

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::{fs, io};

use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::Record;

use crate::blobs::Blobs;
use crate::index::{Index, Item};
use crate::uses::Uses;

pub struct Contents {
    pub blobs: Blobs,
    pub index: Index,
    uses: Mutex<Uses>,
    pub limit: u64,
    /// Of blobs and records. Each eviction pass counts it afresh.
    pub size: AtomicU64,
    pub eviction: Mutex<EvictionState>,
}

pub struct EvictionState {
    pub size_is_known: bool,
    /// The hold that kept the last pass from reaching the limit. Until it ends, another is futile.
    pub blocked_by: Option<u64>,
}

impl Contents {
    pub fn open(folder: &Path, limit: u64) -> io::Result<Self> {
        fs::create_dir_all(folder)?;
        let (blobs, index) = (Blobs::open(folder)?, Index::open(folder)?);
        let size = index.take_size();
        Ok(Self {
            blobs,
            index,
            uses: Mutex::default(),
            limit,
            size: size.unwrap_or(0).into(),
            eviction: Mutex::new(EvictionState { size_is_known: size.is_some(), blocked_by: None }),
        })
    }

    pub fn uses(&self) -> MutexGuard<'_, Uses> {
        lock(&self.uses)
    }

    /// Whether this process has checked the blob, and its file has not changed since.
    pub fn seen_intact(&self, digest: Digest) -> bool {
        let checked = self.uses().touch(Item::Blob(digest));
        checked.is_some() && checked == self.blobs.stamp(digest)
    }

    pub fn read(&self, digest: Digest) -> Option<Bytes> {
        self.uses().touch(Item::Blob(digest));
        let (bytes, stamp) = self.blobs.read(digest)?;
        self.uses().checked(digest, stamp);
        Some(bytes)
    }

    pub fn write(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.seen_intact(digest) && self.read(digest).is_none() {
            let stamp = self.blobs.write(digest, bytes)?;
            self.uses().checked(digest, stamp);
            self.size.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        }
        Ok(digest)
    }
}

pub fn decode(stored: &[u8]) -> Option<Record> {
    postcard::from_bytes(stored).ok().map(|(blobs, data)| Record { blobs, data })
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
