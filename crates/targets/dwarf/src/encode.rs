//! DWARF's numbers, and its tables of strings.

use std::borrow::Cow;

use foldhash::HashMap;

pub trait Encode {
    fn unsigned(&mut self, value: u64);
    /// The same in at least `width` bytes.
    fn padded(&mut self, value: u64, width: usize);
    fn signed(&mut self, value: i64);
    /// The low `width` bytes.
    fn fixed(&mut self, value: u64, width: usize);
    /// A length or an offset. [`write`](crate::write) refuses a section that is too long for one.
    fn offset(&mut self, value: usize);
    fn set_offset(&mut self, at: usize, value: usize);
    fn string(&mut self, text: &[u8]);
    /// Sets the length at `at` to that of all which follows it.
    fn end_length(&mut self, at: usize);
}

impl Encode for Vec<u8> {
    fn unsigned(&mut self, value: u64) {
        self.padded(value, 0);
    }

    fn padded(&mut self, mut value: u64, width: usize) {
        let end = self.len() + width;
        while value >= 0x80 || self.len() + 1 < end {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    fn signed(&mut self, mut value: i64) {
        while !(-0x40..0x40).contains(&value) {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8 & 0x7f);
    }

    fn fixed(&mut self, value: u64, width: usize) {
        self.extend_from_slice(&value.to_le_bytes()[..width]);
    }

    fn offset(&mut self, value: usize) {
        self.fixed(value as u64, 4);
    }

    fn set_offset(&mut self, at: usize, value: usize) {
        self[at..at + 4].copy_from_slice(&(value as u32).to_le_bytes());
    }

    fn string(&mut self, text: &[u8]) {
        self.extend_from_slice(text);
        self.push(0);
    }

    fn end_length(&mut self, at: usize) {
        self.set_offset(at, self.len() - at - 4);
    }
}

/// A section of strings, which has each once.
#[derive(Default)]
pub struct Strings<'a> {
    pub bytes: Vec<u8>,
    offsets: HashMap<Cow<'a, [u8]>, usize>,
}

impl<'a> Strings<'a> {
    pub fn add(&mut self, text: impl Into<Cow<'a, [u8]>>) -> usize {
        *self.offsets.entry(text.into()).or_insert_with_key(|text| {
            let offset = self.bytes.len();
            self.bytes.string(text);
            offset
        })
    }
}

#[cfg(test)]
mod tests {
    use gimli::{EndianSlice, LittleEndian, Reader};

    use super::*;

    #[test]
    fn numbers_read_back_at_the_edges_of_each_length() {
        for value in [0, 63, 64, 127, 128, 8191, 8192, -1, -64, -65, -8193, i64::MAX, i64::MIN] {
            let mut bytes = Vec::new();
            bytes.signed(value);
            bytes.padded(value as u64, 2);
            let mut reader = EndianSlice::new(&bytes, LittleEndian);
            assert_eq!((reader.read_sleb128(), reader.read_uleb128()), (Ok(value), Ok(value as u64)));
            assert!(reader.is_empty());
        }
    }
}
