//! Reads an object's entries, and gives them their true positions.

use gimli::{AttributeSpecification, AttributeValue, Format, LittleEndian, SectionId, UnitType};
use kiln_plan::Positions;

use crate::entry::{Attribute, CompileUnit, Described, Entry, Pin, Value};
use crate::error::Unsupported;
use crate::line_table::{Bytes, LineTable, Origin};
use crate::sections::{Section, Sections};

/// How LLVM names the base types that it makes for expressions, which are the only entries that those refer to.
/// It puts them first. See `createBaseTypeDIEs` in llvm/lib/CodeGen/AsmPrinter/DwarfCompileUnit.cpp.
const EXPRESSION_TYPE_PREFIX: &[u8] = b"DW_ATE_";

pub fn read<'a>(
    sections: &'a Sections,
    positions: Option<&'a Positions>,
) -> Result<Described<'a>, Unsupported> {
    let load = |id| Ok::<_, Unsupported>(Bytes::new(&sections.get(id).bytes, LittleEndian));
    let dwarf = gimli::Dwarf::load(load)?;
    let mut reader = Reader {
        described: Described::default(),
        offsets: Vec::new(),
        info: sections.get(SectionId::DebugInfo),
    };
    let (mut headers, mut start) = (dwarf.units(), 0);
    while let Some(header) = headers.next()? {
        let is_usual = header.format() == Format::Dwarf32 && header.type_() == UnitType::Compilation;
        if !is_usual || !(4..=5).contains(&header.version()) {
            return Err(Unsupported::Feature("a unit of an unusual version or kind"));
        }
        let unit = dwarf.unit(header)?;
        let origin = Origin { unit: unit.unit_ref(&dwarf), positions };
        reader.read_unit(origin, start, LineTable::read(origin, sections.get(SectionId::DebugLine))?)?;
        start += unit.header.length_including_self();
    }
    let Reader { mut described, offsets, .. } = reader;
    if described.units.is_empty() && !sections.get(SectionId::DebugLine).bytes.is_empty() {
        return Err(Unsupported::Feature("lines but no unit"));
    }
    for attribute in &mut described.attributes {
        if let Value::Entry(target) = &mut attribute.value {
            *target =
                offsets.binary_search(target).or(Err(Unsupported::Feature("a reference to no entry")))?;
        }
    }
    Ok(described)
}

struct Reader<'a> {
    /// Its references are still offsets into the section.
    described: Described<'a>,
    /// Of each entry, in the section.
    offsets: Vec<usize>,
    info: &'a Section,
}

impl<'a> Reader<'a> {
    /// `start` is the unit's offset in the section.
    fn read_unit(
        &mut self,
        origin: Origin<'_, 'a>,
        start: usize,
        lines: LineTable<'a>,
    ) -> Result<(), Unsupported> {
        let (header, root) = (&origin.unit.header, self.described.entries.len());
        let (mut raw, mut open, mut pinned) = (origin.unit.entries_raw(None)?, Vec::new(), Vec::new());
        while !raw.is_empty() {
            let (offset, id) = (raw.next_offset().0, self.described.entries.len());
            let Some(abbreviation) = raw.read_abbreviation()? else {
                open.pop().into_iter().for_each(|closed: usize| self.described.entries[closed].end = id);
                continue;
            };
            let pin = Pin { offset, code_width: raw.next_offset().0 - offset };
            let (tag, first) = (abbreviation.tag(), self.described.attributes.len());
            for &specification in abbreviation.attributes() {
                let from = start + raw.next_offset().0;
                let read = raw.read_attribute(specification)?;
                let value = match meaning(origin, &read, start, &lines)? {
                    Some(value) => value,
                    None => self.copied(specification, from, start + raw.next_offset().0)?,
                };
                self.described.attributes.push(Attribute { name: read.name(), form: read.form(), value });
            }
            let attributes = first..self.described.attributes.len();
            let has_its_name = |attribute: &Attribute<'_>| matches!(attribute.value, Value::Text(name) if name.starts_with(EXPRESSION_TYPE_PREFIX));
            let is_for_expressions =
                tag == gimli::DW_TAG_base_type && self.described.attributes[first..].iter().any(has_its_name);
            if (id == root) != open.is_empty() || (is_for_expressions && id != root + pinned.len()) {
                return Err(Unsupported::Feature("an entry out of its place"));
            }
            pinned.extend((id == root || is_for_expressions).then_some(pin));
            let (unit, parent) = (self.described.units.len(), open.last().copied());
            self.described.entries.push(Entry { tag, unit, parent, end: id + 1, attributes });
            self.offsets.push(start + offset);
            open.extend(abbreviation.has_children().then_some(id));
        }
        if !open.is_empty() || pinned.is_empty() {
            return Err(Unsupported::Feature("a unit that is cut short"));
        }
        let (version, address_size) = (header.version(), header.address_size());
        self.described.units.push(CompileUnit { version, address_size, root, lines, pinned });
        Ok(())
    }

    /// A value that is written as it was read.
    fn copied(
        &self,
        specification: AttributeSpecification,
        from: usize,
        to: usize,
    ) -> Result<Value<'a>, Unsupported> {
        let (bytes, relocations) = (&self.info.bytes[from..to], self.info.relocations_in(from, to - from));
        let is_constant = match specification.form() {
            gimli::DW_FORM_data1
            | gimli::DW_FORM_data2
            | gimli::DW_FORM_data4
            | gimli::DW_FORM_data8
            | gimli::DW_FORM_data16
            | gimli::DW_FORM_sdata
            | gimli::DW_FORM_udata
            | gimli::DW_FORM_flag
            | gimli::DW_FORM_flag_present => true,
            gimli::DW_FORM_block1
            | gimli::DW_FORM_block2
            | gimli::DW_FORM_block4
            | gimli::DW_FORM_block
            | gimli::DW_FORM_exprloc => matches!(
                specification.name(),
                gimli::DW_AT_const_value
                    | gimli::DW_AT_data_member_location
                    | gimli::DW_AT_vtable_elem_location
            ),
            gimli::DW_FORM_addr
            | gimli::DW_FORM_addrx
            | gimli::DW_FORM_sec_offset
            | gimli::DW_FORM_loclistx
            | gimli::DW_FORM_rnglistx => false,
            _ => return Err(Unsupported::Feature("a value of an unusual form")),
        };
        Ok(if is_constant && relocations.is_empty() {
            Value::Constant(bytes)
        } else {
            Value::Bound { bytes, offset: from as u64, relocations }
        })
    }
}

/// `None` for a value that needs no other bytes in the new section.
fn meaning<'a>(
    origin: Origin<'_, 'a>,
    attribute: &gimli::Attribute<Bytes<'a>>,
    start: usize,
    lines: &LineTable<'a>,
) -> Result<Option<Value<'a>>, Unsupported> {
    let number = || attribute.udata_value().ok_or(Unsupported::Feature("a position that is no number"));
    Ok(Some(match (attribute.name(), attribute.raw_value()) {
        (gimli::DW_AT_decl_line | gimli::DW_AT_call_line, _) => Value::Line(origin.line(number()?)?),
        (gimli::DW_AT_decl_file | gimli::DW_AT_call_file, _) => Value::File(lines.file_at(number()?)?),
        (gimli::DW_AT_stmt_list, _) => Value::LineTable,
        (gimli::DW_AT_str_offsets_base, _) => Value::StringOffsets,
        (gimli::DW_AT_sibling, _) => return Err(Unsupported::Feature("links between siblings")),
        (_, AttributeValue::UnitRef(offset)) => Value::Entry(start + offset.0),
        (_, AttributeValue::DebugInfoRef(offset)) => Value::Entry(offset.0),
        (
            _,
            text @ (AttributeValue::String(_)
            | AttributeValue::DebugStrRef(_)
            | AttributeValue::DebugStrOffsetsIndex(_)),
        ) => Value::Text(origin.text(text)?),
        (_, AttributeValue::Sdata(value)) if attribute.form() == gimli::DW_FORM_implicit_const => {
            Value::Implicit(value)
        }
        _ => return Ok(None),
    }))
}
