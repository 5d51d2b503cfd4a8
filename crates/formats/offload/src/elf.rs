//! Named sections of a host object.

use bytes::Bytes;
use object::elf::{ELFMAG, ET_REL, FileHeader64};
use object::read::elf::{FileHeader, SectionHeader};
use object::{Endianness, FileKind};

use crate::Error;

pub type Section<'a> = (&'a [u8], Bytes);

/// The sections of a relocatable 64-bit object whose names are `wanted`. Other files have none.
pub fn sections(file: &Bytes, wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<Section<'_>>, Error> {
    if !file.starts_with(&ELFMAG) || matches!(FileKind::parse(&file[..]), Ok(FileKind::Elf32)) {
        return Ok(Vec::new());
    }
    read(file, wanted).map_err(|_| Error::Corrupt("ELF object"))
}

fn read(file: &Bytes, wanted: impl Fn(&[u8]) -> bool) -> object::Result<Vec<Section<'_>>> {
    let header = FileHeader64::<Endianness>::parse(&file[..])?;
    let endian = header.endian()?;
    let mut found = Vec::new();
    if header.e_type(endian) == ET_REL {
        let table = header.sections(endian, &file[..])?;
        for section in table.iter().skip(1) {
            let name = table.section_name(endian, section)?;
            if wanted(name) {
                found.push((name, file.slice_ref(section.data(endian, &file[..])?)));
            }
        }
    }
    Ok(found)
}
