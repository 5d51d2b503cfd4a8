//! A host object that holds nothing but device code.

use object::write::{Object, Symbol, SymbolSection};
use object::{Architecture, BinaryFormat, Endianness, SectionKind, SymbolFlags, SymbolKind, SymbolScope};

use crate::Error;

#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub architecture: Architecture,
    pub endianness: Endianness,
}

/// Defines `SYMBOL_start`, `SYMBOL_end` and the absolute `SYMBOL_size`, as `objcopy` would.
pub struct Embedding<'a> {
    pub section: &'a str,
    pub writable: bool,
    pub alignment: u64,
    pub symbol: &'a str,
    pub weak: bool,
}

impl Host {
    pub fn this_machine() -> Self {
        let architecture = match std::env::consts::ARCH {
            "x86_64" => Architecture::X86_64,
            "aarch64" => Architecture::Aarch64,
            "powerpc64" => Architecture::PowerPc64,
            _ => Architecture::Unknown,
        };
        Self { architecture, endianness: Endianness::default() }
    }

    /// The first part of its triple.
    pub fn cpu(self) -> &'static str {
        match (self.architecture, self.endianness) {
            (Architecture::X86_64, _) => "x86_64",
            (Architecture::Aarch64, _) => "aarch64",
            (Architecture::PowerPc64, Endianness::Big) => "ppc64",
            (Architecture::PowerPc64, Endianness::Little) => "ppc64le",
            _ => "unknown",
        }
    }

    pub fn embed(self, contents: &[u8], embedding: &Embedding) -> Result<Vec<u8>, Error> {
        let mut object = Object::new(BinaryFormat::Elf, self.architecture, self.endianness);
        let kind = if embedding.writable { SectionKind::Data } else { SectionKind::ReadOnlyData };
        let section = object.add_section(Vec::new(), embedding.section.into(), kind);
        object.append_section_data(section, contents, embedding.alignment);
        // Without this note, the program gets an executable stack.
        object.add_section(Vec::new(), ".note.GNU-stack".into(), SectionKind::Other);
        let (inside, size) = (SymbolSection::Section(section), contents.len() as u64);
        for (suffix, section, value) in
            [("start", inside, 0), ("end", inside, size), ("size", SymbolSection::Absolute, size)]
        {
            object.add_symbol(Symbol {
                name: format!("{}_{suffix}", embedding.symbol).into(),
                value,
                size: 0,
                kind: SymbolKind::Label,
                scope: SymbolScope::Dynamic,
                weak: embedding.weak,
                section,
                flags: SymbolFlags::None,
            });
        }
        object.write().map_err(Error::about("cannot write the host object"))
    }
}
