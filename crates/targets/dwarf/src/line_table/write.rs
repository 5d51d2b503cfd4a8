//! Writes a line table, with only the files that are still named.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use gimli::LineEncoding;
use indexmap::{IndexMap, IndexSet};

use super::{FIRST_SPECIAL, File, LineTable, OPERAND_COUNTS, Step, first_number};
use crate::encode::{Encode, Strings};
use crate::sections::Section;

/// A directory, as [`File::directory_from`] gives it, and a name.
type Path<'a> = (Option<Cow<'a, [u8]>>, &'a [u8]);

/// The files of a table that is yet to be written.
pub struct Files<'a> {
    base: &'a [u8],
    listed: IndexMap<Path<'a>, File<'a>, RandomState>,
    first_number: u64,
}

impl<'a> Files<'a> {
    pub fn number(&mut self, file: File<'a>) -> u64 {
        let entry = self.listed.entry((file.directory_from(self.base), file.name));
        let index = entry.index();
        // One unit's table may have a checksum where another's has none.
        let listed = entry.or_insert(file);
        listed.checksum = listed.checksum.or(file.checksum);
        index as u64 + self.first_number
    }
}

impl<'a> LineTable<'a> {
    pub fn new_files(&self) -> Files<'a> {
        let mut files =
            Files { base: self.base, listed: IndexMap::default(), first_number: first_number(self.version) };
        if let Some(&own) = self.files.first().filter(|_| self.version >= 5) {
            files.number(own);
        }
        files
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
        let files: Vec<_> = files.listed.values().map(|file| (file, directory(file) as u64)).collect();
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
