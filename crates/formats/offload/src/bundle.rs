//! Offload bundles: one entry for the host and one for each GPU target.
//!
//! A bundle has two forms. On its own it is a table of offsets, sizes and IDs, then the data. In a
//! host object each entry is a section named after its ID, and the host's entry is a placeholder
//! for the object itself.

use bytes::Bytes;

use crate::reader::{Reader, slice, within};
use crate::{Error, compressed, elf};

pub const MAGIC: &[u8] = b"__CLANG_OFFLOAD_BUNDLE__";
pub const MOST_ENTRIES: u64 = 4096;
pub const LONGEST_ID: u64 = 4096;
const FORMAT: &str = "offload bundle";

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    /// Such as `hip-amdgcn-amd-amdhsa--gfx90a:xnack+`.
    pub id: String,
    pub data: Bytes,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Contents {
    /// A file of its own, compressed or not.
    Table(Vec<Entry>),
    /// Sections of a host object. A file that is no bundle at all has none.
    Sections(Vec<Entry>),
}

impl Contents {
    pub fn entries(&self) -> &[Entry] {
        match self {
            Self::Table(entries) | Self::Sections(entries) => entries,
        }
    }
}

pub fn read(file: &Bytes) -> Result<Contents, Error> {
    if file.starts_with(compressed::MAGIC) {
        return read_table(&compressed::decompress(file)?).map(Contents::Table);
    }
    if file.starts_with(MAGIC) {
        return read_table(file).map(Contents::Table);
    }
    let sections = elf::sections(file, |name| name.starts_with(MAGIC))?;
    let entries = sections.into_iter().map(|(name, data)| {
        let id = str::from_utf8(&name[MAGIC.len()..]).map_err(|_| Error::Corrupt(FORMAT))?;
        Ok(Entry { id: id.to_owned(), data })
    });
    entries.collect::<Result<_, _>>().map(Contents::Sections)
}

fn read_table(file: &Bytes) -> Result<Vec<Entry>, Error> {
    let mut table = Reader::at(file, 0, FORMAT)?;
    if table.take(MAGIC.len() as u64)? != MAGIC {
        return Err(Error::Corrupt(FORMAT));
    }
    let mut entries = Vec::new();
    for _ in 0..within(table.integer(8)?, MOST_ENTRIES, "the number of entries in an offload bundle")? {
        let (offset, size) = (table.integer(8)?, table.integer(8)?);
        // LLVM 15 does not pad the file out to an empty entry at its end.
        let offset = if size == 0 { 0 } else { offset };
        let id_length = within(table.integer(8)?, LONGEST_ID, "the length of an offload bundle's ID")?;
        entries
            .push(Entry { id: table.text(id_length)?.to_owned(), data: slice(file, offset, size, FORMAT)? });
    }
    Ok(entries)
}

/// A bundle in which each entry's data starts at a multiple of `alignment`.
pub fn write(entries: &[Entry], alignment: usize) -> Vec<u8> {
    let mut bundle = [MAGIC, &(entries.len() as u64).to_le_bytes()].concat();
    let mut end = bundle.len() + entries.iter().map(|entry| 24 + entry.id.len()).sum::<usize>();
    let mut offsets = Vec::new();
    for entry in entries {
        let offset = end.next_multiple_of(alignment.max(1));
        end = offset + entry.data.len();
        offsets.push(offset);
        for field in [offset, entry.data.len(), entry.id.len()] {
            bundle.extend((field as u64).to_le_bytes());
        }
        bundle.extend(entry.id.as_bytes());
    }
    bundle.reserve(end - bundle.len());
    for (entry, offset) in entries.iter().zip(offsets) {
        bundle.resize(offset, 0);
        bundle.extend_from_slice(&entry.data);
    }
    bundle
}

/// An entry's ID, taken apart. Releases of clang spell one ID in several ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Id<'a> {
    /// `host`, `hip` or `openmp`.
    pub kind: &'a str,
    pub architecture: &'a str,
    /// Such as `gfx90a:xnack+`. Empty for the host.
    pub target: &'a str,
}

impl<'a> Id<'a> {
    pub fn parse(id: &'a str) -> Self {
        let mut parts = id.splitn(5, '-');
        let mut next = || parts.next().unwrap_or_default();
        let (kind, architecture, _vendor, _system, rest) = (next(), next(), next(), next(), next());
        let target = rest.strip_prefix("unknown-").or_else(|| rest.strip_prefix('-')).unwrap_or(rest);
        match kind {
            "host" => Self { kind, architecture, target: "" },
            "hipv4" => Self { kind: "hip", architecture, target },
            _ => Self { kind, architecture, target },
        }
    }

    pub fn is_host(&self) -> bool {
        self.kind == "host"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_an_id_is_the_same_id() {
        for target in ["gfx90a:sramecc-:xnack+", "gfx10-3-generic"] {
            for prefix in
                ["hip-amdgcn-amd-amdhsa-", "hipv4-amdgcn-amd-amdhsa--", "hip-amdgcn-amd-amdhsa-unknown-"]
            {
                let id = format!("{prefix}{target}");
                assert_eq!(Id::parse(&id), Id { kind: "hip", architecture: "amdgcn", target });
            }
        }
        assert_eq!(Id::parse("host-x86_64-pc-linux-gnu-"), Id::parse("host-x86_64-unknown-linux"));
    }
}
