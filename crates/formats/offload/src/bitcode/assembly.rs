//! The assembly in a bitcode file, which can read files that no command line names.

use super::stream::{
    self, BLOCK_INFO_BLOCK, Block, CONSTANTS_BLOCK, Entry, FORMAT, MODULE_BLOCK, Record, SharedAbbreviations,
};
use crate::Error;

// From llvm/include/llvm/Bitcode/LLVMBitCodes.h.
const FUNCTION_BLOCK: u64 = 12;
const MODULE_CODE_VERSION: u64 = 1;
const MODULE_CODE_ASM: u64 = 4;
const MODULE_CODE_FUNCTION: u64 = 8;
/// Each version of `CST_CODE_INLINEASM`, and how many operands come before the text's length.
const INLINE_ASSEMBLY_CODES: [(u64, usize); 4] = [(18, 1), (23, 1), (28, 1), (30, 2)];

/// Every piece of module-level and inline assembly, of every module in the file, in the file's
/// order. Inline assembly is a template: `$0` and `${:uid}` are not filled in.
pub fn assembly(bitcode: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
    let mut modules = Vec::new();
    for block in stream::top_level(bitcode)? {
        let block = block?;
        if block.id == MODULE_BLOCK {
            modules.push(ModuleWalk::pieces_of(&block)?);
        }
    }
    if modules.is_empty() { Err(Error::Corrupt(FORMAT)) } else { Ok(modules.concat()) }
}

#[derive(Default)]
struct ModuleWalk {
    version: u64,
    shared: SharedAbbreviations,
    has_shared: bool,
    definitions: usize,
    bodies: usize,
    pieces: Vec<Vec<u8>>,
}

impl ModuleWalk {
    fn pieces_of(module: &Block) -> Result<Vec<Vec<u8>>, Error> {
        let mut walk = Self::default();
        walk.block(module)?;
        // LLVM finds a body by its offset, and so would read one that damage hides from this walk.
        if walk.bodies == walk.definitions { Ok(walk.pieces) } else { Err(Error::Corrupt(FORMAT)) }
    }

    fn block(&mut self, block: &Block) -> Result<(), Error> {
        let mut entries = block.open(&self.shared);
        while let Some(entry) = entries.next_entry()? {
            match entry {
                Entry::Record(record) => self.record(block.id, &record)?,
                Entry::Block(inner) => match (block.id, inner.id) {
                    (MODULE_BLOCK, BLOCK_INFO_BLOCK) if !self.has_shared => {
                        (self.shared, self.has_shared) = (SharedAbbreviations::read(&inner)?, true);
                    }
                    (MODULE_BLOCK, FUNCTION_BLOCK) | (MODULE_BLOCK | FUNCTION_BLOCK, CONSTANTS_BLOCK) => {
                        self.bodies += usize::from(inner.id == FUNCTION_BLOCK);
                        self.block(&inner)?;
                    }
                    // No writer puts these anywhere else, so what a reader makes of them is unknown.
                    (_, BLOCK_INFO_BLOCK | MODULE_BLOCK | FUNCTION_BLOCK | CONSTANTS_BLOCK) => {
                        return Err(Error::Corrupt(FORMAT));
                    }
                    _ => {}
                },
            }
        }
        Ok(())
    }

    fn record(&mut self, block: u64, record: &Record) -> Result<(), Error> {
        let operand = |index| record.operands().nth(index).ok_or(Error::Corrupt(FORMAT));
        match (block, record.code) {
            (MODULE_BLOCK, MODULE_CODE_VERSION) => self.version = operand(0)?,
            (MODULE_BLOCK, MODULE_CODE_ASM) => self.pieces.push(text(record.operands())),
            (MODULE_BLOCK, MODULE_CODE_FUNCTION) => {
                // Since version 2, the place of the name comes first.
                let is_declaration = operand(if self.version >= 2 { 4 } else { 2 })? != 0;
                self.definitions += usize::from(!is_declaration);
            }
            (CONSTANTS_BLOCK, code) => {
                if let Some(&(_, before)) = INLINE_ASSEMBLY_CODES.iter().find(|(known, _)| *known == code) {
                    self.pieces
                        .push(inline_text(record.operands().skip(before)).ok_or(Error::Corrupt(FORMAT))?);
                }
            }
            _ => {}
        }
        Ok(())
    }
}

/// The text and then the constraints, each after its length, must fill the record.
fn inline_text(mut operands: impl Iterator<Item = u64>) -> Option<Vec<u8>> {
    let length = operands.next()?;
    let text = text(operands.by_ref().take(length as usize));
    (operands.next()? == operands.count() as u64).then_some(text)
}

/// LLVM too keeps the low byte of each operand.
fn text(operands: impl Iterator<Item = u64>) -> Vec<u8> {
    operands.map(|operand| operand as u8).collect()
}
