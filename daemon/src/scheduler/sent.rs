//! The inputs that one worker has had lately, and so probably keeps.
//!
//! A wrong guess costs a round trip and no more: the worker fetches what it lacks.

use std::collections::HashMap;
use std::num::NonZeroUsize;

use bytes::Bytes;
use kiln_digest::Digest;
use kiln_proto::{decode_digest, v1};
use lru::LruCache;

/// About 200 KB for each worker.
const MOST_REMEMBERED: NonZeroUsize = NonZeroUsize::new(4096).unwrap();

pub struct Sent {
    /// The size of the worker's cache.
    room: u64,
    /// By the first bytes of their digests.
    blobs: LruCache<[u8; 8], ()>,
}

impl Sent {
    pub fn to_worker_that_keeps(room: u64) -> Self {
        Self { room, blobs: LruCache::sparse(MOST_REMEMBERED) }
    }

    /// Takes out the data that the worker has, and returns it. Jobs must come in the order of sending.
    pub fn leave_out_of(&mut self, job: &mut v1::Assignment) -> HashMap<Digest, Bytes> {
        let leave_out = |blob: &mut v1::Blob| {
            let digest = decode_digest(&blob.digest).ok()?;
            self.blobs.put(*digest.as_bytes().first_chunk()?, ())?;
            Some((digest, blob.data.take_if(|data| (data.len() as u64) < self.room)?))
        };
        job.inputs.iter_mut().filter_map(|input| input.blob.as_mut()).filter_map(leave_out).collect()
    }
}
