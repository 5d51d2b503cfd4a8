//! Turns the units' objects into one archive that the stock linker can link.

mod check;
mod limits;
mod parallel;
mod part;
mod tables;

use kiln_pipeline::SplitError;
use kiln_relocatable::Archive;
use rayon::prelude::*;

use self::parallel::try_all;
use self::part::Part;
pub use self::part::UnitObject;
use crate::note::{Note, unreadable};
use crate::rules::PRINTF_MARKER;

pub fn join(units: &[UnitObject<'_>]) -> Result<Vec<u8>, SplitError> {
    let mut parts = try_all(units.par_iter().map(Part::open))?;
    check::check(&parts)?;
    try_all(parts.par_iter().map(limits::check))?;
    try_all(parts.par_iter_mut().map(Part::drop_scaffold))?;

    // AMD's runtime may silently drop kernels when a code object has more than one note.
    let mut note = Note::default();
    for part in &mut parts {
        note.append(std::mem::take(&mut part.note))?;
    }
    note.printf.retain(|format| format.as_str() != Some(PRINTF_MARKER));
    let mut note = Some(note.into_section()?);

    let last_with_code = parts.iter().rposition(Part::has_code);
    let mut archive = Archive::default();
    if let Some(shared) = rewrite_debug_information(&mut parts)? {
        archive.add(&shared);
    }
    let followed = parts.par_iter_mut().enumerate().filter(|&(index, _)| Some(index) != last_with_code);
    followed.for_each(|(_, part)| part.trim_padding());
    for part in &mut parts {
        match note.take() {
            Some(note) => part.object.sections[part.note_section].data = note.into(),
            None => part.object.remove_section(part.note_section),
        }
        archive.add_object(&part.object);
    }
    Ok(archive.into_bytes())
}

/// Returns an object that must come first. Debug information with only true positions may stay as it is.
fn rewrite_debug_information(parts: &mut [Part<'_>]) -> Result<Option<Vec<u8>>, SplitError> {
    let inputs = parts
        .iter_mut()
        .map(|part| kiln_dwarf::Input { object: &mut part.object, positions: part.unit.positions });
    match kiln_dwarf::rewrite(&mut inputs.collect::<Vec<_>>()) {
        Err(error) if parts.iter().any(|part| part.unit.positions.is_some()) => {
            Err(SplitError::NeedsTruePositions(unreadable(error)))
        }
        result => Ok(result.unwrap_or_default()),
    }
}
