//! A cache with a remote store and no daemon, and numbered results for it. It needs no compiler.

use std::iter::repeat_with;
use std::ops::{Deref, Range};
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use kiln_digest::Digest;
use kiln_job::{Cache, Record};
use kiln_remote::{RemoteCache, RemoteCounters, RemoteSettings, RemoteStore};
use kiln_store::Store;
use tempfile::TempDir;

pub struct Host {
    cache: RemoteCache,
    pub local: Arc<Store>,
    folder: Arc<TempDir>,
}

impl Deref for Host {
    type Target = RemoteCache;

    fn deref(&self) -> &RemoteCache {
        &self.cache
    }
}

pub fn key(number: u32) -> Digest {
    Digest::of(&number.to_le_bytes())
}

/// A loaded test machine is not a slow store.
pub fn patient(url: impl Into<String>) -> RemoteSettings {
    RemoteSettings { timeout: Duration::from_secs(60), ..RemoteSettings::new(url) }
}

impl Host {
    pub fn new(url: impl Into<String>) -> Self {
        Self::with(&patient(url))
    }

    pub fn with(settings: &RemoteSettings) -> Self {
        let folder = Arc::new(TempDir::new().unwrap());
        let local = Arc::new(Store::open(folder.path()));
        Self { cache: RemoteCache::new(local.clone(), RemoteStore::new(settings).unwrap()), local, folder }
    }

    /// The same local cache, as its next daemon has it.
    pub fn restarted(&self, url: impl Into<String>) -> Self {
        let cache = RemoteCache::new(self.local.clone(), RemoteStore::new(&patient(url)).unwrap());
        Self { cache, local: self.local.clone(), folder: self.folder.clone() }
    }

    pub fn read_only(&self) -> Self {
        Self { cache: self.cache.read_only(), local: self.local.clone(), folder: self.folder.clone() }
    }

    /// Stores results of `size` bytes that don't compress, and waits for their uploads.
    pub async fn make(&self, numbers: Range<u32>, size: usize) {
        let mut records = Vec::new();
        for number in numbers {
            let blob = self.put_blob(repeat_with(|| fastrand::u8(..)).take(size).collect()).await.unwrap();
            records.push((key(number), Record { blobs: vec![blob], data: "data".into() }));
        }
        for (key, record) in records {
            self.put_record(key, record).await.unwrap();
        }
        self.flush().await;
    }

    /// How many of these results are found, when all are asked for at once.
    pub async fn find(&self, numbers: Range<u32>) -> usize {
        let found = join_all(numbers.map(|number| self.record(key(number)))).await;
        self.flush().await;
        found.iter().flatten().count()
    }

    pub fn counters(&self) -> RemoteCounters {
        self.store().counters()
    }

    #[track_caller]
    pub fn assert_no_trouble(&self) {
        assert_eq!((self.counters().last_error, self.store().take_warning()), (None, None));
    }

    /// Why `kiln doctor` would fail.
    pub async fn fault(&self) -> String {
        self.check().await.expect_err("the store passed").to_string()
    }
}
