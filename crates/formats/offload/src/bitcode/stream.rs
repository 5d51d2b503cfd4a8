//! LLVM's bitstream: nested blocks of records (`llvm/docs/BitCodeFormat.rst`).
//!
//! Each block states its length, so one that is not opened costs nothing.

use std::collections::HashMap;
use std::rc::Rc;

use crate::Error;
use crate::reader::Reader;

pub const FORMAT: &str = "bitcode";
pub const CORRUPT: Error = Error::Corrupt(FORMAT);
pub const MAGIC: &[u8] = b"BC\xc0\xde";
const WRAPPER_MAGIC: &[u8] = b"\xde\xc0\x17\x0b";

// From llvm/include/llvm/Bitstream/BitCodeEnums.h.
pub const END_BLOCK: u64 = 0;
pub const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
pub const UNABBREVIATED_RECORD: u64 = 3;
const FIRST_ABBREVIATION: u64 = 4;
pub const BLOCK_INFO_BLOCK: u64 = 0;
const SET_BLOCK_RECORD: u64 = 1;
// From llvm/include/llvm/Bitcode/LLVMBitCodes.h.
pub const MODULE_BLOCK: u64 = 8;
pub const CONSTANTS_BLOCK: u64 = 11;

pub const TOP_LEVEL_ID_WIDTH: u64 = 2;
const WIDEST_FIELD: u64 = 32;
const CHAR6: &[u8; 64] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._";

pub fn is_bitcode(file: &[u8]) -> bool {
    file.starts_with(MAGIC) || file.starts_with(WRAPPER_MAGIC)
}

/// A file's top-level blocks. Nothing that follows an error has a meaning.
pub fn top_level(file: &[u8]) -> Result<impl Iterator<Item = Result<Block<'_>, Error>>, Error> {
    let mut stream = file;
    if file.starts_with(WRAPPER_MAGIC) {
        let mut header = Reader::at(file, 8, FORMAT)?;
        stream = Reader::at(file, header.integer(4)?, FORMAT)?.take(header.integer(4)?)?;
    }
    let mut bits = Bits { bytes: stream.strip_prefix(MAGIC).ok_or(CORRUPT)?, position: 0 };
    // Like LLVM, allow for padding that is too short to be a block.
    Ok(std::iter::from_fn(move || {
        (bits.left() > 64).then(|| match bits.fixed(TOP_LEVEL_ID_WIDTH)? {
            ENTER_BLOCK => bits.block(),
            _ => Err(CORRUPT),
        })
    }))
}

/// A block that has not been opened.
pub struct Block<'a> {
    pub id: u64,
    pub id_width: u64,
    pub body: &'a [u8],
}

impl<'a> Block<'a> {
    pub fn open(&self, shared: &SharedAbbreviations) -> OpenBlock<'a> {
        OpenBlock {
            bits: Bits { bytes: self.body, position: 0 },
            id_width: self.id_width,
            abbreviations: shared.0.get(&self.id).cloned().unwrap_or_default(),
            operands: Vec::new(),
        }
    }
}

pub struct OpenBlock<'a> {
    bits: Bits<'a>,
    id_width: u64,
    abbreviations: Vec<Abbreviation>,
    /// The last record's.
    operands: Vec<u64>,
}

pub enum Entry<'a, 'b> {
    Block(Block<'a>),
    Record(Record<'a, 'b>),
}

pub struct Record<'a, 'b> {
    pub code: u64,
    operands: &'b [u64],
    pub blob: Option<&'a [u8]>,
}

impl Record<'_, '_> {
    /// A writer may store the last operands as a blob.
    pub fn operands(&self) -> impl Iterator<Item = u64> {
        self.operands.iter().copied().chain(self.blob.unwrap_or_default().iter().copied().map(u64::from))
    }
}

impl<'a> OpenBlock<'a> {
    /// `None` at the block's end.
    pub fn next_entry(&mut self) -> Result<Option<Entry<'a, '_>>, Error> {
        loop {
            match self.bits.fixed(self.id_width)? {
                END_BLOCK => return self.bits.end().map(|()| None),
                ENTER_BLOCK => return Ok(Some(Entry::Block(self.bits.block()?))),
                DEFINE_ABBREVIATION => self.abbreviations.push(self.bits.abbreviation()?),
                id => return Ok(Some(Entry::Record(self.record(id)?))),
            }
        }
    }

    /// For a block that has only records, and may have huge ones: `each` is given the next record's code with each
    /// of its operands, which are not kept. Returns the code, or `None` at the block's end.
    pub fn next_record(&mut self, mut each: impl FnMut(u64, u64)) -> Result<Option<u64>, Error> {
        loop {
            match self.bits.fixed(self.id_width)? {
                END_BLOCK => return self.bits.end().map(|()| None),
                ENTER_BLOCK => return Err(CORRUPT),
                DEFINE_ABBREVIATION => self.abbreviations.push(self.bits.abbreviation()?),
                id => {
                    let (code, blob) = self.bits.record(id, &self.abbreviations, &mut each)?;
                    blob.unwrap_or_default().iter().for_each(|&byte| each(code, byte.into()));
                    return Ok(Some(code));
                }
            }
        }
    }

    fn record(&mut self, id: u64) -> Result<Record<'a, '_>, Error> {
        let Self { bits, operands, abbreviations, .. } = self;
        operands.clear();
        let (code, blob) = bits.record(id, abbreviations, |_, operand| operands.push(operand))?;
        Ok(Record { code, operands, blob })
    }
}

/// The abbreviations with which every block of a kind starts.
#[derive(Default)]
pub struct SharedAbbreviations(HashMap<u64, Vec<Abbreviation>>);

impl SharedAbbreviations {
    /// Reads a [`BLOCK_INFO_BLOCK`].
    pub fn read(block: &Block) -> Result<Self, Error> {
        let (mut shared, mut subject) = (Self::default(), None);
        let mut block = block.open(&shared);
        loop {
            match block.bits.fixed(block.id_width)? {
                END_BLOCK => return block.bits.end().map(|()| shared),
                ENTER_BLOCK => return Err(CORRUPT),
                DEFINE_ABBREVIATION => {
                    shared.0.entry(subject.ok_or(CORRUPT)?).or_default().push(block.bits.abbreviation()?);
                }
                id => {
                    let record = block.record(id)?;
                    if record.code == SET_BLOCK_RECORD {
                        subject = record.operands().next();
                    }
                }
            }
        }
    }
}

type Abbreviation = Rc<[Field]>;

#[derive(Clone, Copy)]
enum Field {
    Literal(u64),
    Scalar(Scalar),
    Array(Scalar),
    Blob,
}

/// Each takes at least one bit, so an array can't be longer than its file.
#[derive(Clone, Copy)]
enum Scalar {
    Fixed(u64),
    Variable(u64),
    Char6,
}

struct Bits<'a> {
    bytes: &'a [u8],
    position: u64,
}

impl<'a> Bits<'a> {
    fn left(&self) -> u64 {
        (self.bytes.len() as u64 * 8).saturating_sub(self.position)
    }

    /// `width` is at most [`WIDEST_FIELD`].
    fn fixed(&mut self, width: u64) -> Result<u64, Error> {
        if width > self.left() {
            return Err(CORRUPT);
        }
        let rest = &self.bytes[(self.position / 8) as usize..];
        let window = match rest.first_chunk() {
            Some(&chunk) => u64::from_le_bytes(chunk),
            None => rest.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte)),
        };
        let value = window >> (self.position % 8) & ((1 << width) - 1);
        self.position += width;
        Ok(value)
    }

    /// Groups of `width` bits, whose highest asks for another group.
    fn variable(&mut self, width: u64) -> Result<u64, Error> {
        let (more, mut value, mut shift) = (1 << (width - 1), 0, 0);
        while shift < 64 {
            let group = self.fixed(width)?;
            value |= (group & (more - 1)) << shift;
            if group & more == 0 {
                return Ok(value);
            }
            shift += width - 1;
        }
        Err(CORRUPT)
    }

    fn scalar(&mut self, scalar: Scalar) -> Result<u64, Error> {
        match scalar {
            Scalar::Fixed(width) => self.fixed(width),
            Scalar::Variable(width) => self.variable(width),
            Scalar::Char6 => Ok(CHAR6[self.fixed(6)? as usize].into()),
        }
    }

    fn array(&mut self, element: Scalar, mut each: impl FnMut(u64)) -> Result<(), Error> {
        (0..self.variable(6)?).try_for_each(|_| self.scalar(element).map(&mut each))
    }

    /// Gives `each` the record's code with each operand. Returns the code, and the blob.
    fn record(
        &mut self,
        id: u64,
        abbreviations: &[Abbreviation],
        mut each: impl FnMut(u64, u64),
    ) -> Result<(u64, Option<&'a [u8]>), Error> {
        let fields: &[Field] = match id {
            UNABBREVIATED_RECORD => &[Field::Scalar(Scalar::Variable(6)), Field::Array(Scalar::Variable(6))],
            _ => abbreviations.get((id - FIRST_ABBREVIATION) as usize).ok_or(CORRUPT)?,
        };
        let (code, operands) = match fields {
            [Field::Literal(code), rest @ ..] => (*code, rest),
            [Field::Scalar(code), rest @ ..] => (self.scalar(*code)?, rest),
            _ => return Err(CORRUPT),
        };
        let mut blob = None;
        for &field in operands {
            match field {
                Field::Literal(value) => each(code, value),
                Field::Scalar(scalar) => each(code, self.scalar(scalar)?),
                Field::Array(element) => self.array(element, |value| each(code, value))?,
                Field::Blob => {
                    let length = self.variable(6)?;
                    blob = Some(self.aligned_bytes(length)?);
                }
            }
        }
        Ok((code, blob))
    }

    fn aligned_bytes(&mut self, count: u64) -> Result<&'a [u8], Error> {
        let start = self.position.next_multiple_of(32);
        let bytes = Reader::at(self.bytes, start / 8, FORMAT)?.take(count)?;
        self.position = (start + count * 8).next_multiple_of(32);
        Ok(bytes)
    }

    fn block(&mut self) -> Result<Block<'a>, Error> {
        let (id, id_width) = (self.variable(8)?, self.variable(4)?);
        if !(2..=WIDEST_FIELD).contains(&id_width) {
            return Err(CORRUPT);
        }
        let words = Reader::at(self.aligned_bytes(4)?, 0, FORMAT)?.integer(4)?;
        Ok(Block { id, id_width, body: self.aligned_bytes(words * 4)? })
    }

    /// A block that ends before its stated length would hide what follows.
    fn end(&self) -> Result<(), Error> {
        if self.left() < 32 { Ok(()) } else { Err(CORRUPT) }
    }

    fn abbreviation(&mut self) -> Result<Abbreviation, Error> {
        let (mut fields, mut left) = (Vec::new(), self.variable(5)?);
        while left > 0 {
            left -= 1;
            // An array, with its element, or a blob comes last, and can't be the record's code.
            let field = match self.field()? {
                Some(Field::Blob) if left > 0 || fields.is_empty() => return Err(CORRUPT),
                Some(field) => field,
                None if left == 1 && !fields.is_empty() => {
                    left = 0;
                    let Some(Field::Scalar(element)) = self.field()? else { return Err(CORRUPT) };
                    Field::Array(element)
                }
                None => return Err(CORRUPT),
            };
            fields.push(field);
        }
        Ok(fields.into())
    }

    /// `None` opens an array, whose element is the next field.
    fn field(&mut self) -> Result<Option<Field>, Error> {
        if self.fixed(1)? == 1 {
            return Ok(Some(Field::Literal(self.variable(8)?)));
        }
        Ok(Some(match self.fixed(3)? {
            encoding @ (1 | 2) => match (encoding, self.variable(5)?) {
                (_, 0) => Field::Literal(0),
                (1, width @ ..=WIDEST_FIELD) => Field::Scalar(Scalar::Fixed(width)),
                (2, width @ 2..=WIDEST_FIELD) => Field::Scalar(Scalar::Variable(width)),
                _ => return Err(CORRUPT),
            },
            3 => return Ok(None),
            4 => Field::Scalar(Scalar::Char6),
            5 => Field::Blob,
            _ => return Err(CORRUPT),
        }))
    }
}
