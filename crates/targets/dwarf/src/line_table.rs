//! Reads a unit's line table, and writes it with the true lines and only the files that are still named.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use gimli::{AttributeValue, EndianSlice, LineEncoding, LineInstruction, LittleEndian, UnitRef};
use indexmap::IndexSet;
use kiln_plan::Positions;
use kiln_relocatable::Relocation;

use crate::encode::{Encode, Strings};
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

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
        match self.directory {
            Some(directory) if directory.starts_with(b"/") => Some(directory.into()),
            directory if self.base == base || self.base.is_empty() => directory.map(Cow::from),
            Some(directory) => Some([self.base, directory].join(&b'/').into()),
            None => Some(self.base.into()),
        }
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

/// The files of a table that is yet to be written.
pub struct Files<'a> {
    listed: IndexSet<File<'a>, RandomState>,
    first_number: u64,
}

impl<'a> Files<'a> {
    pub fn number(&mut self, file: File<'a>) -> u64 {
        self.listed.insert_full(file).0 as u64 + self.first_number
    }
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

    pub fn new_files(&self) -> Files<'a> {
        let own = self.files.first().filter(|_| self.version >= 5);
        Files { listed: own.into_iter().copied().collect(), first_number: first_number(self.version) }
    }

    /// Appends a table like this one, with these files and any that its rows name.
    pub fn write(&self, mut files: Files<'a>, with_rows: bool, out: &mut Section, strings: &mut Strings<'a>) {
        let mut program = Section::default();
        if with_rows {
            self.write_steps(&mut files, &mut program);
        }
        let (bytes, encoding) = (&mut out.bytes, self.encoding);
        let start = bytes.len();
        bytes.offset(0);
        bytes.fixed(self.version.into(), 2);
        bytes.extend((self.version >= 5).then_some([self.address_size, 0]).into_iter().flatten());
        let header = bytes.len();
        bytes.offset(0);
        bytes.extend([encoding.minimum_instruction_length, 1, encoding.default_is_stmt.into()]);
        bytes.extend([encoding.line_base as u8, encoding.line_range, FIRST_SPECIAL]);
        bytes.extend(OPERAND_COUNTS);
        self.write_files(&files, bytes, strings);
        bytes.end_length(header);
        program.relocations.into_iter().for_each(|relocation| out.relocate(relocation, relocation.offset));
        out.bytes.extend(program.bytes);
        out.bytes.end_length(start);
    }

    fn write_files(&self, files: &Files<'a>, out: &mut Vec<u8>, strings: &mut Strings<'a>) {
        let mut directories: IndexSet<Cow<'a, [u8]>, RandomState> = IndexSet::default();
        let mut directory = |file: &File<'a>| {
            file.directory_from(self.base).map_or(0, |own| directories.insert_full(own).0 + 1)
        };
        let files: Vec<_> = files.listed.iter().map(|file| (file, directory(file) as u64)).collect();
        if self.version < 5 {
            directories.iter().for_each(|directory| out.string(directory));
            out.push(0);
            for (file, directory) in files {
                out.string(file.name);
                // Its time and its size are unknown.
                [directory, 0, 0].into_iter().for_each(|number| out.unsigned(number));
            }
            return out.push(0);
        }
        let describe = |out: &mut Vec<u8>, columns: &[(gimli::DwLnct, gimli::DwForm)], rows: usize| {
            out.push(columns.len() as u8);
            columns
                .iter()
                .flat_map(|(what, form)| [what.0, form.0])
                .for_each(|code| out.unsigned(code.into()));
            out.unsigned(rows as u64);
        };
        let mut columns = vec![(gimli::DW_LNCT_path, gimli::DW_FORM_line_strp)];
        describe(out, &columns, 1 + directories.len());
        out.offset(strings.add(self.base));
        directories.into_iter().for_each(|directory| out.offset(strings.add(directory)));

        let has_checksums = files.iter().all(|(file, _)| file.checksum.is_some());
        let has_sources = files.iter().any(|(file, _)| file.source.is_some());
        columns.push((gimli::DW_LNCT_directory_index, gimli::DW_FORM_udata));
        columns.extend(has_checksums.then_some((gimli::DW_LNCT_MD5, gimli::DW_FORM_data16)));
        columns.extend(has_sources.then_some((gimli::DW_LNCT_LLVM_source, gimli::DW_FORM_line_strp)));
        describe(out, &columns, files.len());
        for (file, directory) in files {
            out.offset(strings.add(file.name));
            out.unsigned(directory);
            out.extend(file.checksum.filter(|_| has_checksums).into_iter().flatten());
            if has_sources {
                out.offset(strings.add(file.source.unwrap_or_default()));
            }
        }
    }

    fn write_steps(&self, files: &mut Files<'a>, out: &mut Section) {
        let standard = |out: &mut Vec<u8>, opcode: gimli::DwLns, operand: Option<u64>| {
            out.push(opcode.0);
            operand.into_iter().for_each(|operand| out.unsigned(operand));
        };
        let mut last_line = 1;
        for step in &self.steps {
            match *step {
                Step::Row { line, advance } => {
                    let lines = line.wrapping_sub(std::mem::replace(&mut last_line, line)) as i64;
                    let special = self.special(lines, advance).or_else(|| {
                        out.bytes.push(gimli::DW_LNS_advance_line.0);
                        out.bytes.signed(lines);
                        self.special(0, advance)
                    });
                    if special.is_none() {
                        standard(&mut out.bytes, gimli::DW_LNS_advance_pc, Some(advance));
                    }
                    out.bytes.push(special.unwrap_or(gimli::DW_LNS_copy.0));
                }
                Step::End => {
                    out.bytes.extend([0, 1, gimli::DW_LNE_end_sequence.0]);
                    last_line = 1;
                }
                Step::File(file) => {
                    standard(&mut out.bytes, gimli::DW_LNS_set_file, Some(files.number(self.files[file])))
                }
                Step::Address(address, relocation) => {
                    out.bytes.extend([0, 1 + self.address_size, gimli::DW_LNE_set_address.0]);
                    relocation.into_iter().for_each(|relocation| out.relocate(relocation, 0));
                    out.bytes.fixed(address, self.address_size.into());
                }
                Step::Standard(opcode, operand) => standard(&mut out.bytes, opcode, operand),
                Step::Discriminator(value) => {
                    let mut operand = Vec::new();
                    operand.unsigned(value);
                    out.bytes.extend([0, 1 + operand.len() as u8, gimli::DW_LNE_set_discriminator.0]);
                    out.bytes.extend(operand);
                }
            }
        }
    }

    /// The opcode that moves on by both and adds a row, if there is one.
    fn special(&self, lines: i64, operations: u64) -> Option<u8> {
        let LineEncoding { line_base, line_range, .. } = self.encoding;
        let lines = u8::try_from(lines - i64::from(line_base)).ok().filter(|&lines| lines < line_range)?;
        u8::try_from(operations * u64::from(line_range) + u64::from(lines) + u64::from(FIRST_SPECIAL)).ok()
    }
}
