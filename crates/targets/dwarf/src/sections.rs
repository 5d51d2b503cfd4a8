//! Takes the debug sections out of an object, and puts the new ones in.

use gimli::SectionId;
use kiln_relocatable::{Object, Relocation};

use crate::error::Unsupported;

const REWRITTEN: [SectionId; 6] = [
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugAbbrev,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
    SectionId::DebugLineStr,
];

/// They hold no line, and no offset into a section that is rewritten.
const UNTOUCHED: [SectionId; 6] = [
    SectionId::DebugAddr,
    SectionId::DebugFrame,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
];

#[derive(Default)]
pub struct Section {
    pub bytes: Vec<u8>,
    /// In order of their offsets. None is against a section that is rewritten.
    pub relocations: Vec<Relocation>,
}

/// An object's sections that are to be rewritten, with the offsets between them filled in.
#[derive(Default)]
pub struct Sections {
    rewritten: [Section; REWRITTEN.len()],
    /// gimli opens no unit without its first address.
    addresses: Section,
}

/// All that an object keeps of them.
#[derive(Default)]
pub struct OwnSections {
    pub info: Section,
    pub line: Section,
}

fn place_among(ids: &[SectionId], name: &[u8]) -> Option<usize> {
    ids.iter().position(|id| id.name().as_bytes() == name)
}

impl Sections {
    pub fn of(object: &Object<'_>) -> Result<Self, Unsupported> {
        let mut sections = Self::default();
        let is_rewritten = |index: usize| place_among(&REWRITTEN, object.sections[index].name).is_some();
        for section in &object.sections {
            let unsupported = || Unsupported::Section(String::from_utf8_lossy(section.name).into());
            let Some(place) = place_among(&REWRITTEN, section.name) else {
                let is_debug = [&b".debug"[..], b".zdebug", b".apple"]
                    .iter()
                    .any(|start| section.name.starts_with(start));
                if is_debug && place_among(&UNTOUCHED, section.name).is_none() {
                    return Err(unsupported());
                }
                if section.name == SectionId::DebugAddr.name().as_bytes() {
                    sections.addresses.bytes = section.data.to_vec();
                }
                continue;
            };
            let own = &mut sections.rewritten[place];
            if !own.bytes.is_empty() || !section.is_plain_bytes() {
                return Err(unsupported());
            }
            own.bytes = section.data.to_vec();
            for relocation in &section.relocations {
                let symbol = &object.symbols[relocation.symbol];
                if symbol.section.is_some_and(is_rewritten) {
                    let offset = symbol.value.wrapping_add_signed(relocation.addend) as u32;
                    let field =
                        own.bytes.get_mut(relocation.offset as usize..).and_then(<[u8]>::first_chunk_mut);
                    *field.ok_or_else(unsupported)? = offset.to_le_bytes();
                } else {
                    own.relocations.push(*relocation);
                }
            }
            own.relocations.sort_by_key(|relocation| relocation.offset);
        }
        Ok(sections)
    }

    pub fn get(&self, id: SectionId) -> &Section {
        static EMPTY: Section = Section { bytes: Vec::new(), relocations: Vec::new() };
        match REWRITTEN.iter().position(|&own| own == id) {
            Some(place) => &self.rewritten[place],
            None if id == SectionId::DebugAddr => &self.addresses,
            None => &EMPTY,
        }
    }
}

impl Section {
    pub fn relocations_in(&self, start: usize, length: usize) -> &[Relocation] {
        let before =
            |end: usize| self.relocations.partition_point(|relocation| relocation.offset < end as u64);
        &self.relocations[before(start)..before(start + length)]
    }

    /// Adds one for what comes `ahead` bytes after the present end.
    pub fn relocate(&mut self, mut relocation: Relocation, ahead: u64) {
        relocation.offset = self.bytes.len() as u64 + ahead;
        self.relocations.push(relocation);
    }
}

pub fn replace(object: &mut Object<'_>, mut own: OwnSections) {
    for index in 0..object.sections.len() {
        let Some(place) = place_among(&REWRITTEN, object.sections[index].name) else { continue };
        let new = match REWRITTEN[place] {
            SectionId::DebugInfo => std::mem::take(&mut own.info),
            SectionId::DebugLine => std::mem::take(&mut own.line),
            _ => Section::default(),
        };
        if new.bytes.is_empty() {
            object.remove_section(index);
        } else {
            (object.sections[index].data, object.sections[index].relocations) =
                (new.bytes.into(), new.relocations);
        }
    }
}
