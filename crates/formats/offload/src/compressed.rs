//! Compressed offload bundles: a header, then one zlib or zstd stream.
//!
//! | version | after the magic, the version and the method |
//! | --- | --- |
//! | 1 | original size (4 bytes), hash |
//! | 2 | file size (4), original size (4), hash |
//! | 3 | file size (8), original size (8), hash |
//!
//! The hash is the first half of the original's MD5.

use std::io::{self, Read};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::reader::{Reader, within};

pub const MAGIC: &[u8] = b"CCOB";
pub const LARGEST_ORIGINAL: u64 = 16 << 30;
const FORMAT: &str = "compressed offload bundle";

/// A runtime reads only the versions that it knows, so a link writes what its toolchain would.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    pub version: u16,
    pub method: Method,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Method {
    Zlib = 0,
    Zstd = 1,
}

impl Format {
    pub fn of(file: &[u8]) -> Result<Self, Error> {
        let mut header = Reader::at(file, MAGIC.len() as u64, FORMAT)?;
        let version = match header.integer(2)? {
            version @ 1..=3 => version as u16,
            version => return Err(Error::Unsupported(format!("version {version} of {FORMAT}"))),
        };
        let method = match header.integer(2)? {
            0 => Method::Zlib,
            1 => Method::Zstd,
            method => return Err(Error::Unsupported(format!("method {method} of {FORMAT}"))),
        };
        Ok(Self { version, method })
    }

    fn size_width(self) -> usize {
        if self.version < 3 { 4 } else { 8 }
    }
}

pub fn decompress(file: &[u8]) -> Result<Bytes, Error> {
    let format = Format::of(file)?;
    let width = format.size_width() as u64;
    let mut header = Reader::at(file, 8, FORMAT)?;
    let file_size = if format.version == 1 { file.len() as u64 } else { header.integer(width)? };
    let size = within(header.integer(width)?, LARGEST_ORIGINAL, "the size of a decompressed offload bundle")?;
    header.take(8)?;
    let header_size = (file.len() - header.rest().len()) as u64;
    let stream = header.take(file_size.checked_sub(header_size).ok_or(Error::Corrupt(FORMAT))?)?;

    // The buffer grows with what the stream really holds, not with what the header claims.
    let mut original = Vec::new();
    let read = match format.method {
        Method::Zlib => flate2::read::ZlibDecoder::new(stream).take(size + 1).read_to_end(&mut original),
        Method::Zstd => zstd::Decoder::with_buffer(stream)
            .and_then(|decoder| decoder.take(size + 1).read_to_end(&mut original)),
    };
    match read {
        Ok(read) if read as u64 == size => Ok(original.into()),
        _ => Err(Error::Corrupt(FORMAT)),
    }
}

pub fn compress(original: &[u8], format: Format, level: Option<i32>) -> io::Result<Vec<u8>> {
    let mut stream = Vec::new();
    match format.method {
        Method::Zlib => {
            let level = level.map_or(6, |level| level.clamp(0, 9).unsigned_abs());
            flate2::read::ZlibEncoder::new(original, flate2::Compression::new(level))
                .read_to_end(&mut stream)?;
        }
        Method::Zstd => {
            let mut compressor = zstd::bulk::Compressor::new(level.unwrap_or(3))?;
            // Code objects for similar targets repeat each other from far away.
            compressor.long_distance_matching(true)?;
            stream = compressor.compress(original)?;
        }
    }

    let width = format.size_width();
    let file_size = (format.version > 1).then_some(16 + 2 * width + stream.len());
    let mut file = [MAGIC, &format.version.to_le_bytes(), &(format.method as u16).to_le_bytes()].concat();
    for size in file_size.into_iter().chain([original.len()]) {
        if width == 4 && u32::try_from(size).is_err() {
            return Err(io::Error::other(format!(
                "version {} of {FORMAT} holds at most 4 GiB",
                format.version
            )));
        }
        file.extend(&(size as u64).to_le_bytes()[..width]);
    }
    file.extend(&md5::compute(original).0[..8]);
    file.extend(stream);
    Ok(file)
}
