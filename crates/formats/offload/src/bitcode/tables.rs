//! Lifts *tables* out of bitcode: the large initialisers that hold only numbers.
//!
//! A table's variable gets a short string for its type and its value, the *stand-in*, which names the table's
//! digest. With opaque pointers, none of the variable's uses changes.
//!
//! But equal constants are one value, so an instruction may use the very constant that a variable does, and only
//! a reader of every instruction could tell. Such a use now has a stand-in, of the wrong type. Either LLVM refuses
//! the module, or its text shows more stand-ins than [`Lifted::variables`]. The caller must check both.

use std::collections::{BTreeMap, HashMap, HashSet};

use bytes::Bytes;
use kiln_digest::Digest;

use super::constants::{Constants, MAX_SIZE, ValueId};
use super::stream::{
    self, BLOCK_INFO_BLOCK, Block, CONSTANTS_BLOCK, CORRUPT, Entry, MODULE_BLOCK, SharedAbbreviations,
};
use super::types::{TypeId, Types};
use super::write::Writer;
use crate::Error;

// From llvm/include/llvm/Bitcode/LLVMBitCodes.h.
const OFFSETS_BLOCK: u64 = 14;
const TYPE_BLOCK: u64 = 17;
const VERSION: u64 = 1;
const VARIABLE: u64 = 7;
const OFFSET_OF_OFFSETS: u64 = 13;
/// Variables, functions, old and new aliases, and ifuncs.
const GLOBALS: [u64; 5] = [VARIABLE, 8, 9, 14, 15];
/// In a variable's record: where its type is, and the flag that says that this is its value's.
const TYPE_OPERAND: usize = 2;
const HAS_VALUE_TYPE: u64 = 2;

/// In bytes. A smaller part of a table stays, unused: it costs little, and code may well share it.
const SMALLEST_PART: u64 = 1 << 10;

pub const STAND_IN_PREFIX: &str = "__kiln_table_";
pub const STAND_IN_SIZE: usize = STAND_IN_PREFIX.len() + 2 * size_of::<Digest>();

pub struct Lifted {
    /// Only for printing: it has no offsets of functions, and its symbol table is the original's.
    pub bitcode: Vec<u8>,
    /// Their bytes in memory, on a little-endian target that aligns each number and vector to its size.
    pub tables: BTreeMap<Digest, Bytes>,
    /// How many have a stand-in.
    pub variables: usize,
}

/// The table that `bytes` stand in for.
pub fn stands_for(bytes: &[u8]) -> Option<Digest> {
    str::from_utf8(bytes).ok()?.strip_prefix(STAND_IN_PREFIX)?.parse().ok()
}

/// Lifts only what is sure to take more than `text_size` bytes as IR text. `None` if there is nothing such.
pub fn lift_tables(bitcode: &[u8], text_size: u64) -> Result<Option<Lifted>, Error> {
    let blocks = stream::top_level(bitcode)?.collect::<Result<Vec<_>, _>>()?;
    let mut modules = blocks.iter().filter(|block| block.id == MODULE_BLOCK);
    let (Some(module), None) = (modules.next(), modules.next()) else { return Ok(None) };
    let module = Module::read(module)?;

    let chosen = module.choose(text_size);
    if chosen.is_empty() {
        return Ok(None);
    }
    let (mut tables, mut stand_ins) = (BTreeMap::new(), BTreeMap::new());
    for (value, value_type) in chosen {
        let image = module.constants.image(value, value_type, &module.types).ok_or(CORRUPT)?;
        let digest = Digest::of(&image);
        stand_ins.insert(value, format!("{STAND_IN_PREFIX}{digest}"));
        tables.insert(digest, image);
    }
    let variables = module.variables().filter(|variable| stand_ins.contains_key(&variable.value)).count();

    let (mut file, mut rewritten) = (Writer::default(), Some(module.write(&stand_ins)));
    for block in &blocks {
        match rewritten.take_if(|_| block.id == MODULE_BLOCK) {
            Some(module) => file.nest(MODULE_BLOCK, module),
            None => file.block(block),
        }
    }
    Ok(Some(Lifted { bitcode: file.into_file(), tables, variables }))
}

#[derive(Default)]
struct Module<'a> {
    parts: Vec<Part<'a>>,
    types: Types,
    constants: Constants,
}

enum Part<'a> {
    Record(u64, Vec<u64>),
    Block(Block<'a>),
}

/// One that has an initialiser.
struct Variable {
    value: ValueId,
    value_type: TypeId,
    /// `None` if it has a section, whose order may matter, or if its place depends on its type.
    alignment: Option<u64>,
}

impl Variable {
    fn read(code: u64, operands: &[u64]) -> Option<Self> {
        let (VARIABLE, &[_, _, value_type, flags, value, _linkage, alignment, section, ..]) =
            (code, operands)
        else {
            return None;
        };
        let is_movable = section == 0 && flags & HAS_VALUE_TYPE != 0 && (1..=32).contains(&alignment);
        let alignment = is_movable.then(|| 1 << (alignment - 1));
        Some(Self { value: value.checked_sub(1)?, value_type: value_type as TypeId, alignment })
    }
}

impl<'a> Module<'a> {
    fn read(block: &Block<'a>) -> Result<Self, Error> {
        let (mut module, mut shared) = (Self::default(), SharedAbbreviations::default());
        let (mut entries, mut globals, mut seen) = (block.open(&shared), 0, HashSet::new());
        let unusual = || Error::Unsupported("layout of a module".into());
        while let Some(entry) = entries.next_entry()? {
            module.parts.push(match entry {
                Entry::Record(record) => {
                    let is_global = GLOBALS.contains(&record.code);
                    if record.blob.is_some()
                        || record.code == VERSION && !record.operands().eq([2])
                        || is_global && seen.contains(&CONSTANTS_BLOCK)
                    {
                        return Err(unusual());
                    }
                    globals += u64::from(is_global);
                    Part::Record(record.code, record.operands().collect())
                }
                Entry::Block(inner) => {
                    match (inner.id, seen.insert(inner.id)) {
                        (BLOCK_INFO_BLOCK | TYPE_BLOCK | CONSTANTS_BLOCK, false) => return Err(unusual()),
                        (BLOCK_INFO_BLOCK, _) => shared = SharedAbbreviations::read(&inner)?,
                        (TYPE_BLOCK, _) => module.types = Types::read(&inner, &shared)?,
                        (CONSTANTS_BLOCK, _) => {
                            module.constants = Constants::read(&inner, &shared, &module.types, globals)?
                        }
                        _ => {}
                    }
                    Part::Block(inner)
                }
            });
        }
        Ok(module)
    }

    fn variables(&self) -> impl Iterator<Item = Variable> {
        self.parts.iter().filter_map(|part| match part {
            Part::Record(code, operands) => Variable::read(*code, operands),
            Part::Block(_) => None,
        })
    }

    /// The initialisers to lift. None of them is part of one that stays.
    fn choose(&self, text_size: u64) -> BTreeMap<ValueId, TypeId> {
        let (mut chosen, mut others, mut room) = (BTreeMap::new(), Vec::new(), MAX_SIZE);
        for Variable { value, value_type, alignment } in self.variables() {
            let plain = self.types.plain(value_type).filter(|plain| {
                plain.size <= room
                    && alignment >= Some(plain.alignment)
                    && self.constants.least_text_size(value, value_type, &self.types) > Some(text_size)
            });
            match plain {
                Some(plain) => {
                    room -= plain.size;
                    chosen.insert(value, value_type);
                }
                None => others.push(value),
            }
        }
        if !chosen.is_empty() {
            let needed = self.reached(others, |_| true);
            chosen.retain(|value, _| !needed.contains(value));
        }
        chosen
    }

    /// `values` and their members at any depth, as far as `follows` allows.
    fn reached(&self, mut values: Vec<ValueId>, follows: impl Fn(ValueId) -> bool) -> HashSet<ValueId> {
        let mut reached: HashSet<_> = values.iter().copied().collect();
        while let Some(value) = values.pop() {
            values.extend(self.constants.members(value).filter(|&id| follows(id) && reached.insert(id)));
        }
        reached
    }

    fn write(mut self, stand_ins: &BTreeMap<ValueId, String>) -> Writer {
        let others = self.variables().map(|variable| variable.value).filter(|id| !stand_ins.contains_key(id));
        let needed = self.reached(others.collect(), |_| true);
        let is_dropped =
            |id| self.constants.spelt_size(id, &self.types) >= Some(SMALLEST_PART) && !needed.contains(&id);
        let mut strings = HashMap::new();
        for (&table, stand_in) in stand_ins {
            strings.extend(self.reached(vec![table], is_dropped).into_iter().map(|id| (id, &**stand_in)));
        }
        // A table may also be a part of another.
        strings.extend(stand_ins.iter().map(|(&table, stand_in)| (table, &**stand_in)));

        let (string_type, mut module) = (self.types.add_string(STAND_IN_SIZE as u64), Writer::default());
        for part in self.parts {
            match part {
                // The functions move. Without their offsets, LLVM finds them in order.
                Part::Record(OFFSET_OF_OFFSETS, _) | Part::Block(Block { id: OFFSETS_BLOCK, .. }) => {}
                Part::Record(code, mut operands) => {
                    if Variable::read(code, &operands).is_some_and(|own| stand_ins.contains_key(&own.value)) {
                        operands[TYPE_OPERAND] = string_type as u64;
                    }
                    module.record(code, operands.into_iter());
                }
                Part::Block(Block { id: TYPE_BLOCK, .. }) => module.nest(TYPE_BLOCK, self.types.write()),
                Part::Block(Block { id: CONSTANTS_BLOCK, .. }) => {
                    module.nest(CONSTANTS_BLOCK, self.constants.write(&self.types, &strings, string_type))
                }
                Part::Block(block) => module.block(&block),
            }
        }
        module
    }
}
