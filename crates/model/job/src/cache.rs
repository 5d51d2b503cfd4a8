//! The one interface for remembering: blobs by their digest, and small records by a key.

use async_trait::async_trait;
use bytes::Bytes;
use kiln_digest::{Digest, KeyBuilder};

#[async_trait]
pub trait Cache: Send + Sync {
    /// The bytes are checked against the digest; a damaged blob is dropped and reported missing.
    async fn blob(&self, digest: Digest) -> Result<Bytes, CacheError>;

    async fn put_blob(&self, bytes: Bytes) -> Result<Digest, CacheError>;

    /// A record whose blobs are not all at hand is a miss.
    async fn record(&self, key: Digest) -> Option<Record>;

    /// The first record stored under a key wins. Returns the winner.
    async fn put_record(&self, key: Digest, record: Record) -> Result<Record, CacheError>;

    /// Hints, such as how long a kernel took last time, affect no result. They stay on this
    /// machine, and the last one written wins.
    async fn hint(&self, key: Digest) -> Option<Bytes>;

    async fn put_hint(&self, key: Digest, hint: Bytes);
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// The blobs that must be kept for as long as the record is.
    pub blobs: Vec<Digest>,
    pub data: Bytes,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum CacheError {
    #[error("blob {0} is missing from the cache")]
    Missing(Digest),
    #[error("the cache failed: {0}")]
    Failed(String),
}

/// Where the keys of the records that went into the record at `key` are kept, end to end.
pub fn parts_key(key: Digest) -> Digest {
    KeyBuilder::new("parts").digest(key).finish()
}
