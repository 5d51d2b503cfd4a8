//! One object's debug information, read and with its true positions.

use std::ops::Range;

use gimli::{DwAt, DwForm, DwTag};
use kiln_relocatable::Relocation;

use crate::line_table::LineTable;

/// An index into [`Described::entries`].
pub type EntryId = usize;

#[derive(Default)]
pub struct Described<'a> {
    pub units: Vec<CompileUnit<'a>>,
    /// Of all its units, each before its descendants.
    pub entries: Vec<Entry>,
    pub attributes: Vec<Attribute<'a>>,
}

pub struct CompileUnit<'a> {
    pub version: u16,
    pub address_size: u8,
    pub root: EntryId,
    pub lines: LineTable<'a>,
    /// For its first entries: the root, and the base types that expressions name by their offsets.
    pub pinned: Vec<Pin>,
}

/// The place that an entry must keep, since expressions are only copied.
#[derive(Clone, Copy)]
pub struct Pin {
    /// In its unit.
    pub offset: usize,
    /// The bytes that the code of its abbreviation takes.
    pub code_width: usize,
}

pub struct Entry {
    pub tag: DwTag,
    /// An index into [`Described::units`].
    pub unit: usize,
    pub parent: Option<EntryId>,
    /// One past its last descendant.
    pub end: EntryId,
    pub attributes: Range<usize>,
}

pub struct Attribute<'a> {
    pub name: DwAt,
    /// As it was read.
    pub form: DwForm,
    pub value: Value<'a>,
}

pub enum Value<'a> {
    Text(&'a [u8]),
    Entry(EntryId),
    Line(u64),
    /// An index into the files of its unit's line table.
    File(usize),
    /// A number that is in the abbreviation.
    Implicit(i64),
    /// Bytes that mean the same in any unit.
    Constant(&'a [u8]),
    /// Bytes that mean something only in their own unit, such as an index into its addresses.
    Bound {
        bytes: &'a [u8],
        /// Where they stood in the section, which the relocations count from.
        offset: u64,
        relocations: &'a [Relocation],
    },
    /// Where the unit's line table is.
    LineTable,
    /// Where the offsets of the unit's strings are.
    StringOffsets,
}

impl<'a> Described<'a> {
    pub fn attributes_of(&self, entry: EntryId) -> &[Attribute<'a>] {
        &self.attributes[self.entries[entry].attributes.clone()]
    }

    pub fn unit_of(&self, entry: EntryId) -> &CompileUnit<'a> {
        &self.units[self.entries[entry].unit]
    }

    pub fn pin(&self, entry: EntryId) -> Option<Pin> {
        let unit = self.unit_of(entry);
        unit.pinned.get(entry - unit.root).copied()
    }
}
