//! Turns the units' objects into one archive that the stock linker can link.

mod check;

use kiln_plan::{PLACEHOLDER_PREFIX, Renaming};
use kiln_relocatable::{Archive, Object};
use rayon::prelude::*;

use crate::Refusal;
use crate::functions::SCAFFOLD_SECTION;
use crate::note::{Kernel, Note};
use crate::rules::PRINTF_MARKER;

/// `s_nop 0` and `s_code_end`. They follow the code so that prefetching stays in mapped memory.
const PADDING: [u32; 2] = [0xbf80_0000, 0xbf9f_0000];

pub struct UnitObject<'a> {
    pub bytes: &'a [u8],
    pub renaming: &'a Renaming,
    /// Whether its kernels may call any function whose address is taken.
    pub calls_indirectly: bool,
    /// Where its code takes dynamic LDS to begin, which must be the end of its static LDS.
    pub dynamic_lds_address: Option<u64>,
}

/// One object, with its real names back.
struct Part<'a> {
    unit: &'a UnitObject<'a>,
    object: Object<'a>,
    note: Note,
    note_section: usize,
    probes: Vec<Kernel>,
}

pub fn join(units: &[UnitObject<'_>]) -> Result<Vec<u8>, Refusal> {
    let opened: Vec<_> = units.par_iter().map(Part::open).collect();
    let mut parts = opened.into_iter().collect::<Result<Vec<_>, _>>()?;
    check::check(&parts)?;

    // AMD's runtime may silently drop kernels when a code object has more than one note.
    let mut note = Note::default();
    for part in &mut parts {
        part.drop_scaffold()?;
        note.append(std::mem::take(&mut part.note))?;
    }
    note.printf.retain(|format| format.as_str() != Some(PRINTF_MARKER));
    let mut note = Some(note.into_section()?);

    let last_with_code = parts.iter().rposition(Part::has_code);
    let mut archive = Archive::default();
    for (index, part) in parts.iter_mut().enumerate() {
        match note.take() {
            Some(note) => part.object.sections[part.note_section].data = note.into(),
            None => part.remove_section(part.note_section),
        }
        if Some(index) != last_with_code {
            part.trim_padding();
        }
        archive.add(&part.object.write());
    }
    Ok(archive.into_bytes())
}

impl<'a> Part<'a> {
    fn open(unit: &'a UnitObject<'a>) -> Result<Self, Refusal> {
        let mut object = Object::read(unit.bytes)?;
        let (mut note, note_section) = Note::read(&object)?;
        let holds_name = |data: &[u8]| memchr::memmem::find(data, PLACEHOLDER_PREFIX.as_bytes()).is_some();
        if object
            .sections
            .iter()
            .any(|section| section.is_loaded() && !section.is_note() && holds_name(&section.data))
        {
            return Err(Refusal("the compiler wrote a symbol's name into the program's data".into()));
        }
        for symbol in &mut object.symbols {
            if let std::borrow::Cow::Owned(name) = unit.renaming.apply(&symbol.name) {
                symbol.name = name.into();
            }
        }
        for kernel in &mut note.kernels {
            kernel.rename(|text| unit.renaming.apply(text).into_owned())?;
        }
        let mut part = Self { unit, object, note, note_section, probes: Vec::new() };
        let kernels = std::mem::take(&mut part.note.kernels);
        let is_probe = |kernel: &Kernel| {
            part.object.symbols.iter().any(|s| part.is_scaffold(s.section) && *s.name == *kernel.name())
        };
        (part.probes, part.note.kernels) = kernels.into_iter().partition(is_probe);
        Ok(part)
    }

    fn is_scaffold(&self, section: Option<usize>) -> bool {
        section.is_some_and(|section| self.object.sections[section].name == SCAFFOLD_SECTION.as_bytes())
    }

    fn has_code(&self) -> bool {
        self.object
            .symbols
            .iter()
            .any(|symbol| symbol.is_function() && symbol.is_defined() && !symbol.is_removed)
    }

    /// Calls to a stand-in become calls to the real function. Probes go, with their descriptors.
    fn drop_scaffold(&mut self) -> Result<(), Refusal> {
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
            let is_probes = |probe: &Kernel| {
                symbol.name.strip_prefix(probe.name()).is_some_and(|rest| rest.starts_with(b"."))
            };
            match symbol.section {
                Some(section) if scaffold.contains(&section) && is_called && symbol.is_local() => {
                    return Err(Refusal("a call was bound to its stand-in".into()));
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
                self.remove_section(section);
            }
        }
        Ok(())
    }

    fn remove_section(&mut self, section: usize) {
        self.object.sections[section].remove();
        for symbol in self.object.symbols.iter_mut().filter(|symbol| symbol.section == Some(section)) {
            symbol.is_removed = true;
        }
    }

    /// Each object ends in up to a kilobyte of padding, and only the last one's is needed.
    fn trim_padding(&mut self) {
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
                section.data.to_mut().truncate(end);
            }
        }
    }
}
