//! A module's types, and the layout of the *plain* ones: numbers, and arrays, vectors and structures of them.

use super::stream::{Block, CORRUPT, Entry, SharedAbbreviations};
use super::write::Writer;
use crate::Error;

// From llvm/include/llvm/Bitcode/LLVMBitCodes.h.
const COUNT: u64 = 1;
const FLOAT: u64 = 3;
const DOUBLE: u64 = 4;
const INTEGER: u64 = 7;
const TYPED_POINTER: u64 = 8;
const HALF: u64 = 10;
const ARRAY: u64 = 11;
const VECTOR: u64 = 12;
const STRUCTURE: u64 = 18;
const NAME: u64 = 19;
const NAMED_STRUCTURE: u64 = 20;
const BFLOAT: u64 = 23;

/// Values are walked by recursion.
const MAX_DEPTH: u32 = 32;
const MAX_VECTOR_SIZE: u64 = 128;

pub type TypeId = usize;

/// Each number and vector is aligned to its size, and nothing is empty.
pub struct Plain {
    pub size: u64,
    pub alignment: u64,
    pub shape: Shape,
    depth: u32,
}

pub enum Shape {
    Number,
    Sequence {
        element: TypeId,
        stride: u64,
    },
    /// Each field, and its offset.
    Structure(Vec<(TypeId, u64)>),
}

#[derive(Default)]
pub struct Types {
    plain: Vec<Option<Plain>>,
    /// All but the count.
    records: Vec<(u64, Vec<u64>)>,
}

impl Types {
    pub fn read(block: &Block, shared: &SharedAbbreviations) -> Result<Self, Error> {
        let (mut types, mut entries, mut count) = (Self::default(), block.open(shared), None);
        while let Some(entry) = entries.next_entry()? {
            let Entry::Record(record) = entry else { return Err(CORRUPT) };
            let operands: Vec<u64> = record.operands().collect();
            match record.code {
                COUNT => {
                    count = operands.first().copied();
                    continue;
                }
                NAME => {}
                // A variable's type would show in each of its uses.
                TYPED_POINTER => return Err(Error::Unsupported("typed pointers".into())),
                code => types.plain.push(types.lay_out(code, &operands)),
            }
            types.records.push((record.code, operands));
        }
        if count == Some(types.plain.len() as u64) { Ok(types) } else { Err(CORRUPT) }
    }

    pub fn plain(&self, id: TypeId) -> Option<&Plain> {
        self.plain.get(id)?.as_ref()
    }

    /// The size of the elements of an array or a vector of numbers.
    pub fn number_size(&self, id: TypeId) -> Option<u64> {
        let Shape::Sequence { element, stride } = self.plain(id)?.shape else { return None };
        matches!(self.plain(element)?.shape, Shape::Number).then_some(stride)
    }

    /// Adds the type `[length x i8]`.
    pub fn add_string(&mut self, length: u64) -> TypeId {
        for (code, operands) in [(INTEGER, vec![8]), (ARRAY, vec![length, self.plain.len() as u64])] {
            self.plain.push(self.lay_out(code, &operands));
            self.records.push((code, operands));
        }
        self.plain.len() - 1
    }

    pub fn write(&self) -> Writer {
        let mut block = Writer::default();
        block.record(COUNT, [self.plain.len() as u64].into_iter());
        self.records.iter().for_each(|(code, operands)| block.record(*code, operands.iter().copied()));
        block
    }

    fn lay_out(&self, code: u64, operands: &[u64]) -> Option<Plain> {
        let number = |size| Plain { size, alignment: size, shape: Shape::Number, depth: 0 };
        let plain = match (code, operands) {
            (HALF | BFLOAT, []) => number(2),
            (FLOAT, []) => number(4),
            (DOUBLE, []) => number(8),
            (INTEGER, &[bits @ (8 | 16 | 32 | 64)]) => number(bits / 8),
            (ARRAY, &[count, element]) => self.sequence(count, element as TypeId)?,
            (VECTOR, &[count, element]) => {
                let vector = self.sequence(count, element as TypeId)?;
                (vector.size.is_power_of_two() && vector.size <= MAX_VECTOR_SIZE)
                    .then_some(Plain { alignment: vector.size, ..vector })?
            }
            (STRUCTURE | NAMED_STRUCTURE, [packed, fields @ ..]) => self.structure(fields, *packed != 0)?,
            _ => return None,
        };
        (plain.size > 0 && plain.depth <= MAX_DEPTH).then_some(plain)
    }

    fn sequence(&self, count: u64, element: TypeId) -> Option<Plain> {
        let &Plain { size: stride, alignment, depth, .. } = self.plain(element)?;
        let shape = Shape::Sequence { element, stride };
        Some(Plain { size: stride.checked_mul(count)?, alignment, shape, depth: depth + 1 })
    }

    fn structure(&self, fields: &[u64], is_packed: bool) -> Option<Plain> {
        let (mut size, mut alignment, mut depth, mut placed) = (0u64, 1, 0, Vec::new());
        for &id in fields {
            let field = self.plain(id as TypeId)?;
            let own_alignment = if is_packed { 1 } else { field.alignment };
            let offset = size.checked_next_multiple_of(own_alignment)?;
            placed.push((id as TypeId, offset));
            size = offset.checked_add(field.size)?;
            (alignment, depth) = (alignment.max(own_alignment), depth.max(field.depth + 1));
        }
        let size = size.checked_next_multiple_of(alignment)?;
        Some(Plain { size, alignment, shape: Shape::Structure(placed), depth })
    }
}
