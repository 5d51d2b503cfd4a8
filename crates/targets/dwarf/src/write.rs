//! Writes the new sections.

use foldhash::HashMap;
use gimli::{DwForm, SectionId};

use crate::encode::{Encode, Strings};
use crate::entry::{Attribute, Described, Value};
use crate::error::Unsupported;
use crate::layout::{Layout, Node, NodeId, SHARED_ROOT};
use crate::line_table::Files;
use crate::sections::OwnSections;

/// Larger lengths are reserved.
const MAX_SECTION_SIZE: usize = 0xffff_ffef;

/// The forms of an index into a unit's strings, from the one that takes one byte.
const STRING_INDEXES: [DwForm; 4] =
    [gimli::DW_FORM_strx1, gimli::DW_FORM_strx2, gimli::DW_FORM_strx3, gimli::DW_FORM_strx4];

pub struct Written {
    /// The sections of the new object, by name.
    pub shared: Vec<(&'static str, Vec<u8>)>,
    pub objects: Vec<OwnSections>,
}

struct Writer<'s, 'a> {
    objects: &'s [Described<'a>],
    layout: &'s Layout,
    /// The sections that are complete, starting with the new object's.
    done: Vec<OwnSections>,
    out: OwnSections,
    /// Where the two sections of `out` will begin in the linked ones.
    info_start: usize,
    line_start: usize,
    /// Of each node that is written, in the linked section.
    offsets: Vec<usize>,
    references: Vec<Reference>,
    abbreviations: Abbreviations,
    strings: Strings<'a>,
    line_strings: Strings<'a>,
    string_offsets: Vec<u8>,
}

/// A place that is to hold a node's offset.
struct Reference {
    /// An index into [`Writer::done`].
    sections: usize,
    at: usize,
    target: NodeId,
    /// What the offset counts from.
    base: usize,
}

/// The unit that is being written.
struct Unit<'a> {
    is_shared: bool,
    /// In the linked section.
    start: usize,
    files: Files<'a>,
    /// Where the offsets of its strings begin.
    string_base: usize,
}

/// One table serves every unit.
#[derive(Default)]
struct Abbreviations {
    codes: HashMap<Vec<u8>, u64>,
    bytes: Vec<u8>,
    /// That of the entry in hand.
    shape: Vec<u8>,
}

impl Abbreviations {
    fn code(&mut self) -> u64 {
        if let Some(&known) = self.codes.get(&self.shape) {
            return known;
        }
        let code = self.codes.len() as u64 + 1;
        self.bytes.unsigned(code);
        self.bytes.extend(self.shape.iter().chain(&[0, 0]));
        self.codes.insert(self.shape.clone(), code);
        code
    }
}

pub fn write<'a>(objects: &[Described<'a>], layout: &Layout) -> Result<Written, Unsupported> {
    let (done, out, references, abbreviations, strings, line_strings, string_offsets) = Default::default();
    let offsets = vec![0; layout.nodes.len()];
    let mut writer = Writer {
        objects,
        layout,
        done,
        out,
        info_start: 0,
        line_start: 0,
        offsets,
        references,
        abbreviations,
        strings,
        line_strings,
        string_offsets,
    };
    // They get the short codes, lest they grow.
    for (object, placed) in objects.iter().zip(&layout.objects) {
        let pinned = object.units.iter().flat_map(|unit| &placed.nodes[unit.root..][..unit.pinned.len()]);
        pinned.for_each(|&id| _ = writer.abbreviation(id, false));
    }
    writer.write_units(&layout.shared_roots, true)?;
    layout.objects.iter().try_for_each(|object| writer.write_units(&object.roots, false))?;
    writer.finish()
}

fn data_form(value: u64) -> (DwForm, usize) {
    match value {
        0..=0xff => (gimli::DW_FORM_data1, 1),
        0x100..=0xffff => (gimli::DW_FORM_data2, 2),
        _ => (gimli::DW_FORM_data4, 4),
    }
}

impl<'s, 'a> Writer<'s, 'a> {
    fn write_units(&mut self, roots: &[NodeId], is_shared: bool) -> Result<(), Unsupported> {
        roots.iter().try_for_each(|&root| self.write_unit(root, is_shared))?;
        self.info_start += self.out.info.bytes.len();
        self.line_start += self.out.line.bytes.len();
        self.done.push(std::mem::take(&mut self.out));
        Ok(())
    }

    fn write_unit(&mut self, root: NodeId, is_shared: bool) -> Result<(), Unsupported> {
        let node = &self.layout.nodes[root];
        let model = self.objects[node.object].unit_of(node.entry);
        let (info, string_header) = (&mut self.out.info.bytes, self.string_offsets.len());
        let header = info.len();
        info.offset(0);
        info.fixed(model.version.into(), 2);
        if model.version >= 5 {
            info.extend([gimli::DW_UT_compile.0, model.address_size, 0, 0, 0, 0]);
            self.string_offsets.extend([0, 0, 0, 0, 5, 0, 0, 0]);
        } else {
            info.extend([0, 0, 0, 0, model.address_size]);
        }
        let (start, string_base) = (self.info_start + header, self.string_offsets.len());
        let mut unit = Unit { is_shared, start, files: model.lines.new_files(), string_base };
        let mut open = vec![std::slice::from_ref(&root).iter()];
        while let Some(siblings) = open.last_mut() {
            if let Some(&id) = siblings.next() {
                self.write_entry(&mut unit, id)?;
                open.extend(
                    Some(self.layout.nodes[id].children.iter()).filter(|children| children.len() > 0),
                );
            } else {
                open.pop();
                self.out.info.bytes.extend(open.last().map(|_| 0));
            }
        }
        self.out.info.bytes.end_length(header);
        if model.version >= 5 {
            self.string_offsets.end_length(string_header);
        }
        model.lines.write(unit.files, !is_shared, &mut self.out.line, &mut self.line_strings);
        Ok(())
    }

    fn attributes(
        &self,
        id: NodeId,
        is_shared: bool,
    ) -> impl Iterator<Item = &'s Attribute<'a>> + use<'s, 'a> {
        let node = &self.layout.nodes[id];
        let has_all = !is_shared || node.root != id;
        let all = self.objects[node.object].attributes_of(node.entry).iter();
        all.filter(move |attribute| has_all || SHARED_ROOT.contains(&attribute.name))
    }

    fn target(&self, node: &Node, entry: usize) -> NodeId {
        self.layout.objects[node.object].nodes[entry]
    }

    /// A pinned entry must keep its size, and so its forms.
    fn form(&self, node: &Node, attribute: &Attribute<'_>) -> DwForm {
        let is_pinned = || self.objects[node.object].pin(node.entry).is_some();
        match attribute.value {
            Value::Text(_) if STRING_INDEXES.contains(&attribute.form) && is_pinned() => attribute.form,
            Value::Text(_) => gimli::DW_FORM_strp,
            Value::Entry(entry) if self.layout.nodes[self.target(node, entry)].root == node.root => {
                gimli::DW_FORM_ref4
            }
            Value::Entry(_) => gimli::DW_FORM_ref_addr,
            Value::Line(line) => data_form(line).0,
            Value::File(_) => gimli::DW_FORM_udata,
            _ => attribute.form,
        }
    }

    fn abbreviation(&mut self, id: NodeId, is_shared: bool) -> u64 {
        let node = &self.layout.nodes[id];
        let mut shape = std::mem::take(&mut self.abbreviations.shape);
        shape.clear();
        shape.unsigned(self.objects[node.object].entries[node.entry].tag.0.into());
        shape.push((!node.children.is_empty()).into());
        for attribute in self.attributes(id, is_shared) {
            shape.unsigned(attribute.name.0.into());
            shape.unsigned(self.form(node, attribute).0.into());
            if let Value::Implicit(value) = attribute.value {
                shape.signed(value);
            }
        }
        self.abbreviations.shape = shape;
        self.abbreviations.code()
    }

    fn write_entry(&mut self, unit: &mut Unit<'a>, id: NodeId) -> Result<(), Unsupported> {
        let node = &self.layout.nodes[id];
        let object = &self.objects[node.object];
        let code = self.abbreviation(id, unit.is_shared);
        let offset = self.info_start + self.out.info.bytes.len();
        if object.pin(node.entry).is_some_and(|pin| unit.start + pin.offset != offset) {
            return Err(Unsupported::Feature("a base type that can't keep its place"));
        }
        self.offsets[id] = offset;
        let width = object.pin(node.entry).map_or(0, |pin| pin.code_width);
        self.out.info.bytes.padded(code, width);
        for attribute in self.attributes(id, unit.is_shared) {
            self.write_value(unit, node, attribute)?;
        }
        Ok(())
    }

    fn write_value(
        &mut self,
        unit: &mut Unit<'a>,
        node: &Node,
        attribute: &Attribute<'a>,
    ) -> Result<(), Unsupported> {
        let form = self.form(node, attribute);
        let info = &mut self.out.info;
        match attribute.value {
            Value::Text(text) => match STRING_INDEXES.iter().position(|&index| index == form) {
                Some(last_byte) => {
                    let index = (self.string_offsets.len() - unit.string_base) / 4;
                    u8::try_from(index).or(Err(Unsupported::Feature("too many base types")))?;
                    info.bytes.fixed(index as u64, last_byte + 1);
                    self.string_offsets.offset(self.strings.add(text));
                }
                None => info.bytes.offset(self.strings.add(text)),
            },
            Value::Entry(entry) => {
                let at = info.bytes.len();
                info.bytes.offset(0);
                let base = if form == gimli::DW_FORM_ref4 { unit.start } else { 0 };
                self.references.push(Reference {
                    sections: self.done.len(),
                    at,
                    target: self.target(node, entry),
                    base,
                });
            }
            Value::Line(line) => info.bytes.fixed(line, data_form(line).1),
            Value::File(file) => info
                .bytes
                .unsigned(unit.files.number(self.objects[node.object].unit_of(node.entry).lines.files[file])),
            Value::Implicit(_) => {}
            Value::Constant(bytes) => info.bytes.extend_from_slice(bytes),
            Value::Bound { bytes, offset, relocations } => {
                relocations
                    .iter()
                    .for_each(|&relocation| info.relocate(relocation, relocation.offset - offset));
                info.bytes.extend_from_slice(bytes);
            }
            Value::LineTable => info.bytes.offset(self.line_start + self.out.line.bytes.len()),
            Value::StringOffsets => info.bytes.offset(unit.string_base),
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Written, Unsupported> {
        let sizes =
            [self.info_start, self.line_start, self.strings.bytes.len(), self.line_strings.bytes.len()];
        if sizes.iter().any(|&size| size > MAX_SECTION_SIZE) {
            return Err(Unsupported::Feature("a section of over 4 GiB"));
        }
        for Reference { sections, at, target, base } in self.references {
            self.done[sections].info.bytes.set_offset(at, self.offsets[target] - base);
        }
        self.abbreviations.bytes.push(0);
        let first = self.done.remove(0);
        let shared = [
            (SectionId::DebugInfo, first.info.bytes),
            (SectionId::DebugLine, first.line.bytes),
            (SectionId::DebugAbbrev, self.abbreviations.bytes),
            (SectionId::DebugStr, self.strings.bytes),
            (SectionId::DebugStrOffsets, self.string_offsets),
            (SectionId::DebugLineStr, self.line_strings.bytes),
        ];
        let shared = shared.into_iter().filter(|(_, bytes)| !bytes.is_empty());
        Ok(Written { shared: shared.map(|(id, bytes)| (id.name(), bytes)).collect(), objects: self.done })
    }
}
