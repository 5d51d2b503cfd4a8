//! Bounds-checked reading of little-endian headers.

use bytes::Bytes;

use crate::Error;

pub struct Reader<'a> {
    bytes: &'a [u8],
    /// The name of the format, for errors.
    format: &'static str,
}

impl<'a> Reader<'a> {
    pub fn at(bytes: &'a [u8], offset: u64, format: &'static str) -> Result<Self, Error> {
        let mut reader = Self { bytes, format };
        reader.take(offset)?;
        Ok(reader)
    }

    pub fn take(&mut self, count: u64) -> Result<&'a [u8], Error> {
        let parts = usize::try_from(count).ok().and_then(|count| self.bytes.split_at_checked(count));
        let (taken, rest) = parts.ok_or(Error::Corrupt(self.format))?;
        self.bytes = rest;
        Ok(taken)
    }

    /// An unsigned integer of `width` bytes, at most eight.
    pub fn integer(&mut self, width: u64) -> Result<u64, Error> {
        Ok(self.take(width)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    pub fn text(&mut self, length: u64) -> Result<&'a str, Error> {
        str::from_utf8(self.take(length)?).map_err(|_| Error::Corrupt(self.format))
    }

    pub fn terminated_text(&mut self) -> Result<&'a str, Error> {
        let length = memchr::memchr(0, self.bytes).ok_or(Error::Corrupt(self.format))?;
        self.text(length as u64)
    }

    pub fn rest(&self) -> &'a [u8] {
        self.bytes
    }
}

pub fn slice(bytes: &Bytes, offset: u64, size: u64, format: &'static str) -> Result<Bytes, Error> {
    Ok(bytes.slice_ref(Reader::at(bytes, offset, format)?.take(size)?))
}

pub fn within(value: u64, limit: u64, what: &'static str) -> Result<u64, Error> {
    if value > limit { Err(Error::OverLimit { what, limit }) } else { Ok(value) }
}
