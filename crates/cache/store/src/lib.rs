//! The cache on disk: blobs as files named by their digest, and a sled index for the rest.
//!
//! Nothing here is trusted to be intact. A blob is checked against its digest before it is used, a
//! record counts only while all its blobs do, and an index that can't be read is started afresh.
//! Damage therefore costs time and never a wrong result, and no write needs to be synced.

mod blobs;
mod eviction;
mod index;
mod uses;

use std::fs;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::{Cache, CacheError, Record};

use crate::blobs::Blobs;
pub use crate::eviction::Tally;
use crate::index::{Index, Item};
use crate::uses::Uses;

/// Each format has its own folder, so that two versions of kiln never read each other's.
const FORMAT_FOLDER: &str = "v1";

/// One process at a time may have it open.
#[derive(Clone)]
pub struct Store(Arc<Inner>);

struct Inner {
    blobs: Blobs,
    index: Index,
    uses: Mutex<Uses>,
    limit: u64,
    /// Of blobs and records. Each eviction pass counts it afresh.
    size: AtomicU64,
    eviction: Mutex<eviction::State>,
}

/// While it lives, nothing that has been used since it was taken is evicted.
pub struct Hold {
    store: Store,
    since: u64,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.store.0.uses().release(self.since);
    }
}

impl Store {
    pub fn open(folder: &Path, limit: u64) -> io::Result<Self> {
        let folder = folder.join(FORMAT_FOLDER);
        fs::create_dir_all(&folder)?;
        let (blobs, index) = (Blobs::open(&folder)?, Index::open(&folder)?);
        let size = index.take_size();
        Ok(Self(Arc::new(Inner {
            blobs,
            index,
            uses: Mutex::default(),
            limit,
            size: size.unwrap_or(0).into(),
            eviction: Mutex::new(eviction::State::new(size.is_some())),
        })))
    }

    pub fn size(&self) -> u64 {
        self.0.size.load(Ordering::Relaxed)
    }

    pub fn limit(&self) -> u64 {
        self.0.limit
    }

    pub fn hold(&self) -> Hold {
        Hold { store: self.clone(), since: self.0.uses().hold() }
    }

    /// Those of the blobs that are absent or damaged.
    pub async fn missing(&self, mut digests: Vec<Digest>) -> Vec<Digest> {
        digests.retain(|&digest| !self.0.seen_intact(digest));
        if digests.is_empty() {
            return digests;
        }
        let doubtful = digests.clone();
        let read = move |inner: &Inner| doubtful.into_iter().filter(|&d| inner.read(d).is_none()).collect();
        self.blocking(read).await.unwrap_or(digests)
    }

    /// Keeps the store within its limit, and makes what it has learnt survive a kill.
    pub async fn maintain(&self) -> Result<(), CacheError> {
        self.blocking(Inner::maintain).await?.map_err(failed)
    }

    /// Evicts what was used longest ago until no more than `size` bytes are left.
    pub async fn trim(&self, size: u64) -> Result<Tally, CacheError> {
        self.blocking(move |inner| inner.trim(size)).await?.map_err(failed)
    }

    /// Reads everything, and drops what is damaged.
    pub async fn verify(&self) -> Result<Tally, CacheError> {
        self.blocking(Inner::verify).await?.map_err(failed)
    }

    /// Saves the next process from counting the files.
    pub async fn close(&self) -> Result<(), CacheError> {
        self.blocking(|inner| inner.maintain().and_then(|()| inner.save_size())).await?.map_err(failed)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Inner) -> T + Send + 'static,
    ) -> Result<T, CacheError> {
        let inner = self.0.clone();
        tokio::task::spawn_blocking(move || work(&inner)).await.map_err(failed)
    }

    async fn usable(&self, key: Digest, stored: &[u8]) -> Option<Record> {
        let record = decode(stored)?;
        self.0.uses().touch(Item::Record(key));
        self.missing(record.blobs.clone()).await.is_empty().then_some(record)
    }
}

impl Inner {
    fn uses(&self) -> MutexGuard<'_, Uses> {
        lock(&self.uses)
    }

    /// Whether this process has checked the blob, and its file has not changed since.
    fn seen_intact(&self, digest: Digest) -> bool {
        let checked = self.uses().touch(Item::Blob(digest));
        checked.is_some() && checked == self.blobs.stamp(digest)
    }

    fn read(&self, digest: Digest) -> Option<Bytes> {
        self.uses().touch(Item::Blob(digest));
        let (bytes, stamp) = self.blobs.read(digest)?;
        self.uses().checked(digest, stamp);
        Some(bytes)
    }

    fn write(&self, bytes: &[u8]) -> io::Result<Digest> {
        let digest = Digest::of(bytes);
        if !self.seen_intact(digest) && self.read(digest).is_none() {
            let stamp = self.blobs.write(digest, bytes)?;
            self.uses().checked(digest, stamp);
            self.size.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        }
        Ok(digest)
    }
}

#[async_trait]
impl Cache for Store {
    async fn blob(&self, digest: Digest) -> Result<Bytes, CacheError> {
        self.blocking(move |inner| inner.read(digest)).await?.ok_or(CacheError::Missing(digest))
    }

    async fn put_blob(&self, bytes: Bytes) -> Result<Digest, CacheError> {
        self.blocking(move |inner| inner.write(&bytes)).await?.map_err(failed)
    }

    async fn record(&self, key: Digest) -> Option<Record> {
        self.usable(key, &self.0.index.get(Item::Record(key))?).await
    }

    async fn put_record(&self, key: Digest, record: Record) -> Result<Record, CacheError> {
        let encoded = postcard::to_stdvec(&(&record.blobs, &record.data)).map_err(failed)?;
        self.0.uses().touch(Item::Record(key));
        let mut unusable = None;
        // An index that fails costs a later link time, and need not cost this one its result.
        while let Ok(Err(earlier)) = self.0.index.swap(Item::Record(key), unusable, &encoded) {
            if let Some(earlier) = &earlier
                && let Some(winner) = self.usable(key, earlier).await
            {
                return Ok(winner);
            }
            unusable = earlier;
        }
        self.0.size.fetch_add(encoded.len() as u64, Ordering::Relaxed);
        Ok(record)
    }

    async fn hint(&self, key: Digest) -> Option<Bytes> {
        self.0.index.get(Item::Hint(key)).map(Bytes::from_owner)
    }

    async fn put_hint(&self, key: Digest, hint: Bytes) {
        self.0.uses().touch(Item::Hint(key));
        self.0.index.put(Item::Hint(key), &hint);
    }
}

fn decode(stored: &[u8]) -> Option<Record> {
    postcard::from_bytes(stored).ok().map(|(blobs, data)| Record { blobs, data })
}

fn failed(error: impl ToString) -> CacheError {
    CacheError::Failed(error.to_string())
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests;
