//! The cache on disk: a file for each blob, record and hint. Any number of processes, on any number
//! of hosts, may have it open at once.
//!
//! # Invariants
//!
//! - Nothing here is trusted to be intact. Every file is checked before it is used, and a record counts
//!   only while all its blobs do. Damage therefore costs time and never a wrong result, and no write
//!   needs to be synced.
//! - It needs only an atomic rename and link of its file system, and waits for no lock.
//! - The first usable record under a key wins.
//! - Nothing that has been used during a [`Hold`] is evicted by this process before it ends, nor by
//!   another once it has been [published](Store::publish).

mod contents;
mod eviction;
mod files;
mod neighbours;
mod released;
mod uses;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::{Cache, CacheError, Record};

use crate::contents::Contents;
pub use crate::eviction::Tally;
use crate::files::Item;
use crate::released::ReleasedIndex;

/// How long a caller waits for the files to be counted, before it gets the last known size.
const COUNTING: Duration = Duration::from_secs(2);

#[derive(Clone)]
pub struct Store(Arc<Contents>);

/// While it lives, nothing that has been used since it was taken is evicted.
pub struct Hold {
    store: Store,
    since: SystemTime,
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.store.0.uses().release(self.since);
    }
}

impl Store {
    /// Folders are made as they are needed, and again if someone deletes them.
    pub fn open(folder: &Path) -> Self {
        Self(Arc::new(Contents::open(folder)))
    }

    /// Whether release 0.1 has left records there. They can be migrated once its daemon has gone.
    pub fn needs_migration(folder: &Path) -> bool {
        ReleasedIndex::exists(folder)
    }

    /// With what other processes have added. The files are counted if nobody has lately.
    pub async fn size(&self) -> u64 {
        let size = |contents: &Contents| {
            if !contents.share_size().unwrap_or(true) {
                contents.maintain(u64::MAX).ok();
            }
            contents.size()
        };
        let counted = tokio::time::timeout(COUNTING, self.blocking(size)).await;
        counted.ok().and_then(Result::ok).unwrap_or_else(|| self.0.size())
    }

    /// Whether a write has failed since this was last asked, as on a full disk.
    pub fn take_failure(&self) -> bool {
        self.0.has_failed.swap(false, Ordering::Relaxed)
    }

    pub fn hold(&self) -> Hold {
        Hold { store: self.clone(), since: self.0.uses().hold() }
    }

    /// Those of the blobs that are absent or damaged.
    pub async fn missing(&self, digests: Vec<Digest>) -> Vec<Digest> {
        let all = digests.clone();
        let missing =
            move |contents: &Contents| all.into_iter().filter(|&blob| !contents.has_blob(blob)).collect();
        self.blocking(missing).await.unwrap_or(digests)
    }

    /// For bytes that were checked against `digest` as they arrived, which spares hashing them again.
    pub async fn put_checked_blob(&self, digest: Digest, bytes: Bytes) -> Result<(), CacheError> {
        self.blocking(move |contents| contents.put_blob(digest, &bytes)).await?.map_err(failed)
    }

    /// Tells other processes of this one's holds, uses and writes.
    pub async fn publish(&self) {
        let publish = |contents: &Contents| {
            contents.publish();
            contents.share_size().ok();
        };
        self.blocking(publish).await.ok();
    }

    /// Publishes, and keeps the store within `limit`.
    pub async fn maintain(&self, limit: u64) -> Result<(), CacheError> {
        self.blocking(move |contents| contents.maintain(limit)).await?.map_err(failed)
    }

    /// Evicts what was used longest ago until no more than `size` bytes are left.
    pub async fn trim(&self, size: u64) -> Result<Tally, CacheError> {
        self.blocking(move |contents| contents.trim(size)).await?.map_err(failed)
    }

    /// Reads everything, and drops what is damaged.
    pub async fn verify(&self) -> Result<Tally, CacheError> {
        self.blocking(Contents::verify).await?.map_err(failed)
    }

    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Contents) -> T + Send + 'static,
    ) -> Result<T, CacheError> {
        let contents = self.0.clone();
        tokio::task::spawn_blocking(move || work(&contents)).await.map_err(failed)
    }
}

#[async_trait]
impl Cache for Store {
    async fn blob(&self, digest: Digest) -> Result<Bytes, CacheError> {
        self.blocking(move |contents| contents.blob(digest)).await?.ok_or(CacheError::Missing(digest))
    }

    async fn put_blob(&self, bytes: Bytes) -> Result<Digest, CacheError> {
        let put = move |contents: &Contents| {
            let digest = Digest::of(&bytes);
            contents.put_blob(digest, &bytes).map(|()| digest)
        };
        self.blocking(put).await?.map_err(failed)
    }

    async fn record(&self, key: Digest) -> Option<Record> {
        self.blocking(move |contents| contents.record(key)).await.ok()?
    }

    async fn put_record(&self, key: Digest, record: Record) -> Result<Record, CacheError> {
        self.blocking(move |contents| contents.put_record(key, record)).await?.map_err(failed)
    }

    async fn hint(&self, key: Digest) -> Option<Bytes> {
        self.blocking(move |contents| contents.value(Item::Hint(key))).await.ok()?
    }

    async fn put_hint(&self, key: Digest, hint: Bytes) {
        // Its loss does no harm.
        self.blocking(move |contents| contents.files.write(Item::Hint(key), &hint)).await.ok();
    }
}

fn failed(error: impl ToString) -> CacheError {
    CacheError::Failed(error.to_string())
}

#[cfg(test)]
mod tests;
