//! Gets jobs' inputs, and keeps those that were used last, so that none crosses the network twice.

use std::collections::{BTreeSet, HashMap};
use std::sync::Mutex;

use bytes::Bytes;
use kiln_connection::{ConnectionError, Transport};
use kiln_digest::Digest;
use kiln_proto::{Malformed, required, v1};
use lru::LruCache;
use tokio::sync::watch;

use crate::job::Stop;
use crate::lock::lock;

/// What a blob costs besides its bytes.
const ENTRY_SIZE: u64 = 128;

/// The size of the cache, for a worker whose jobs may take `memory`.
pub fn default_size(memory: u64) -> u64 {
    (memory / 16).min(2 << 30)
}

pub struct Blobs {
    transport: Transport,
    kept: Mutex<Kept>,
    /// Each closes when the download that brings its blob has ended, in any way.
    on_their_way: Mutex<HashMap<Digest, watch::Receiver<()>>>,
}

/// A job's inputs by name, and the bytes of those that are here.
#[derive(Default)]
pub struct Inputs {
    named: Vec<(String, Digest)>,
    here: HashMap<Digest, Bytes>,
}

impl Blobs {
    pub fn new(transport: Transport, size: u64) -> Self {
        Self { transport, kept: Mutex::new(Kept::new(size)), on_their_way: Mutex::default() }
    }

    /// To be called as a job arrives: the next may count on what this one brings, even if it is cancelled.
    pub fn unpack(&self, sent: Vec<v1::JobInput>) -> Result<Inputs, Malformed> {
        let mut inputs = Inputs::default();
        for input in sent {
            let (digest, bytes) = required(input.blob, "blob")?.open()?;
            // A slice that is kept would hold on to the whole buffer in which it arrived.
            inputs.here.extend(bytes.map(|bytes| (digest, Bytes::copy_from_slice(&bytes))));
            inputs.named.push((input.name, digest));
        }
        self.look_up(&mut inputs);
        inputs.here.iter().for_each(|(&digest, bytes)| lock(&self.kept).insert(digest, bytes));
        Ok(inputs)
    }

    /// Fetches in one call what is neither here nor on its way for another job.
    pub async fn complete(&self, mut inputs: Inputs) -> Result<Vec<(String, Bytes)>, Stop> {
        let (downloading, download) = watch::channel(());
        let (own, others) = self.claim(self.look_up(&mut inputs), &download);
        self.download(own, &mut inputs).await?;
        drop(downloading);
        for mut other in others {
            other.changed().await.ok();
        }
        // The other job may have been cancelled, or the blob too large to keep.
        self.download(self.look_up(&mut inputs).into_iter().collect(), &mut inputs).await?;
        let input = |(name, digest)| Ok((name, required(inputs.here.get(&digest), "input")?.clone()));
        inputs.named.into_iter().map(input).collect()
    }

    /// Returns those that are still absent.
    fn look_up(&self, inputs: &mut Inputs) -> BTreeSet<Digest> {
        let (mut kept, mut absent) = (lock(&self.kept), BTreeSet::new());
        for &(_, digest) in &inputs.named {
            match inputs.here.get(&digest).or_else(|| kept.blobs.get(&digest)).cloned() {
                Some(bytes) => drop(inputs.here.insert(digest, bytes)),
                None => drop(absent.insert(digest)),
            }
        }
        absent
    }

    /// The blobs that `download` is to bring, and the downloads that bring the rest.
    fn claim(
        &self,
        absent: BTreeSet<Digest>,
        download: &watch::Receiver<()>,
    ) -> (Vec<Digest>, Vec<watch::Receiver<()>>) {
        let mut on_their_way = lock(&self.on_their_way);
        on_their_way.retain(|_, download| download.has_changed().is_ok());
        let others = absent.iter().filter_map(|digest| on_their_way.get(digest)).cloned().collect();
        let own: Vec<_> = absent.into_iter().filter(|digest| !on_their_way.contains_key(digest)).collect();
        on_their_way.extend(own.iter().map(|&digest| (digest, download.clone())));
        (own, others)
    }

    async fn download(&self, digests: Vec<Digest>, inputs: &mut Inputs) -> Result<(), ConnectionError> {
        if !digests.is_empty() {
            for (digest, bytes) in self.transport.download(&digests).await? {
                lock(&self.kept).insert(digest, &bytes);
                inputs.here.insert(digest, bytes);
            }
        }
        Ok(())
    }
}

struct Kept {
    blobs: LruCache<Digest, Bytes>,
    used: u64,
    size: u64,
}

impl Kept {
    fn new(size: u64) -> Self {
        Self { blobs: LruCache::unbounded(), used: 0, size }
    }

    fn insert(&mut self, digest: Digest, bytes: &Bytes) {
        let cost = |bytes: &Bytes| bytes.len() as u64 + ENTRY_SIZE;
        if cost(bytes) > self.size || self.blobs.get(&digest).is_some() {
            return;
        }
        self.used += cost(bytes);
        while self.used > self.size
            && let Some((_, oldest)) = self.blobs.pop_lru()
        {
            self.used -= cost(&oldest);
        }
        self.blobs.put(digest, bytes.clone());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_make_room_and_one_that_is_too_large_evicts_none() {
        let mut kept = Kept::new(3 * (1000 + ENTRY_SIZE));
        for (name, size) in [(0, 1000), (1, 1000), (2, 1000), (0, 1000), (3, 1000), (4, 4000)] {
            kept.insert(Digest::of(&[name]), &vec![name; size].into());
        }
        assert_eq!(kept.blobs.iter().map(|(_, bytes)| bytes[0]).collect::<Vec<_>>(), [3, 0, 2]);
        assert_eq!(kept.used, kept.size);
    }
}
