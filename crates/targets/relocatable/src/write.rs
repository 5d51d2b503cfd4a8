//! Writes an edited object.

use std::borrow::Cow;
use std::mem::offset_of;

use object::{I64, LittleEndian, U64, bytes_of, elf};

use crate::Object;

type Header = elf::FileHeader64<LittleEndian>;
type SectionHeader = elf::SectionHeader64<LittleEndian>;
const ENDIAN: LittleEndian = LittleEndian;

/// A hint for identical code folding. It lists symbols by index.
const SHT_LLVM_ADDRSIG: elf::SectionType = elf::SectionType(0x6fff_4c03);

/// The symbols that remain.
struct SymbolTable {
    entries: Vec<u8>,
    strings: Vec<u8>,
    locals: u32,
    new_indexes: Vec<Option<u32>>,
}

impl Object<'_> {
    pub fn write(&self) -> Vec<u8> {
        let mut out = Vec::new();
        self.append_to(&mut out);
        out
    }

    pub(crate) fn append_to(&self, out: &mut Vec<u8>) {
        let (symbols, start) = (self.symbol_table(), out.len());
        let align = |out: &mut Vec<u8>| {
            let offset = (out.len() - start).next_multiple_of(8);
            out.resize(start + offset, 0);
            offset
        };
        out.extend_from_slice(self.header);
        let mut headers = Vec::new();
        let mut append = |mut header: SectionHeader, data: &[u8], appended: &[(usize, &[u8])]| {
            let offset = align(out);
            out.extend_from_slice(data);
            for (at, bytes) in appended {
                out.resize(start + offset + at, 0);
                out.extend_from_slice(bytes);
            }
            header.sh_offset.set(ENDIAN, offset as u64);
            if header.sh_type.get(ENDIAN) != elf::SHT_NOBITS {
                header.sh_size.set(ENDIAN, (out.len() - start - offset) as u64);
            }
            headers.extend_from_slice(bytes_of(&header));
        };
        let nothing = || SectionHeader {
            sh_type: Default::default(),
            sh_flags: Default::default(),
            ..self.sections[0].header
        };
        let mut strings_header = nothing();
        for section in &self.sections {
            let mut header = section.header;
            let data: Cow<'_, [u8]> = match section.kind() {
                elf::SHT_SYMTAB => {
                    strings_header.sh_name = self
                        .sections
                        .get(header.sh_link.get(ENDIAN) as usize)
                        .unwrap_or(section)
                        .header
                        .sh_name;
                    header.sh_link.set(ENDIAN, self.sections.len() as u32);
                    header.sh_info.set(ENDIAN, symbols.locals);
                    (&symbols.entries).into()
                }
                elf::SHT_RELA => self.relocation_table(header.sh_info.get(ENDIAN) as usize, &symbols).into(),
                SHT_LLVM_ADDRSIG => Cow::default(),
                _ => (&*section.data).into(),
            };
            let is_void = data.is_empty() && matches!(section.kind(), elf::SHT_RELA | SHT_LLVM_ADDRSIG);
            append(if is_void { nothing() } else { header }, &data, &section.appended);
        }
        // A table of its own, since the old one may hold the sections' names too.
        strings_header.sh_type.set(ENDIAN, elf::SHT_STRTAB);
        append(strings_header, &symbols.strings, &[]);

        let (headers_at, count) = (align(out) as u64, self.sections.len() as u16 + 1);
        out[start + offset_of!(Header, e_shoff)..][..8].copy_from_slice(&headers_at.to_le_bytes());
        out[start + offset_of!(Header, e_shnum)..][..2].copy_from_slice(&count.to_le_bytes());
        out.extend(headers);
    }

    fn symbol_table(&self) -> SymbolTable {
        let mut table =
            SymbolTable { entries: Vec::new(), strings: vec![0], locals: 0, new_indexes: Vec::new() };
        let mut count = 0;
        for symbol in &self.symbols {
            table.new_indexes.push((!symbol.is_removed).then_some(count));
            if symbol.is_removed {
                continue;
            }
            let mut entry = symbol.entry;
            entry.st_name.set(ENDIAN, if symbol.name.is_empty() { 0 } else { table.strings.len() as u32 });
            entry.st_value.set(ENDIAN, symbol.value);
            entry.st_size.set(ENDIAN, symbol.size);
            table.entries.extend_from_slice(bytes_of(&entry));
            table.strings.extend_from_slice(&symbol.name);
            table.strings.push(0);
            table.locals += u32::from(symbol.is_local());
            count += 1;
        }
        table
    }

    fn relocation_table(&self, target: usize, symbols: &SymbolTable) -> Vec<u8> {
        let mut table = Vec::new();
        for relocation in &self.sections[target].relocations {
            let Some(symbol) = symbols.new_indexes[relocation.symbol] else { continue };
            table.extend_from_slice(bytes_of(&elf::Rela64 {
                r_offset: U64::new(ENDIAN, relocation.offset),
                r_info: elf::Rela64::r_info(ENDIAN, false, symbol, relocation.kind),
                r_addend: I64::new(ENDIAN, relocation.addend),
            }));
        }
        table
    }
}
