//! The symbol table that LLVM appends to bitcode so that linkers need not parse the module.
//!
//! Bitcode is a sequence of blocks, each of which states its length. The symbol table and the
//! string table are blocks that hold one blob each, and a blob is plain bytes.

use crate::Error;
use crate::reader::Reader;

const MAGIC: &[u8] = b"BC\xc0\xde";
const FORMAT: &str = "bitcode";
const STRING_TABLE_BLOCK: u64 = 23;
const SYMBOL_TABLE_BLOCK: u64 = 25;

pub fn is_bitcode(file: &[u8]) -> bool {
    file.starts_with(MAGIC)
}

#[derive(Debug)]
pub struct SymbolTable<'a> {
    pub triple: &'a str,
    /// Those that take part in linking: not the local ones, nor `llvm.*`.
    pub symbols: Vec<Symbol<'a>>,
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
        Ok(Some(Self { triple, symbols }))
    }
}

/// The names of all the module's globals, run together.
pub(crate) fn string_table(file: &[u8]) -> Result<Option<&[u8]>, Error> {
    blob(file, STRING_TABLE_BLOCK)
}

/// The blob of the first top-level block of this kind.
fn blob(file: &[u8], wanted: u64) -> Result<Option<&[u8]>, Error> {
    let mut blocks = Reader::at(file, MAGIC.len() as u64, FORMAT)?;
    while blocks.rest().len() > 8 {
        // Two bits that say "enter a block", then its ID and the width of its abbreviation IDs.
        let (opening, words) = (blocks.integer(4)?, blocks.integer(4)?);
        if opening & 3 != 1 {
            break;
        }
        let block = blocks.take(words * 4)?;
        if opening >> 2 & 0xff == wanted {
            return blob_of(block, opening >> 10 & 0xf).map(Some);
        }
    }
    Ok(None)
}

fn blob_of(block: &[u8], id_width: u64) -> Result<&[u8], Error> {
    let bit = |index: u64| block.get(index as usize / 8).map(|byte| u64::from(byte >> (index % 8) & 1));
    // Skip the abbreviation "literal 1, blob" (18 bits) and the two IDs. The blob's length follows,
    // five bits at a time, each group with a sixth bit that asks for more.
    let (mut position, mut length) = (18 + 2 * id_width, 0);
    for shift in (0..40).step_by(5) {
        let group = (0..6).try_fold(0, |group, index| Some(group | bit(position + index)? << index));
        let group = group.ok_or(Error::Corrupt(FORMAT))?;
        position += 6;
        length |= (group & 31) << shift;
        if group < 32 {
            return Reader::at(block, position.next_multiple_of(32) / 8, FORMAT)?.take(length);
        }
    }
    Err(Error::Corrupt(FORMAT))
}
