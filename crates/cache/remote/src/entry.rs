//! A record with its blobs, as it travels.
//!
//! Keeping them together makes a look-up one request, and lets a bucket's expiry rules delete any
//! object at any time: no entry depends on another. The form is a BLAKE3 checksum, then a zstd
//! frame of the fields. Changing it needs a new [`FORMAT_VERSION`].

use std::io::{self, Read};

use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::{Cache, CacheError, Record};
use serde::{Deserialize, Serialize};

pub const FORMAT_VERSION: u32 = 1;

/// Packed or unpacked. A larger result stays on the machine that made it.
pub const MAX_SIZE: usize = 2 << 30;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    pub key: Digest,
    data: Bytes,
    blobs: Vec<Bytes>,
}

impl Entry {
    pub async fn gather(cache: &dyn Cache, key: Digest, record: Record) -> Result<Self, CacheError> {
        let mut blobs = Vec::new();
        for digest in record.blobs {
            blobs.push(cache.blob(digest).await?);
        }
        Ok(Self { key, data: record.data, blobs })
    }

    /// Returns the record that `cache` now holds under the key.
    pub async fn store(self, cache: &dyn Cache) -> Result<Record, CacheError> {
        let mut blobs = Vec::new();
        for blob in self.blobs {
            blobs.push(cache.put_blob(blob).await?);
        }
        cache.put_record(self.key, Record { blobs, data: self.data }).await
    }

    pub async fn pack(self) -> io::Result<Bytes> {
        tokio::task::spawn_blocking(move || {
            let fields = postcard::to_stdvec(&self).map_err(io::Error::other)?;
            if fields.len() > MAX_SIZE {
                return Err(too_large());
            }
            let frame = zstd::bulk::compress(&fields, zstd::DEFAULT_COMPRESSION_LEVEL)?;
            Ok([Digest::of(&frame).as_bytes(), &frame[..]].concat().into())
        })
        .await?
    }

    pub async fn unpack(packed: Vec<u8>) -> io::Result<Self> {
        tokio::task::spawn_blocking(move || {
            let (_, frame) = packed
                .split_first_chunk()
                .filter(|(checksum, frame)| *checksum == Digest::of(frame).as_bytes())
                .ok_or_else(|| io::Error::other("an entry does not match its checksum"))?;
            let mut fields = Vec::new();
            zstd::Decoder::with_buffer(frame)?.take(MAX_SIZE as u64).read_to_end(&mut fields)?;
            postcard::from_bytes(&fields).map_err(io::Error::other)
        })
        .await?
    }
}

pub fn too_large() -> io::Error {
    io::Error::other(format!("an entry is larger than {} GiB", MAX_SIZE >> 30))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn every_flipped_bit_and_every_truncation_is_noticed() {
        let entry = || Entry { key: Digest::of(b"key"), data: "data".into(), blobs: vec!["blob".into()] };
        let packed = entry().pack().await.unwrap().to_vec();
        assert_eq!(Entry::unpack(packed.clone()).await.unwrap(), entry());
        for at in 0..packed.len() {
            let mut flipped = packed.clone();
            flipped[at] ^= 1 << (at % 8);
            assert!(Entry::unpack(flipped).await.is_err());
            assert!(Entry::unpack(packed[..at].to_vec()).await.is_err());
        }
    }
}
