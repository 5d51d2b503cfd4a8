//! Writes a block of LLVM's bitstream, with no abbreviations.

use super::stream::{Block, END_BLOCK, ENTER_BLOCK, MAGIC, TOP_LEVEL_ID_WIDTH, UNABBREVIATED_RECORD};

/// The four fixed kinds of entry need no more.
const ID_WIDTH: u64 = 2;
const _: () = assert!(ID_WIDTH == TOP_LEVEL_ID_WIDTH);

#[derive(Default)]
pub struct Writer {
    bytes: Vec<u8>,
    /// The bits that do not fill a word yet, and their number.
    pending: u64,
    count: u64,
}

impl Writer {
    pub fn record(&mut self, code: u64, operands: impl ExactSizeIterator<Item = u64>) {
        self.fixed(UNABBREVIATED_RECORD, ID_WIDTH);
        [code, operands.len() as u64].into_iter().chain(operands).for_each(|value| self.variable(value, 6));
    }

    /// Copies a block. Its body starts on a word, here as in its own file.
    pub fn block(&mut self, block: &Block) {
        self.fixed(ENTER_BLOCK, ID_WIDTH);
        self.variable(block.id, 8);
        self.variable(block.id_width, 4);
        self.align();
        self.fixed(block.body.len() as u64 / 4, 32);
        self.bytes.extend_from_slice(block.body);
    }

    /// Adds all that `inner` has, as a block.
    pub fn nest(&mut self, id: u64, mut inner: Self) {
        inner.fixed(END_BLOCK, ID_WIDTH);
        inner.align();
        self.block(&Block { id, id_width: ID_WIDTH, body: &inner.bytes });
    }

    /// Only blocks may have been written.
    pub fn into_file(self) -> Vec<u8> {
        [MAGIC, &self.bytes].concat()
    }

    fn fixed(&mut self, value: u64, width: u64) {
        self.pending |= value << self.count;
        self.count += width;
        if self.count >= 32 {
            self.bytes.extend_from_slice(&(self.pending as u32).to_le_bytes());
            (self.pending, self.count) = (self.pending >> 32, self.count - 32);
        }
    }

    fn variable(&mut self, mut value: u64, width: u64) {
        let more = 1 << (width - 1);
        while value >= more {
            self.fixed(value & (more - 1) | more, width);
            value >>= width - 1;
        }
        self.fixed(value, width);
    }

    fn align(&mut self) {
        self.fixed(0, (32 - self.count) % 32);
    }
}
