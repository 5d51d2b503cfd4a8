//! Offload binaries: one device image and a few strings that describe it.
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
const VERSION: u32 = 1;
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
        let (image, size) = read_one(&rest.slice(start..))?;
        images.push(image);
        rest = rest.slice(start + size..);
    }
    Ok(())
}

fn read_from_bitstream(file: &[u8]) -> Result<Vec<Image>, Error> {
    let signature = [MAGIC, &VERSION.to_le_bytes()].concat();
    let mut found = Vec::new();
    for shift in 0..8 {
        let shifted: Bytes =
            file.windows(2).map(|pair| (u16::from_le_bytes([pair[0], pair[1]]) >> shift) as u8).collect();
        let mut position = 0;
        while let Some(distance) = memmem::find(&shifted[position..], &signature) {
            position += distance;
            let (image, size) = read_one(&shifted.slice(position..))?;
            found.push((position, image));
            position += size;
        }
    }
    if found.is_empty() {
        return Err(Error::Unsupported("encoding of an offload binary in host bitcode".to_owned()));
    }
    found.sort_by_key(|&(position, _)| position);
    Ok(found.into_iter().map(|(_, image)| image).collect())
}

/// The first image, and the size of its binary.
fn read_one(bytes: &Bytes) -> Result<(Image, usize), Error> {
    let mut header = Reader::at(bytes, 0, FORMAT)?;
    if header.take(4)? != MAGIC {
        return Err(Error::Corrupt(FORMAT));
    }
    let version = header.integer(4)?;
    if version != u64::from(VERSION) {
        return Err(Error::Unsupported(format!("version {version} of {FORMAT}")));
    }
    let binary = slice(bytes, 0, header.integer(8)?, FORMAT)?;

    let mut entry = Reader::at(&binary, header.integer(8)?, FORMAT)?;
    let (image_kind, offload_kind, _flags) =
        (entry.integer(2)? as u16, entry.integer(2)? as u16, entry.take(4)?);
    let mut table = Reader::at(&binary, entry.integer(8)?, FORMAT)?;
    let mut strings = Vec::new();
    for _ in 0..within(entry.integer(8)?, MOST_STRINGS, "the number of strings in an offload binary")? {
        let mut string = || {
            let text = Reader::at(&binary, table.integer(8)?, FORMAT)?.terminated_text()?;
            within(text.len() as u64, 64 << 10, "the length of a string in an offload binary")
                .map(|_| text.to_owned())
        };
        strings.push((string()?, string()?));
    }
    let data = slice(&binary, entry.integer(8)?, entry.integer(8)?, FORMAT)?;
    Ok((Image { image_kind, offload_kind, strings, data }, binary.len()))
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
