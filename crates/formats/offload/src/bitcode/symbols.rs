//! The symbol table that LLVM appends to bitcode so that linkers need not parse the module.
//!
//! It and the string table are top-level blocks that hold one blob each.

use super::stream::{self, Entry, FORMAT, SharedAbbreviations};
use crate::Error;
use crate::reader::Reader;

// From llvm/include/llvm/Bitcode/LLVMBitCodes.h.
const STRING_TABLE_BLOCK: u64 = 23;
const SYMBOL_TABLE_BLOCK: u64 = 25;

#[derive(Debug)]
pub struct SymbolTable<'a> {
    pub triple: &'a str,
    /// Those that take part in linking: not the local ones, nor `llvm.*`.
    pub symbols: Vec<Symbol<'a>>,
    /// Whether it asks the linker for libraries, as `#pragma comment(lib)` does.
    pub names_libraries: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    pub name: &'a [u8],
    pub defined: bool,
    pub weak: bool,
    pub hidden: bool,
    /// Every user has a copy and nobody compares its address, so it need not be exported.
    pub omissible: bool,
}

impl<'a> SymbolTable<'a> {
    /// `None` if the writer left the table out, or wrote a version that is not known here.
    pub fn read(file: &'a [u8]) -> Result<Option<Self>, Error> {
        let (Some(table), Some(strings)) = (blob(file, SYMBOL_TABLE_BLOCK)?, string_table(file)?) else {
            return Ok(None);
        };
        let string =
            |field: &mut Reader| Reader::at(strings, field.integer(4)?, FORMAT)?.take(field.integer(4)?);

        let mut header = Reader::at(table, 0, FORMAT)?;
        if !(2..=4).contains(&header.integer(4)?) {
            return Ok(None);
        }
        let _producer_modules_and_comdats = header.take(24)?;
        let (mut entries, count) = (Reader::at(table, header.integer(4)?, FORMAT)?, header.integer(4)?);
        let _uncommon_fields = header.take(8)?;
        let triple = str::from_utf8(string(&mut header)?).map_err(|_| Error::Corrupt(FORMAT))?;
        let _source_coff_options_and_offset = header.take(20)?;
        let names_libraries = header.integer(4)? > 0;

        let mut symbols = Vec::new();
        for _ in 0..count {
            let (name, _ir_name_and_comdat, flags) =
                (string(&mut entries)?, entries.take(12)?, entries.integer(4)?);
            let flag = |bit: u32| flags >> bit & 1 == 1;
            let (global, llvms_own) = (flag(10), flag(11));
            if global && !llvms_own {
                symbols.push(Symbol {
                    name,
                    defined: !flag(3),
                    weak: flag(4),
                    hidden: flags & 3 == 1,
                    omissible: flag(9),
                });
            }
        }
        Ok(Some(Self { triple, symbols, names_libraries }))
    }
}

/// The names of all the module's globals, run together.
pub(crate) fn string_table(file: &[u8]) -> Result<Option<&[u8]>, Error> {
    blob(file, STRING_TABLE_BLOCK)
}

/// The blob of the first top-level block of this kind.
fn blob(file: &[u8], wanted: u64) -> Result<Option<&[u8]>, Error> {
    for block in stream::top_level(file)? {
        let block = block?;
        if block.id == wanted {
            return match block.open(&SharedAbbreviations::default()).next_entry()? {
                Some(Entry::Record(record)) if record.blob.is_some() => Ok(record.blob),
                _ => Err(Error::Corrupt(FORMAT)),
            };
        }
    }
    Ok(None)
}
