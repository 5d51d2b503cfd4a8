//! What every kind of store offers. Any call may hang: the caller keeps the time.

use std::io;

use async_trait::async_trait;
use bytes::Bytes;

use crate::entry;

#[async_trait]
pub trait Objects: Send + Sync {
    async fn get(&self, path: &str) -> io::Result<Answer>;

    async fn has(&self, path: &str) -> io::Result<bool>;

    /// Overwrites, and makes the folders that it needs.
    async fn put(&self, path: &str, bytes: Bytes) -> io::Result<()>;
}

pub enum Answer {
    Found(Vec<u8>),
    Missing,
    /// Missing, unless the store would say the same of any object. It holds what that would mean.
    Doubtful(&'static str),
}

/// Adds a piece to a download, which a store can't make endless.
pub fn append(download: &mut Vec<u8>, piece: &[u8]) -> io::Result<()> {
    if download.len() + piece.len() > entry::MAX_SIZE {
        return Err(entry::too_large());
    }
    download.extend_from_slice(piece);
    Ok(())
}
