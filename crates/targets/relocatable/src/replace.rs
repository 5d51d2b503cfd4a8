//! Gives a variable other bytes, of any size.

use std::ops::Range;

use object::{LittleEndian, elf};

use crate::{InvalidObject, Object};

impl<'a> Object<'a> {
    /// The variable at `place` moves to the end of its section, with its aliases, and leaves zeros. Nothing else moves.
    pub fn replace_variable(
        &mut self,
        section: usize,
        place: Range<usize>,
        bytes: &'a [u8],
    ) -> Result<(), InvalidObject> {
        let is_inside = |offset: u64| place.contains(&(offset as usize));
        let names = self.symbols.iter_mut().filter(|symbol| {
            symbol.section == Some(section) && !symbol.is_section() && is_inside(symbol.value)
        });
        let (names, section): (Vec<_>, _) = (names.collect(), &mut self.sections[section]);
        // A relocation may reach a local symbol by its section and offset.
        if names.iter().any(|symbol| symbol.is_local() || symbol.value != place.start as u64)
            || section.relocations.iter().any(|relocation| is_inside(relocation.offset))
            || section.has_flag(elf::SHF_MERGE)
            || place.end > section.data.len()
        {
            return Err(InvalidObject("a variable can't be moved".into()));
        }
        let alignment = section.header.sh_addralign.get(LittleEndian).max(1);
        let offset = section.size().next_multiple_of(alignment as usize);
        section.data.to_mut()[place].fill(0);
        section.appended.push((offset, bytes));
        for symbol in names {
            (symbol.value, symbol.size) =
                (offset as u64, if symbol.size == 0 { 0 } else { bytes.len() as u64 });
        }
        Ok(())
    }
}
