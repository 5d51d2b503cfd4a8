//! Offload binaries: device images, each with a few strings that describe it.
//!
//! Version 1 holds one image. Version 2, of LLVM 23, holds several, and gives each value its length.
//!
//! A host object keeps them back to back in its `.llvm.offloading` section. Host bitcode keeps them
//! in constant arrays, whose bytes lie in the bitstream in order but at any bit position.

use bytes::Bytes;
use memchr::memmem;

use crate::reader::{Reader, slice, within};
use crate::{Error, bitcode, elf};

pub const MAGIC: &[u8] = b"\x10\xff\x10\xad";
pub const SECTION: &[u8] = b".llvm.offloading";
pub const MOST_STRINGS: u64 = 4096;
const FORMAT: &str = "offload binary";
/// That which is written.
const VERSION: u32 = 1;
const MOST_IMAGES: u64 = 4096;
/// The flag of an entry that has only strings.
const HAS_NO_IMAGE: u64 = 1;
const HEADER_SIZE: usize = 32;
const ENTRY_SIZE: usize = 40;
const ALIGNMENT: usize = 8;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Image {
    /// 1 for an object, 2 for bitcode, 3 for a cubin.
    pub image_kind: u16,
    /// 1 for OpenMP, 2 for CUDA; HIP is 3 up to LLVM 20 and 4 after it.
    pub offload_kind: u16,
    /// `triple`, `arch` and sometimes `feature`.
    pub strings: Vec<(String, String)>,
    pub data: Bytes,
}

impl Image {
    /// Empty if there is no such string.
    pub fn string(&self, key: &str) -> &str {
        self.strings.iter().find(|(known, _)| known == key).map_or("", |(_, value)| value)
    }

    /// What `clang-linker-wrapper` calls the programming model.
    pub fn model(&self) -> Option<&'static str> {
        match self.offload_kind {
            1 => Some("openmp"),
            2 => Some("cuda"),
            3 | 4 => Some("hip"),
            _ => None,
        }
    }
}

/// The images of a host object, of host bitcode, or of a file of offload binaries.
pub fn read(file: &Bytes) -> Result<Vec<Image>, Error> {
    let mut images = Vec::new();
    if file.starts_with(MAGIC) {
        read_sequence(file.clone(), &mut images)?;
    } else if bitcode::is_bitcode(file) && in_bitcode(file) {
        images = read_from_bitstream(file)?;
    } else {
        for (_, section) in elf::sections(file, |name| name == SECTION)? {
            read_sequence(section, &mut images)?;
        }
    }
    Ok(images)
}

/// Whether bitcode has the array in which clang embeds offload binaries.
pub(crate) fn in_bitcode(file: &[u8]) -> bool {
    let names = bitcode::string_table(file).ok().flatten().unwrap_or(file);
    memmem::find(names, b"llvm.embedded.object").is_some()
}

fn read_sequence(mut rest: Bytes, images: &mut Vec<Image>) -> Result<(), Error> {
    // A relocatable link may pad between the sections that it joins.
    while let Some(start) = rest.iter().position(|&byte| byte != 0) {
        let (more, size) = read_one(&rest.slice(start..))?;
        images.extend(more);
        rest = rest.slice(start + size..);
    }
    Ok(())
}

fn read_from_bitstream(file: &[u8]) -> Result<Vec<Image>, Error> {
    let mut found = Vec::new();
    for shift in 0..8 {
        let shifted: Bytes =
            file.windows(2).map(|pair| (u16::from_le_bytes([pair[0], pair[1]]) >> shift) as u8).collect();
        let mut position = 0;
        while let Some(start) = next_binary(&shifted, position) {
            position = start;
            let (images, size) = read_one(&shifted.slice(position..))?;
            found.extend(images.into_iter().map(|image| (position, image)));
            position += size;
        }
    }
    if found.is_empty() {
        return Err(Error::Unsupported("encoding of an offload binary in host bitcode".to_owned()));
    }
    found.sort_by_key(|&(position, _)| position);
    Ok(found.into_iter().map(|(_, image)| image).collect())
}

fn next_binary(bytes: &[u8], from: usize) -> Option<usize> {
    let has_version = |start: &usize| matches!(bytes[start + MAGIC.len()..], [1 | 2, 0, 0, 0, ..]);
    memmem::find_iter(&bytes[from..], MAGIC).map(|distance| from + distance).find(has_version)
}

/// The images of the first binary, and its size.
fn read_one(bytes: &Bytes) -> Result<(Vec<Image>, usize), Error> {
    let mut header = Reader::at(bytes, 0, FORMAT)?;
    if header.take(4)? != MAGIC {
        return Err(Error::Corrupt(FORMAT));
    }
    let version = header.integer(4)?;
    if !(1..=2).contains(&version) {
        return Err(Error::Unsupported(format!("version {version} of {FORMAT}")));
    }
    let binary = slice(bytes, 0, header.integer(8)?, FORMAT)?;
    let mut entries = Reader::at(&binary, header.integer(8)?, FORMAT)?;
    let count = if version == 1 { 1 } else { header.integer(8)? };
    let mut images = Vec::new();
    for _ in 0..within(count, MOST_IMAGES, "the number of images in an offload binary")? {
        images.extend(read_entry(&binary, &mut entries, version)?);
    }
    Ok((images, binary.len()))
}

fn read_entry(binary: &Bytes, entry: &mut Reader, version: u64) -> Result<Option<Image>, Error> {
    let (image_kind, offload_kind) = (entry.integer(2)? as u16, entry.integer(2)? as u16);
    let has_image = entry.integer(4)? & HAS_NO_IMAGE == 0 || version == 1;
    let mut table = Reader::at(binary, entry.integer(8)?, FORMAT)?;
    let mut strings = Vec::new();
    for _ in 0..within(entry.integer(8)?, MOST_STRINGS, "the number of strings in an offload binary")? {
        let places = [table.integer(8)?, table.integer(8)?];
        let _length_of_value = table.take(if version == 1 { 0 } else { 8 })?;
        let string = |place| {
            let text = Reader::at(binary, place, FORMAT)?.terminated_text()?;
            within(text.len() as u64, 64 << 10, "the length of a string in an offload binary")
                .map(|_| text.to_owned())
        };
        // Those of an entry with no image need not be text.
        if has_image {
            strings.push((string(places[0])?, string(places[1])?));
        }
    }
    let data = slice(binary, entry.integer(8)?, entry.integer(8)?, FORMAT)?;
    Ok(has_image.then_some(Image { image_kind, offload_kind, strings, data }))
}

/// One binary, padded so that another can follow it.
pub fn write(image: &Image) -> Vec<u8> {
    let table_offset = HEADER_SIZE + ENTRY_SIZE;
    let text_offset = table_offset + 16 * image.strings.len();
    let (mut table, mut text) = (Vec::new(), Vec::new());
    for string in image.strings.iter().flat_map(|(key, value)| [key, value]) {
        table.push(text_offset + text.len());
        text.extend(string.bytes().chain([0]));
    }
    let data_offset = (text_offset + text.len()).next_multiple_of(ALIGNMENT);
    let size = (data_offset + image.data.len()).next_multiple_of(ALIGNMENT);

    let words =
        |values: &[usize]| values.iter().flat_map(|&value| (value as u64).to_le_bytes()).collect::<Vec<_>>();
    let mut binary = [
        MAGIC,
        &VERSION.to_le_bytes(),
        &words(&[size, HEADER_SIZE, ENTRY_SIZE]),
        &image.image_kind.to_le_bytes(),
        &image.offload_kind.to_le_bytes(),
        &[0; 4],
        &words(&[table_offset, image.strings.len(), data_offset, image.data.len()]),
        &words(&table),
        &text,
    ]
    .concat();
    binary.resize(data_offset, 0);
    binary.extend_from_slice(&image.data);
    binary.resize(size, 0);
    binary
}

#[cfg(test)]
mod tests {
    use super::*;

    /// No tool that writes version 2 is packaged yet. The layout is from llvm/lib/Object/OffloadBinary.cpp.
    #[test]
    fn version_2_has_several_images_and_may_have_entries_with_none() {
        let words = |values: &[u64]| values.iter().flat_map(|value| value.to_le_bytes()).collect::<Vec<_>>();
        let entry = |flags: u64, strings, image| words(&[2 | 4 << 16 | flags << 32, strings, 1, image, 2]);
        let (table, text) = (152, 200);
        let binary = [
            [MAGIC, &2_u32.to_le_bytes()].concat(),
            words(&[224, 32, 3]),
            entry(0, table, 220),
            entry(HAS_NO_IMAGE, table, 0),
            entry(0, table + 24, 222),
            words(&[text, text + 5, 6, text, text + 12, 7]),
            b"arch\0gfx90a\0gfx1100\0abcd".to_vec(),
        ];
        let images = read(&binary.concat().into()).unwrap();
        let found: Vec<_> =
            images.iter().map(|image| (image.model(), image.string("arch"), &image.data[..])).collect();
        assert_eq!(found, [(Some("hip"), "gfx90a", &b"ab"[..]), (Some("hip"), "gfx1100", b"cd")]);
    }
}
