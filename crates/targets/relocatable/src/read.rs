//! Opens an object.

use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};
use object::{LittleEndian, elf};

use crate::{InvalidObject, Object, Relocation, Section, Symbol};

type Header = elf::FileHeader64<LittleEndian>;
const ENDIAN: LittleEndian = LittleEndian;

/// One more is added on writing, and from 0xff00 on, indexes need tables of their own.
const MAX_SECTIONS: usize = 0xfefe;

impl From<object::Error> for InvalidObject {
    fn from(error: object::Error) -> Self {
        Self(error.to_string())
    }
}

impl<'a> Object<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, InvalidObject> {
        let invalid = |why: &str| InvalidObject(why.into());
        let header = Header::parse(bytes)?;
        header.endian()?;
        let table = header.sections(ENDIAN, bytes)?;
        if header.e_type(ENDIAN) != elf::ET_REL || table.len() >= MAX_SECTIONS {
            return Err(invalid("it is linked already, or has too many sections"));
        }
        let symbol_table = table.symbols(ENDIAN, bytes, elf::SHT_SYMTAB)?;
        let mut symbols = Vec::with_capacity(symbol_table.len());
        for (index, entry) in symbol_table.enumerate() {
            let section = symbol_table.symbol_section(ENDIAN, entry, index)?.map(|section| section.0);
            if section.is_some_and(|section| section >= table.len()) {
                return Err(invalid("a symbol is in no section"));
            }
            let name = symbol_table.symbol_name(ENDIAN, entry)?.into();
            let (value, size) = (entry.st_value(ENDIAN), entry.st_size(ENDIAN));
            symbols.push(Symbol { name, section, value, size, is_removed: false, entry: *entry });
        }
        let mut sections = Vec::with_capacity(table.len());
        for header in table.iter() {
            if matches!(header.sh_type(ENDIAN), elf::SHT_REL | elf::SHT_CREL | elf::SHT_GROUP) {
                return Err(invalid("it has section groups, or relocations of an unusual form"));
            }
            let (name, data) = (table.section_name(ENDIAN, header)?, header.data(ENDIAN, bytes)?.into());
            sections.push(Section {
                name,
                data,
                relocations: Vec::new(),
                appended: Vec::new(),
                header: *header,
            });
        }
        for header in table.iter() {
            let Some((entries, _)) = header.rela(ENDIAN, bytes)? else { continue };
            let target = sections
                .get_mut(header.sh_info(ENDIAN) as usize)
                .filter(|target| target.relocations.is_empty());
            let target = target.ok_or_else(|| invalid("relocations apply to no one section"))?;
            target.relocations.extend(entries.iter().map(|entry| Relocation {
                offset: entry.r_offset(ENDIAN),
                symbol: entry.r_sym(ENDIAN, false) as usize,
                kind: entry.r_type(ENDIAN, false),
                addend: entry.r_addend(ENDIAN),
            }));
            if target.relocations.iter().any(|relocation| relocation.symbol >= symbols.len()) {
                return Err(invalid("a relocation refers to no symbol"));
            }
        }
        Ok(Self { header: &bytes[..size_of::<Header>()], sections, symbols })
    }
}
