//! The local cache with a remote store behind it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::{Cache, CacheError, Record};
use tokio::sync::{Semaphore, watch};

use crate::RemoteStore;
use crate::entry::Entry;
use crate::keys::parts_of;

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

    /// Waits until every upload has ended or been given up.
    pub async fn flush(&self) {
        // The sender lives as long as `self`, so the wait cannot fail.
        let _ = self.tiers.uploads_pending.subscribe().wait_for(|pending| *pending == 0).await;
    }
}

impl Tiers {
    fn upload_later(self: &Arc<Self>, key: Digest, record: &Record, when: Upload) {
        if !self.remote.takes_uploads() || !self.shared().insert(key) {
            return;
        }
        let (tiers, record) = (self.clone(), record.clone());
        tiers.uploads_pending.send_modify(|pending| *pending += 1);
        tokio::spawn(async move {
            if !tiers.upload(key, record, when).await {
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
        let Some(entry) = self.tiers.remote.get(key).await else {
            self.tiers.shared().remove(&key);
            return None;
        };
        self.tiers.shared().insert(key);
        entry.store(&*self.tiers.local).await.ok()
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
