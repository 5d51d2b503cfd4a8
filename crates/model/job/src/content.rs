//! The bytes of a job's input, which need not exist unless the job has to run.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use kiln_digest::Digest;

use crate::{Cache, CacheError};

#[derive(Clone)]
pub enum Content {
    /// A blob in the cache.
    Stored(Digest),
    /// Never stored.
    InMemory { digest: Digest, bytes: Bytes },
    /// Made on demand, and never stored. Equal fingerprints must mean equal bytes.
    Generated {
        fingerprint: Digest,
        /// The blob that `generate` is given. Without one it is given no bytes.
        base: Option<Digest>,
        generate: Arc<dyn Fn(Bytes) -> Bytes + Send + Sync>,
    },
}

impl Content {
    pub fn in_memory(bytes: Bytes) -> Self {
        Self::InMemory { digest: Digest::of(&bytes), bytes }
    }

    pub async fn bytes(&self, cache: &dyn Cache) -> Result<Bytes, CacheError> {
        let (base, generate) = match self {
            Self::Stored(digest) => return cache.blob(*digest).await,
            Self::InMemory { bytes, .. } => return Ok(bytes.clone()),
            Self::Generated { base: Some(base), generate, .. } => {
                (cache.blob(*base).await?, generate.clone())
            }
            Self::Generated { base: None, generate, .. } => (Bytes::new(), generate.clone()),
        };
        let made = tokio::task::spawn_blocking(move || generate(base)).await;
        made.map_err(|error| CacheError::Failed(error.to_string()))
    }

    pub(crate) fn identity(&self) -> Digest {
        match self {
            Self::Stored(digest)
            | Self::InMemory { digest, .. }
            | Self::Generated { fingerprint: digest, .. } => *digest,
        }
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.identity().fmt(f)
    }
}
