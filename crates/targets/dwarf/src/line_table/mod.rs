//! Reads a unit's line table, and gives it the true lines and checksums.

mod write;

use std::borrow::Cow;

use gimli::{AttributeValue, EndianSlice, LineEncoding, LineInstruction, LittleEndian, UnitRef};
use kiln_plan::Positions;
use kiln_relocatable::Relocation;

pub use self::write::Files;
use crate::error::Unsupported;
use crate::sections::Section;

pub type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// How many operands each of the standard opcodes has. The special ones follow them.
const OPERAND_COUNTS: [u8; 12] = [0, 1, 1, 1, 1, 0, 0, 0, 1, 0, 0, 1];
const FIRST_SPECIAL: u8 = OPERAND_COUNTS.len() as u8 + 1;

/// A unit that is being read, and the truth behind its positions.
#[derive(Clone, Copy)]
pub struct Origin<'unit, 'a> {
    pub unit: UnitRef<'unit, Bytes<'a>>,
    pub positions: Option<&'a Positions>,
}

impl<'a> Origin<'_, 'a> {
    fn restored<T: Copy>(
        &self,
        value: T,
        restore: impl Fn(&'a Positions, T) -> Option<T>,
    ) -> Result<T, Unsupported> {
        self.positions
            .map_or(Some(value), |positions| restore(positions, value))
            .ok_or(Unsupported::UnknownPosition)
    }

    pub fn line(&self, line: u64) -> Result<u64, Unsupported> {
        self.restored(line, Positions::line)
    }

    pub fn text(&self, value: AttributeValue<Bytes<'a>>) -> Result<&'a [u8], Unsupported> {
        self.restored(self.unit.attr_string(value)?.slice(), Positions::text)
    }
}

#[derive(Clone, Copy)]
pub struct File<'a> {
    /// Where its unit was compiled.
    base: &'a [u8],
    /// `None` for the base itself.
    directory: Option<&'a [u8]>,
    pub name: &'a [u8],
    checksum: Option<[u8; 16]>,
    source: Option<&'a [u8]>,
}

impl<'a> File<'a> {
    /// Its directory, as a unit that was compiled in `base` must name it.
    pub fn directory_from(&self, base: &[u8]) -> Option<Cow<'a, [u8]>> {
        let directory: Cow<'a, [u8]> = match self.directory {
            directory if self.base == base || self.base.is_empty() => return directory.map(Cow::from),
            Some(directory) if directory.starts_with(b"/") => directory.into(),
            Some(directory) => [self.base, directory].join(&b'/').into(),
            None => self.base.into(),
        };
        (*directory != *base).then_some(directory)
    }
}

pub struct LineTable<'a> {
    version: u16,
    address_size: u8,
    encoding: LineEncoding,
    base: &'a [u8],
    pub files: Vec<File<'a>>,
    steps: Vec<Step>,
}

enum Step {
    /// With its true line, and how many operations it comes after the last address.
    Row {
        line: u64,
        advance: u64,
    },
    End,
    File(usize),
    Address(u64, Option<Relocation>),
    Standard(gimli::DwLns, Option<u64>),
    Discriminator(u64),
}

/// DWARF 5 has a file 0, which is the unit's own.
fn first_number(version: u16) -> u64 {
    u64::from(version < 5)
}

impl<'a> LineTable<'a> {
    pub fn read(origin: Origin<'_, 'a>, section: &Section) -> Result<Self, Unsupported> {
        let header = origin.unit.line_program.as_ref().ok_or(Unsupported::Feature("no line table"))?.header();
        let encoding = header.line_encoding();
        if header.standard_opcode_lengths().slice() != OPERAND_COUNTS
            || encoding.maximum_operations_per_instruction != 1
            || header.version() != origin.unit.header.version()
        {
            return Err(Unsupported::Feature("an unusual line table"));
        }
        let directory = |index| header.directory(index).map(|value| origin.text(value)).transpose();
        let base = directory(0)?.unwrap_or_default();
        let file = |entry: &gimli::FileEntry<Bytes<'a>>| {
            let checksum = header.file_has_md5().then(|| origin.restored(*entry.md5(), Positions::checksum));
            Ok::<_, Unsupported>(File {
                base,
                directory: directory(entry.directory_index())?.filter(|_| entry.directory_index() != 0),
                name: origin.text(entry.path_name())?,
                checksum: checksum.transpose()?,
                source: entry.source().map(|value| origin.text(value)).transpose()?,
            })
        };
        let files = header.file_names().iter().map(file).collect::<Result<_, _>>()?;
        let (version, address_size) = (header.version(), origin.unit.header.address_size());
        let mut table = Self { version, address_size, encoding, base, files, steps: Vec::new() };
        let relocations = section.relocations_in(header.offset().0, header.unit_length() + 4);
        table.read_steps(origin, header.instructions(), header, relocations)?;
        Ok(table)
    }

    fn read_steps(
        &mut self,
        origin: Origin<'_, 'a>,
        mut instructions: gimli::LineInstructions<Bytes<'a>>,
        header: &gimli::LineProgramHeader<Bytes<'a>>,
        relocations: &[Relocation],
    ) -> Result<(), Unsupported> {
        let (mut line, mut file, mut relocations) = (1_u64, 1, relocations.iter().copied());
        // Rows name their files afresh, since the file that a sequence starts with gets another number.
        let mut stated_file = None;
        while let Some(instruction) = instructions.next_instruction(header)? {
            let mut row = |line, advance| {
                if stated_file.replace(file) != Some(file) {
                    self.steps.push(Step::File(self.file_at(file)?));
                }
                Ok::<_, Unsupported>(Step::Row { line: origin.line(line)?, advance })
            };
            let step = match instruction {
                LineInstruction::Special(opcode) => {
                    let (adjusted, range) = (opcode - FIRST_SPECIAL, header.line_range());
                    line =
                        line.wrapping_add_signed(i64::from(header.line_base()) + i64::from(adjusted % range));
                    row(line, (adjusted / range).into())?
                }
                LineInstruction::Copy => row(line, 0)?,
                LineInstruction::AdvanceLine(lines) => {
                    line = line.wrapping_add_signed(lines);
                    continue;
                }
                LineInstruction::SetFile(number) => {
                    file = number;
                    continue;
                }
                LineInstruction::EndSequence => {
                    (line, file, stated_file) = (1, 1, None);
                    Step::End
                }
                LineInstruction::SetAddress(address) => Step::Address(address, relocations.next()),
                LineInstruction::SetDiscriminator(value) => Step::Discriminator(value),
                LineInstruction::AdvancePc(by) => Step::Standard(gimli::DW_LNS_advance_pc, Some(by)),
                LineInstruction::SetColumn(column) => Step::Standard(gimli::DW_LNS_set_column, Some(column)),
                LineInstruction::SetIsa(isa) => Step::Standard(gimli::DW_LNS_set_isa, Some(isa)),
                LineInstruction::ConstAddPc => Step::Standard(gimli::DW_LNS_const_add_pc, None),
                LineInstruction::NegateStatement => Step::Standard(gimli::DW_LNS_negate_stmt, None),
                LineInstruction::SetBasicBlock => Step::Standard(gimli::DW_LNS_set_basic_block, None),
                LineInstruction::SetPrologueEnd => Step::Standard(gimli::DW_LNS_set_prologue_end, None),
                LineInstruction::SetEpilogueBegin => Step::Standard(gimli::DW_LNS_set_epilogue_begin, None),
                _ => return Err(Unsupported::Feature("an unusual step in a line table")),
            };
            self.steps.push(step);
        }
        if relocations.next().is_some()
            || self.steps.iter().any(|step| matches!(step, Step::Address(_, None)))
        {
            return Err(Unsupported::Feature("a line table whose relocations are not its addresses"));
        }
        Ok(())
    }

    /// The index in [`Self::files`] of the one that has this number.
    pub fn file_at(&self, number: u64) -> Result<usize, Unsupported> {
        let index = number.checked_sub(first_number(self.version)).filter(|&at| at < self.files.len() as u64);
        index.map(|index| index as usize).ok_or(Unsupported::Feature("a file that is not listed"))
    }
}
