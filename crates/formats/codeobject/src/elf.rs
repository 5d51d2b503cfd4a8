//! The little of ELF that both vendors' readers need beyond the `object` crate.

use object::LittleEndian;

pub(crate) type File<'a> = object::read::elf::ElfFile64<'a, LittleEndian>;

/// The `width`-byte number at offset `at`, if `bytes` is that long.
pub(crate) fn little_endian(bytes: &[u8], at: usize, width: usize) -> Option<u64> {
    let field = bytes.get(at..at.checked_add(width)?)?;
    Some(field.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
}

pub(crate) fn word(bytes: &[u8], at: usize) -> Option<u32> {
    little_endian(bytes, at, 4).map(|number| number as u32)
}

pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
