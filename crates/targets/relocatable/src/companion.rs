//! Makes an object that has only data for tools.

use std::mem::offset_of;

use object::{LittleEndian, elf};

use crate::{Object, Section};

const ENDIAN: LittleEndian = LittleEndian;

impl Object<'_> {
    /// An object for the same target with these sections, by name. They are not loaded, and it has no symbols.
    pub fn companion(&self, sections: &[(&str, Vec<u8>)]) -> Vec<u8> {
        let section = |name: usize, kind, data| {
            let mut header = self.sections[0].header;
            header.sh_name.set(ENDIAN, name as u32);
            header.sh_type.set(ENDIAN, kind);
            Section { name: b"", data, relocations: Vec::new(), appended: Vec::new(), header }
        };
        let (mut names, mut all) = (vec![0], vec![section(0, elf::SHT_NULL, Vec::new().into())]);
        for (name, data) in sections {
            all.push(section(names.len(), elf::SHT_PROGBITS, data.into()));
            names.extend(name.bytes().chain([0]));
        }
        let mut header = self.header.to_vec();
        let names_at = offset_of!(elf::FileHeader64<LittleEndian>, e_shstrndx);
        header[names_at..][..2].copy_from_slice(&(all.len() as u16).to_le_bytes());
        all.push(section(0, elf::SHT_STRTAB, names.into()));
        Object { header: &header, sections: all, symbols: Vec::new() }.write()
    }
}
