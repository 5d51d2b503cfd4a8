//! The cache on disk: blobs as files named by their digest, and a sled index for the rest.
//!
//! # Invariants
//!
//! - Nothing here is trusted to be intact. A blob is checked against its digest before it is used, a
//!   record counts only while all its blobs do, and an index that can't be read is started afresh.
//!   Damage therefore costs time and never a wrong result, and no write needs to be synced.
//! - The first usable record under a key wins.
//! - Nothing that has been used during a [`Hold`] is evicted before it ends.

mod blobs;
mod contents;
mod eviction;
mod index;
mod uses;

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use async_trait::async_trait;
use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::{Cache, CacheError, Record};

use crate::contents::{Contents, decode};
pub use crate::eviction::Tally;
use crate::index::Item;

/// Each format has its own folder, so that two versions of kiln never read each other's.
const FORMAT_FOLDER: &str = "v1";

/// One process at a time may have it open.
#[derive(Clone)]
pub struct Store(Arc<Contents>);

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
        Ok(Self(Arc::new(Contents::open(&folder.join(FORMAT_FOLDER), limit)?)))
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
        let read =
            move |contents: &Contents| doubtful.into_iter().filter(|&d| contents.read(d).is_none()).collect();
        self.blocking(read).await.unwrap_or(digests)
    }

    /// Keeps the store within its limit, and makes what it has learnt survive a kill.
    pub async fn maintain(&self) -> Result<(), CacheError> {
        self.blocking(Contents::maintain).await?.map_err(failed)
    }

    /// Evicts what was used longest ago until no more than `size` bytes are left.
    pub async fn trim(&self, size: u64) -> Result<Tally, CacheError> {
        self.blocking(move |contents| contents.trim(size)).await?.map_err(failed)
    }

    /// Reads everything, and drops what is damaged.
    pub async fn verify(&self) -> Result<Tally, CacheError> {
        self.blocking(Contents::verify).await?.map_err(failed)
    }

    /// Saves the next process from counting the files.
    pub async fn close(&self) -> Result<(), CacheError> {
        self.blocking(|contents| contents.maintain().and_then(|()| contents.save_size()))
            .await?
            .map_err(failed)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Contents) -> T + Send + 'static,
    ) -> Result<T, CacheError> {
        let contents = self.0.clone();
        tokio::task::spawn_blocking(move || work(&contents)).await.map_err(failed)
    }

    async fn usable(&self, key: Digest, stored: &[u8]) -> Option<Record> {
        let record = decode(stored)?;
        self.0.uses().touch(Item::Record(key));
        self.missing(record.blobs.clone()).await.is_empty().then_some(record)
    }
}

#[async_trait]
impl Cache for Store {
    async fn blob(&self, digest: Digest) -> Result<Bytes, CacheError> {
        self.blocking(move |contents| contents.read(digest)).await?.ok_or(CacheError::Missing(digest))
    }

    async fn put_blob(&self, bytes: Bytes) -> Result<Digest, CacheError> {
        self.blocking(move |contents| contents.write(&bytes)).await?.map_err(failed)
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

fn failed(error: impl ToString) -> CacheError {
    CacheError::Failed(error.to_string())
}

#[cfg(test)]
mod tests;
