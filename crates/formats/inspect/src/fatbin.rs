//! NVIDIA's fat binary: a header, then entries of PTX or cubins, each with a header of its own.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;

pub(crate) const MAGIC: &[u8] = b"\x50\xed\x55\xba";
const CUBIN: usize = 2;
const LZ4: usize = 0x2000;
const ZSTD: usize = 0x8000;
/// LZ4 cannot do better.
const LARGEST_LZ4_RATIO: usize = 255;
const CORRUPT: &str = "truncated or corrupt fat binary";

/// The cubins of the fat binaries that lie one after another in `bytes`.
pub(crate) fn cubins(mut bytes: &[u8]) -> Result<Vec<Bytes>> {
    let mut found = Vec::new();
    while let Some(start) = memchr::memmem::find(bytes, MAGIC) {
        bytes = &bytes[start..];
        let mut entries;
        (entries, bytes) = split(bytes, number(bytes, 6, 2)?, number(bytes, 8, 8)?)?;
        while !entries.is_empty() {
            let (header, payload) =
                (entries, split(entries, number(entries, 4, 4)?, number(entries, 8, 8)?)?);
            entries = payload.1;
            if number(header, 0, 2)? == CUBIN {
                found.push(decompress(header, payload.0)?.into());
            }
        }
    }
    Ok(found)
}

fn decompress(header: &[u8], payload: &[u8]) -> Result<Vec<u8>> {
    let flags = number(header, 40, 8)?;
    if flags & (LZ4 | ZSTD) == 0 {
        return Ok(payload.to_vec());
    }
    let (stream, size) = (payload.get(..number(header, 16, 4)?).context(CORRUPT)?, number(header, 56, 8)?);
    if flags & LZ4 != 0 {
        ensure!(size / LARGEST_LZ4_RATIO <= stream.len(), CORRUPT);
        return lz4_flex::decompress(stream, size).context(CORRUPT);
    }
    let mut cubin = Vec::new();
    zstd::Decoder::with_buffer(stream)?.take(size as u64).read_to_end(&mut cubin).context(CORRUPT)?;
    Ok(cubin)
}

/// What follows a header, and what follows that.
fn split(bytes: &[u8], header: usize, payload: usize) -> Result<(&[u8], &[u8])> {
    ensure!(header > 0, CORRUPT);
    bytes.get(header..).and_then(|rest| rest.split_at_checked(payload)).context(CORRUPT)
}

fn number(bytes: &[u8], at: usize, width: usize) -> Result<usize> {
    Ok(bytes
        .get(at..at + width)
        .context(CORRUPT)?
        .iter()
        .rfold(0, |value, &byte| value << 8 | usize::from(byte)))
}
