//! One unit's object, and the edits that ready it for the linker.

use std::borrow::Cow;

use foldhash::HashSet;
use kiln_pipeline::Tables;
use kiln_plan::{GHOST_PREFIX, LDS_PREFIX, NEUTRAL_TEXT_PREFIX, PLACEHOLDER_PREFIX, Positions, Renaming};
use kiln_reason::Reason;
use kiln_relocatable::Object;

use super::tables;
use crate::functions::SCAFFOLD_SECTION;
use crate::note::{self, KernelEntry, Note, unreadable};

/// `s_nop 0` and `s_code_end`. They follow the code so that prefetching stays in mapped memory.
const PADDING: [u32; 2] = [0xbf80_0000, 0xbf9f_0000];

pub struct UnitObject<'a> {
    pub bytes: &'a [u8],
    /// Those that it has stand-ins for.
    pub tables: &'a Tables,
    pub renaming: &'a Renaming,
    pub positions: Option<&'a Positions>,
    /// Whether its kernels may call any function whose address is taken.
    pub calls_indirectly: bool,
    /// Where its code takes dynamic LDS to begin, which must be the end of its static LDS.
    pub dynamic_lds_address: Option<u64>,
}

/// One object, with its real names back.
pub(super) struct Part<'a> {
    pub unit: &'a UnitObject<'a>,
    pub object: Object<'a>,
    pub note: Note,
    pub note_section: usize,
    pub probes: Vec<KernelEntry>,
}

impl<'a> Part<'a> {
    pub fn open(unit: &'a UnitObject<'a>) -> Result<Self, Reason> {
        let mut object = Object::read(unit.bytes).map_err(unreadable)?;
        tables::put_back(&mut object, unit.tables)?;
        let (note, note_section) = Note::read_renamed(&object, unit.renaming)?;
        let prefixes = [Some(PLACEHOLDER_PREFIX), unit.positions.map(|_| NEUTRAL_TEXT_PREFIX)];
        let holds_name = |data: &[u8]| {
            prefixes.iter().flatten().any(|prefix| memchr::memmem::find(data, prefix.as_bytes()).is_some())
        };
        if object
            .sections
            .iter()
            .any(|section| section.is_loaded() && !section.is_note() && holds_name(&section.data))
        {
            return Err(Reason::NameInData);
        }
        let loaded = object.sections.iter().filter(|section| section.is_loaded());
        let needed: HashSet<usize> =
            loaded.flat_map(|section| &section.relocations).map(|r| r.symbol).collect();
        for (index, symbol) in object.symbols.iter_mut().enumerate() {
            // Before LLVM 19, debug information names an LDS variable that the back end has done away with.
            let is_left_over = symbol.name.starts_with(GHOST_PREFIX.as_bytes())
                || symbol.name.starts_with(LDS_PREFIX.as_bytes()) && !needed.contains(&index);
            symbol.is_removed |= !symbol.is_defined() && is_left_over;
            if let Cow::Owned(name) = unit.renaming.apply(&symbol.name) {
                symbol.name = name.into();
            }
        }
        let mut part = Self { unit, object, note, note_section, probes: Vec::new() };
        let kernels = std::mem::take(&mut part.note.kernels);
        let is_probe = |kernel: &KernelEntry| {
            part.object.symbols.iter().any(|s| part.is_scaffold(s.section) && *s.name == *kernel.name())
        };
        (part.probes, part.note.kernels) = kernels.into_iter().partition(is_probe);
        Ok(part)
    }

    pub fn is_scaffold(&self, section: Option<usize>) -> bool {
        section.is_some_and(|section| self.object.sections[section].name == SCAFFOLD_SECTION.as_bytes())
    }

    pub fn has_scaffold(&self) -> bool {
        (0..self.object.sections.len()).any(|section| self.is_scaffold(Some(section)))
    }

    pub fn has_code(&self) -> bool {
        self.object
            .symbols
            .iter()
            .any(|symbol| symbol.is_function() && symbol.is_defined() && !symbol.is_removed)
    }

    /// Calls to a stand-in become calls to the real function. Probes go, with their descriptors.
    pub fn drop_scaffold(&mut self) -> Result<(), Reason> {
        let scaffold: Vec<usize> =
            (0..self.object.sections.len()).filter(|&index| self.is_scaffold(Some(index))).collect();
        if scaffold.is_empty() {
            return Ok(());
        }
        let mut is_called = vec![false; self.object.symbols.len()];
        let code = self
            .object
            .sections
            .iter()
            .enumerate()
            .filter(|(index, section)| section.is_code() && !scaffold.contains(index));
        code.flat_map(|(_, section)| &section.relocations)
            .for_each(|relocation| is_called[relocation.symbol] = true);
        let mut emptied = scaffold.clone();
        for (symbol, is_called) in self.object.symbols.iter_mut().zip(is_called) {
            let is_probes = |probe: &KernelEntry| {
                symbol.name.strip_prefix(probe.name()).is_some_and(|rest| rest.starts_with(b"."))
            };
            match symbol.section {
                Some(section) if scaffold.contains(&section) && is_called && symbol.is_local() => {
                    return Err(Reason::CallBoundToStandIn { function: note::symbol(&symbol.name) });
                }
                Some(section) if scaffold.contains(&section) && is_called => symbol.make_undefined(),
                Some(section) if scaffold.contains(&section) => symbol.is_removed = true,
                section if self.probes.iter().any(is_probes) => {
                    symbol.is_removed = true;
                    emptied.extend(section);
                }
                _ => {}
            }
        }
        for section in emptied {
            let mut targets = self
                .object
                .sections
                .iter()
                .flat_map(|section| &section.relocations)
                .map(|r| &self.object.symbols[r.symbol]);
            let mut named = self.object.symbols.iter().filter(|symbol| !symbol.is_section());
            let is_here =
                |symbol: &kiln_relocatable::Symbol<'_>| symbol.section == Some(section) && !symbol.is_removed;
            if !targets.any(is_here) && !named.any(is_here) {
                self.object.remove_section(section);
            }
        }
        Ok(())
    }

    /// Each object ends in up to a kilobyte of padding, and only the last one's is needed.
    pub fn trim_padding(&mut self) {
        let mut ends = vec![0; self.object.sections.len()];
        for symbol in &self.object.symbols {
            if let Some(section) = symbol.section {
                ends[section] = ends[section].max(symbol.value.saturating_add(symbol.size) as usize);
            }
        }
        for (section, end) in
            self.object.sections.iter_mut().zip(ends).filter(|(section, _)| section.is_code())
        {
            let is_padding = |word: &[u8]| PADDING.iter().any(|padding| padding.to_le_bytes() == word);
            if section.data.get(end..).is_some_and(|tail| tail.chunks(4).all(is_padding)) {
                match &mut section.data {
                    Cow::Borrowed(data) => *data = &data[..end],
                    Cow::Owned(data) => data.truncate(end),
                }
            }
        }
    }
}
