//! The local cache with a remote store behind it.

use std::collections::HashSet;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use kiln_digest::Digest;
use kiln_job::{Cache, CacheError, Record, parts_key};
use tokio::sync::{Semaphore, watch};

use crate::RemoteStore;
use crate::entry::Entry;
use crate::keys::parts_of;
use crate::store::{LOOKUPS_AT_ONCE, Purpose};

const UPLOADS_AT_ONCE: usize = 8;

/// Forgetting that a key is shared costs one request.
const MOST_SHARED_KEYS: usize = 1 << 18;

pub struct RemoteCache {
    tiers: Arc<Tiers>,
    read_only: bool,
}

struct Tiers {
    local: Arc<dyn Cache>,
    remote: RemoteStore,
    /// Keys that the remote store has, or that are on their way to it.
    shared: Mutex<HashSet<Digest>>,
    upload_slots: Semaphore,
    uploads_pending: watch::Sender<usize>,
}

#[derive(Clone, Copy, PartialEq)]
enum Upload {
    Always,
    /// The result was made earlier, perhaps with no remote store or while it was down.
    IfAbsent,
}

impl RemoteCache {
    pub fn new(local: Arc<dyn Cache>, remote: RemoteStore) -> Self {
        let read_only = remote.is_read_only();
        let tiers = Arc::new(Tiers {
            local,
            remote,
            shared: Mutex::default(),
            upload_slots: Semaphore::new(UPLOADS_AT_ONCE),
            uploads_pending: watch::Sender::new(0),
        });
        Self { tiers, read_only }
    }

    /// A view that reads the same store, with the same counters and patience, and never writes to it.
    pub fn read_only(&self) -> Self {
        Self { tiers: self.tiers.clone(), read_only: true }
    }

    /// Tries what links will do with this view of the store.
    pub async fn check(&self) -> std::io::Result<()> {
        self.tiers.remote.check_as(self.read_only).await
    }

    fn upload_later(&self, key: Digest, record: &Record, when: Upload) {
        if !self.read_only {
            self.tiers.upload_later(key, record, when);
        }
    }

    pub fn store(&self) -> &RemoteStore {
        &self.tiers.remote
    }

    /// Brings the kernels of those `keys` that are links into `local`. A link that came whole from
    /// the store never asked for them, and an export needs them.
    pub async fn fetch_parts(&self, keys: impl IntoIterator<Item = Digest>, local: &dyn Cache) {
        let keys: Vec<_> = keys.into_iter().collect();
        let parts = async || {
            let mut parts = HashSet::new();
            for key in &keys {
                parts.extend(parts_of(local, *key).await);
            }
            parts
        };
        let known_parts = parts().await;
        let lists = keys.iter().filter(|key| !known_parts.contains(key)).map(|key| parts_key(*key));
        self.tiers.fetch_missing(lists.collect(), local).await;
        self.tiers.fetch_missing(parts().await, local).await;
    }

    /// Waits until every upload has ended or been given up, as all are once nothing moves.
    pub async fn flush(&self) {
        // The sender lives as long as `self`, so the wait cannot fail.
        let _ = self.tiers.uploads_pending.subscribe().wait_for(|pending| *pending == 0).await;
    }
}

impl Tiers {
    async fn fetch_missing(&self, keys: HashSet<Digest>, local: &dyn Cache) {
        let fetch = |key| async move {
            if local.record(key).await.is_none() {
                self.fetch(key, Purpose::Export, local).await;
            }
        };
        stream::iter(keys).for_each_concurrent(LOOKUPS_AT_ONCE, fetch).await;
    }

    async fn fetch(&self, key: Digest, purpose: Purpose, local: &dyn Cache) -> Option<Record> {
        let fetch = async {
            let Some(entry) = self.remote.get(key, purpose).await else {
                self.shared().remove(&key);
                return None;
            };
            self.shared().insert(key);
            entry.store(local).await.ok()
        };
        self.contain_panic(fetch).await?
    }

    async fn contain_panic<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let result = AssertUnwindSafe(work).catch_unwind().await;
        result.map_err(|_| self.remote.failed("kiln panicked; the daemon's log says where")).ok()
    }

    fn upload_later(self: &Arc<Self>, key: Digest, record: &Record, when: Upload) {
        if !self.remote.takes_uploads() || !self.shared().insert(key) {
            return;
        }
        let (tiers, record) = (self.clone(), record.clone());
        tiers.uploads_pending.send_modify(|pending| *pending += 1);
        tokio::spawn(async move {
            if tiers.contain_panic(tiers.upload(key, record, when)).await != Some(true) {
                tiers.shared().remove(&key);
            }
            tiers.uploads_pending.send_modify(|pending| *pending -= 1);
        });
    }

    /// Blobs are read only once a slot is free, so a long queue holds little memory.
    async fn upload(self: &Arc<Self>, key: Digest, record: Record, when: Upload) -> bool {
        let _slot = self.upload_slots.acquire().await;
        if !self.remote.takes_uploads() {
            return false;
        }
        if when == Upload::IfAbsent {
            if self.remote.has(key).await {
                return true;
            }
            for part in parts_of(&*self.local, key).await {
                if let Some(record) = self.local.record(part).await {
                    self.upload_later(part, &record, Upload::IfAbsent);
                }
            }
        }
        let Ok(entry) = Entry::gather(&*self.local, key, record).await else { return false };
        self.remote.put(entry).await
    }

    fn shared(&self) -> MutexGuard<'_, HashSet<Digest>> {
        let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
        if shared.len() > MOST_SHARED_KEYS {
            shared.clear();
        }
        shared
    }
}

#[async_trait]
impl Cache for RemoteCache {
    async fn record(&self, key: Digest) -> Option<Record> {
        if let Some(record) = self.tiers.local.record(key).await {
            self.upload_later(key, &record, Upload::IfAbsent);
            return Some(record);
        }
        let purpose = if self.read_only { Purpose::ReadOnlyLink } else { Purpose::Link };
        self.tiers.fetch(key, purpose, &*self.tiers.local).await
    }

    async fn put_record(&self, key: Digest, record: Record) -> Result<Record, CacheError> {
        let winner = self.tiers.local.put_record(key, record).await?;
        self.upload_later(key, &winner, Upload::Always);
        Ok(winner)
    }

    /// Blobs travel only inside their records.
    async fn blob(&self, digest: Digest) -> Result<Bytes, CacheError> {
        self.tiers.local.blob(digest).await
    }

    async fn put_blob(&self, bytes: Bytes) -> Result<Digest, CacheError> {
        self.tiers.local.put_blob(bytes).await
    }

    async fn hint(&self, key: Digest) -> Option<Bytes> {
        self.tiers.local.hint(key).await
    }

    async fn put_hint(&self, key: Digest, hint: Bytes) {
        self.tiers.local.put_hint(key, hint).await;
    }
}
