//! Blobs on the wire: whole if they are small, else in pieces. Either way the receiver checks them.

use bytes::Bytes;
use kiln_digest::Digest;

use crate::{Malformed, decode_digest, encode_digest, v1};

/// How many bytes of blobs may travel inside one job or one result.
pub const INLINE_BUDGET: usize = 2 << 20;

pub const PIECE_SIZE: usize = 256 << 10;

/// An empty blob has one piece.
pub fn chunks(digest: Digest, bytes: Bytes) -> impl Iterator<Item = v1::Chunk> {
    (0..bytes.len().max(1)).step_by(PIECE_SIZE).map(move |start| v1::Chunk {
        digest: encode_digest(digest),
        size: bytes.len() as u64,
        data: bytes.slice(start..bytes.len().min(start + PIECE_SIZE)),
    })
}

/// Puts blobs together again. It allocates for the bytes that arrive, never for a claimed size.
#[derive(Default)]
pub struct Assembler {
    started: Option<(Digest, u64)>,
    data: Vec<u8>,
    /// Each piece is hashed while the next is on its way.
    hasher: blake3::Hasher,
}

impl Assembler {
    /// Gives the blob with its last piece.
    pub fn push(&mut self, chunk: v1::Chunk) -> Result<Option<(Digest, Bytes)>, Malformed> {
        let blob = (decode_digest(&chunk.digest)?, chunk.size);
        if *self.started.get_or_insert(blob) != blob {
            return Err(Malformed("the pieces of two blobs are mixed".into()));
        }
        self.data.extend_from_slice(&chunk.data);
        self.hasher.update(&chunk.data);
        if (self.data.len() as u64) < chunk.size {
            return Ok(None);
        }
        let Self { mut data, hasher, .. } = std::mem::take(self);
        data.shrink_to_fit();
        check(blob.0, hasher.finalize().into()).map(|()| Some((blob.0, data.into())))
    }
}

impl v1::Blob {
    /// Carries the bytes if `budget` still has room for them.
    pub fn new(digest: Digest, bytes: &Bytes, budget: &mut usize) -> Self {
        let data = budget.checked_sub(bytes.len()).map(|left| {
            *budget = left;
            bytes.clone()
        });
        Self { digest: encode_digest(digest), data }
    }

    /// Its digest, and its bytes if it carries them.
    pub fn open(self) -> Result<(Digest, Option<Bytes>), Malformed> {
        let digest = decode_digest(&self.digest)?;
        self.data.iter().try_for_each(|data| check(digest, Digest::of(data)))?;
        Ok((digest, self.data))
    }
}

fn check(digest: Digest, found: Digest) -> Result<(), Malformed> {
    if found != digest {
        return Err(Malformed(format!("a blob does not match its digest {digest}")));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blobs_of_every_size_come_back_whole() {
        let mut assembler = Assembler::default();
        for size in [0, 1, PIECE_SIZE, PIECE_SIZE + 1, 3 * PIECE_SIZE] {
            let bytes: Bytes = (0..size).map(|n| (n % 251) as u8).collect();
            let digest = Digest::of(&bytes);
            let pieces = chunks(digest, bytes.clone());
            let blobs: Vec<_> = pieces.filter_map(|chunk| assembler.push(chunk).unwrap()).collect();
            assert_eq!(blobs, [(digest, bytes)]);
        }
    }

    #[test]
    fn other_bytes_are_refused() {
        let (digest, bytes) = (Digest::of(b"promised"), Bytes::from("sent"));
        assert!(Assembler::default().push(chunks(digest, bytes.clone()).next().unwrap()).is_err());
        assert!(v1::Blob::new(digest, &bytes, &mut 100).open().is_err());
    }
}
