//! Bytes as the engine names them: by SHA-256, which every engine takes, and size.

use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::api::Digest;

#[derive(Clone)]
pub struct Blob {
    pub digest: Digest,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Memory(Bytes),
    /// Too large to keep, and seldom sent.
    File(PathBuf),
}

impl Blob {
    pub fn new(bytes: Bytes) -> Self {
        Self { digest: digest_of(&bytes), content: Content::Memory(bytes) }
    }

    pub fn of_message(message: &impl prost::Message) -> Self {
        Self::new(message.encode_to_vec().into())
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        Ok(Self { digest: digest_of(&std::fs::read(path)?), content: Content::File(path.into()) })
    }

    pub fn size(&self) -> usize {
        self.digest.size_bytes as usize
    }

    pub async fn bytes(&self) -> io::Result<Bytes> {
        match &self.content {
            Content::Memory(bytes) => Ok(bytes.clone()),
            Content::File(path) => {
                let bytes = tokio::fs::read(path).await?;
                if digest_of(&bytes) != self.digest {
                    return Err(io::Error::other(format!("{} has changed", path.display())));
                }
                Ok(bytes.into())
            }
        }
    }
}

pub fn digest_of(bytes: &[u8]) -> Digest {
    let hash = const_hex::encode(ring::digest::digest(&ring::digest::SHA256, bytes));
    Digest { hash, size_bytes: bytes.len() as i64 }
}
