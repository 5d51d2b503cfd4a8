//! A panic costs its own task alone.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::{Cache, CacheError, Record};

use crate::{RemoteCache, RemoteSettings, RemoteStore};

/// Holds nothing, and panics at any blob but one.
struct Touchy;

const HARMLESS: Bytes = Bytes::from_static(b"harmless");

#[async_trait]
impl Cache for Touchy {
    async fn blob(&self, digest: Digest) -> Result<Bytes, CacheError> {
        assert_eq!(digest, Digest::of(&HARMLESS));
        Ok(HARMLESS)
    }

    async fn put_blob(&self, _: Bytes) -> Result<Digest, CacheError> {
        panic!("a blob is stored")
    }

    async fn record(&self, _: Digest) -> Option<Record> {
        None
    }

    async fn put_record(&self, _: Digest, record: Record) -> Result<Record, CacheError> {
        Ok(record)
    }

    async fn hint(&self, _: Digest) -> Option<Bytes> {
        None
    }

    async fn put_hint(&self, _: Digest, _: Bytes) {}
}

#[tokio::test]
async fn a_panic_costs_one_upload_or_one_lookup() {
    let (folder, timeout) = (tempfile::tempdir().unwrap(), Duration::from_secs(30));
    let settings = RemoteSettings { timeout, ..RemoteSettings::new(folder.path().to_str().unwrap()) };
    let cache = RemoteCache::new(Arc::new(Touchy), RemoteStore::new(&settings).unwrap());
    let [harmful, harmless] = [&b"harmful"[..], &HARMLESS].map(Digest::of);
    for key in [harmful, harmless] {
        cache.put_record(key, Record { blobs: vec![key], data: Bytes::new() }).await.unwrap();
    }
    tokio::time::timeout(timeout, cache.flush()).await.expect("the uploads to end");
    assert_eq!(cache.record(harmless).await, None);
    let counters = cache.store().counters();
    assert_eq!((counters.uploads, counters.hits, counters.errors), (1, 1, 2));
}
