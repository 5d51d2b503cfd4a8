//! Rewrites the debug information of a link's objects, before the linker sees them.
//!
//! Each object was made alone, so it may have [neutral positions](kiln_plan::Positions), and it describes
//! every type that it uses. The rewrite puts in the true positions, and moves the types and the descriptions of
//! inlined functions into one more object, which has each once. As in the stock link, an entry then refers to
//! another compile unit's.
//!
//! # Invariants
//!
//! - It does no I/O, and knows no processor.
//! - Code, addresses, location lists and range lists are left as they are, with their relocations.
//! - Two entries become one only if they, their scopes and all that they refer to are alike.
//! - A section, a form or a position that it doesn't know is an error, and then no object is changed.
//! - Offsets into the rewritten sections are final. The linker must be given the new object and then the
//!   others, in order, and no other debug information.

mod encode;
mod entry;
mod error;
mod layout;
mod line_table;
mod pieces;
mod read;
mod sections;
mod write;

use kiln_plan::Positions;
use kiln_relocatable::Object;
use rayon::prelude::*;

pub use crate::error::Unsupported;
use crate::layout::Layout;
use crate::pieces::Pieces;
use crate::sections::Sections;

pub struct Input<'a, 'bytes> {
    pub object: &'a mut Object<'bytes>,
    /// `None` if its positions are true already.
    pub positions: Option<&'a Positions>,
}

/// Returns the object that must be linked first, unless there is no debug information.
pub fn rewrite(inputs: &mut [Input<'_, '_>]) -> Result<Option<Vec<u8>>, Unsupported> {
    let sections: Vec<Sections> =
        inputs.par_iter().map(|input| Sections::of(input.object)).collect::<Result<_, _>>()?;
    let described = sections.par_iter().zip(&*inputs).map(|(own, input)| read::read(own, input.positions));
    let described: Vec<_> = described.collect::<Result<_, _>>()?;
    if described.iter().all(|object| object.units.is_empty()) {
        return Ok(None);
    }
    let pieces: Vec<_> =
        described.par_iter().enumerate().map(|(number, object)| Pieces::new(object, number)).collect();
    let written = write::write(&described, &Layout::new(&described, &pieces))?;
    for (input, own) in inputs.iter_mut().zip(written.objects) {
        sections::replace(input.object, own);
    }
    Ok(inputs.first().map(|first| first.object.companion(&written.shared)))
}
