//! The constants of a module's initialisers, and the bytes that a plain one has in memory.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;

use super::stream::{Block, CORRUPT, SharedAbbreviations};
use super::types::{Shape, TypeId, Types};
use super::write::Writer;
use crate::Error;
use crate::reader::within;

// From llvm/include/llvm/Bitcode/LLVMBitCodes.h.
const SET_TYPE: u64 = 1;
const NULL: u64 = 2;
const UNDEF: u64 = 3;
const INTEGER: u64 = 4;
const FLOAT: u64 = 6;
const AGGREGATE: u64 = 7;
const STRING: u64 = 8;
const TERMINATED_STRING: u64 = 9;
const DATA: u64 = 22;
const POISON: u64 = 26;

/// In bytes, of one module's operands, and of its tables.
pub const MAX_SIZE: u64 = 2 << 30;
/// The least that an element takes in IR text, as `i8 0, ` does, unless it is a string's.
const SHORTEST_ELEMENT: u64 = 6;

/// The number by which the module refers to a global or a constant.
pub type ValueId = u64;

#[derive(Default)]
pub struct Constants {
    first: ValueId,
    records: Vec<Constant>,
    /// Those of all records. The elements of plain data have their own size, and all others eight bytes.
    operands: Bytes,
}

struct Constant {
    value_type: TypeId,
    code: u64,
    /// Within [`MAX_SIZE`].
    operands: Range<u32>,
}

impl Constants {
    pub fn read(
        block: &Block,
        shared: &SharedAbbreviations,
        types: &Types,
        first: ValueId,
    ) -> Result<Self, Error> {
        let (mut entries, mut records, mut operands) = (block.open(shared), Vec::new(), Vec::new());
        let mut current_type = None;
        loop {
            let (start, number_size) = (operands.len(), current_type.and_then(|id| types.number_size(id)));
            let keep = |code, operand: u64| {
                operands.extend_from_slice(&operand.to_le_bytes());
                operands.truncate(operands.len() - 8 + operand_size(code, number_size));
            };
            match entries.next_record(keep)? {
                None => return Ok(Self { first, records, operands: operands.into() }),
                Some(SET_TYPE) => current_type = Some(number(&operands.split_off(start)) as TypeId),
                Some(code) => {
                    let end = within(operands.len() as u64, MAX_SIZE, "the size of a module's constants")?;
                    let value_type = current_type.ok_or(CORRUPT)?;
                    records.push(Constant { value_type, code, operands: start as u32..end as u32 });
                }
            }
        }
    }

    /// The members of an aggregate, plain or not.
    pub fn members(&self, id: ValueId) -> impl Iterator<Item = ValueId> {
        let aggregate = self.get(id).filter(|constant| constant.code == AGGREGATE);
        aggregate.into_iter().flat_map(|aggregate| self.operands_of(aggregate).chunks(8).map(number))
    }

    /// The size of a plain constant that spells out its elements.
    pub fn spelt_size(&self, id: ValueId, types: &Types) -> Option<u64> {
        let constant =
            self.get(id).filter(|constant| constant.code == AGGREGATE || is_data(constant.code))?;
        Some(types.plain(constant.value_type)?.size)
    }

    /// LLVM prints it in at least this many bytes. `None` unless it is plain throughout.
    pub fn least_text_size(&self, id: ValueId, value_type: TypeId, types: &Types) -> Option<u64> {
        let mut least = 0;
        self.walk(id, value_type, 0, types, &mut |piece, _, bytes| {
            least += match types.number_size(piece.value_type).filter(|_| is_data(piece.code)) {
                Some(1) => bytes.len() as u64,
                Some(size) => bytes.len() as u64 / size * SHORTEST_ELEMENT,
                None => SHORTEST_ELEMENT,
            };
        })?;
        Some(least)
    }

    /// As a back end writes it for a little-endian target: with zeros for padding and for what is undefined.
    pub fn image(&self, id: ValueId, value_type: TypeId, types: &Types) -> Option<Bytes> {
        let (constant, size) = (self.get(id)?, types.plain(value_type)?.size as usize);
        let operands = self.operands_of(constant);
        if is_data(constant.code) && operands.len() == size {
            return Some(self.operands.slice_ref(operands));
        }
        let mut image = vec![0; size];
        self.walk(id, value_type, 0, types, &mut |_, offset, bytes| {
            image[offset as usize..][..bytes.len()].copy_from_slice(bytes)
        })?;
        Some(image.into())
    }

    /// Those in `strings` become those strings, of the type `string_type`. Every constant keeps its number.
    pub fn write(&self, types: &Types, strings: &HashMap<ValueId, &str>, string_type: TypeId) -> Writer {
        let (mut block, mut current_type) = (Writer::default(), None);
        for (constant, id) in self.records.iter().zip(self.first..) {
            let (value_type, code, operands) = match strings.get(&id) {
                Some(string) => (string_type, STRING, string.as_bytes()),
                None => (constant.value_type, constant.code, self.operands_of(constant)),
            };
            if current_type.replace(value_type) != Some(value_type) {
                block.record(SET_TYPE, [value_type as u64].into_iter());
            }
            block
                .record(code, operands.chunks(operand_size(code, types.number_size(value_type))).map(number));
        }
        block
    }

    fn get(&self, id: ValueId) -> Option<&Constant> {
        self.records.get(id.checked_sub(self.first)? as usize)
    }

    fn operands_of(&self, constant: &Constant) -> &[u8] {
        &self.operands[constant.operands.start as usize..constant.operands.end as usize]
    }

    /// Shows `visit` each piece that is no aggregate, with its offset and its bytes. Any after those are zeros.
    fn walk(
        &self,
        id: ValueId,
        value_type: TypeId,
        offset: u64,
        types: &Types,
        visit: &mut impl FnMut(&Constant, u64, &[u8]),
    ) -> Option<()> {
        let constant = self.get(id).filter(|constant| constant.value_type == value_type)?;
        let (plain, operands) = (types.plain(value_type)?, self.operands_of(constant));
        let (size, length) = (plain.size as usize, operands.len());
        let number_size = types.number_size(value_type);
        match (constant.code, &plain.shape) {
            (NULL | UNDEF | POISON, _) => visit(constant, offset, &[]),
            (FLOAT, Shape::Number) if length == 8 => visit(constant, offset, &operands[..size]),
            (INTEGER, Shape::Number) if length == 8 => {
                visit(constant, offset, &signed(number(operands)).to_le_bytes()[..size])
            }
            (DATA, _) if number_size.is_some() && length == size => visit(constant, offset, operands),
            (STRING, _) if number_size == Some(1) && length == size => visit(constant, offset, operands),
            (TERMINATED_STRING, _) if number_size == Some(1) && length + 1 == size => {
                visit(constant, offset, operands)
            }
            (AGGREGATE, &Shape::Sequence { element, stride }) if length as u64 / 8 == plain.size / stride => {
                for (member, index) in self.members(id).zip(0..) {
                    self.walk(member, element, offset + index * stride, types, visit)?;
                }
            }
            (AGGREGATE, Shape::Structure(fields)) if length / 8 == fields.len() => {
                for (member, &(field, at)) in self.members(id).zip(fields) {
                    self.walk(member, field, offset + at, types, visit)?;
                }
            }
            _ => return None,
        }
        Some(())
    }
}

fn is_data(code: u64) -> bool {
    matches!(code, STRING | TERMINATED_STRING | DATA)
}

fn operand_size(code: u64, number_size: Option<u64>) -> usize {
    number_size.filter(|_| is_data(code)).unwrap_or(8) as usize
}

fn number(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
}

/// The sign is in the lowest bit, and minus zero stands for the least number.
fn signed(operand: u64) -> i64 {
    match operand {
        1 => i64::MIN,
        _ if operand & 1 == 1 => -((operand >> 1) as i64),
        _ => (operand >> 1) as i64,
    }
}
