//! A relocatable ELF object (64-bit, little-endian), opened so that it can be edited.
//!
//! Sections keep their indexes, so nothing that refers to one needs mending. Symbols may be renamed
//! and removed: the symbol table, its strings and the relocations are written anew.
//!
//! # Invariants
//!
//! - It knows no processor, and does no I/O.
//! - An object with parts that an edit could spoil, such as section groups, is refused when it is read.

mod archive;
mod companion;
mod read;
mod replace;
mod write;

use std::borrow::Cow;

use object::elf;

pub use crate::archive::Archive;

#[derive(Debug, thiserror::Error)]
#[error("not a relocatable object that kiln can edit: {0}")]
pub struct InvalidObject(String);

pub struct Object<'a> {
    header: &'a [u8],
    pub sections: Vec<Section<'a>>,
    pub symbols: Vec<Symbol<'a>>,
}

pub struct Section<'a> {
    pub name: &'a [u8],
    pub data: Cow<'a, [u8]>,
    /// The relocations that apply to this section.
    pub relocations: Vec<Relocation>,
    /// What follows `data`, by offset. It may be too large to copy twice.
    appended: Vec<(usize, &'a [u8])>,
    header: elf::SectionHeader64<object::LittleEndian>,
}

#[derive(Clone, Copy, Debug)]
pub struct Relocation {
    pub offset: u64,
    /// An index into [`Object::symbols`].
    pub symbol: usize,
    kind: elf::RelocationType,
    pub addend: i64,
}

pub struct Symbol<'a> {
    pub name: Cow<'a, [u8]>,
    /// `None` for an undefined or absolute symbol.
    pub section: Option<usize>,
    pub value: u64,
    pub size: u64,
    /// A removed symbol is not written, nor is any relocation against it.
    pub is_removed: bool,
    entry: elf::Sym64<object::LittleEndian>,
}

impl Object<'_> {
    /// Removes its symbols too, and leaves an entry that linkers pass over.
    pub fn remove_section(&mut self, index: usize) {
        let section = &mut self.sections[index];
        section.header.sh_type.set(object::LittleEndian, elf::SHT_NULL);
        section.header.sh_flags.set(object::LittleEndian, elf::SectionFlags(0));
        (section.data, section.relocations, section.appended) = Default::default();
        for symbol in self.symbols.iter_mut().filter(|symbol| symbol.section == Some(index)) {
            symbol.is_removed = true;
        }
    }
}

impl Section<'_> {
    fn size(&self) -> usize {
        self.appended.last().map_or(self.data.len(), |(offset, bytes)| offset + bytes.len())
    }

    fn has_flag(&self, flag: elf::SectionFlags) -> bool {
        self.header.sh_flags.get(object::LittleEndian) & flag == flag
    }

    fn kind(&self) -> elf::SectionType {
        self.header.sh_type.get(object::LittleEndian)
    }

    pub fn is_loaded(&self) -> bool {
        self.has_flag(elf::SHF_ALLOC)
    }

    pub fn is_code(&self) -> bool {
        self.has_flag(elf::SHF_EXECINSTR)
    }

    pub fn is_note(&self) -> bool {
        self.kind() == elf::SHT_NOTE
    }

    /// Whether a linker joins it to others of its name with no gap, and it is not compressed.
    pub fn is_plain_bytes(&self) -> bool {
        self.header.sh_addralign.get(object::LittleEndian) <= 1 && !self.has_flag(elf::SHF_COMPRESSED)
    }
}

impl Symbol<'_> {
    pub fn is_local(&self) -> bool {
        self.entry.st_bind() == elf::STB_LOCAL
    }

    pub fn is_function(&self) -> bool {
        self.entry.st_type() == elf::STT_FUNC
    }

    pub fn is_section(&self) -> bool {
        self.entry.st_type() == elf::STT_SECTION
    }

    pub fn is_defined(&self) -> bool {
        self.entry.st_shndx.get(object::LittleEndian) != elf::SHN_UNDEF
    }

    /// Turns a global definition into a reference that some other object must satisfy.
    pub fn make_undefined(&mut self) {
        (self.section, self.value, self.size) = (None, 0, 0);
        self.entry.st_shndx.set(object::LittleEndian, elf::SHN_UNDEF);
        self.entry.set_st_info(elf::STB_GLOBAL, elf::STT_NOTYPE);
    }
}
