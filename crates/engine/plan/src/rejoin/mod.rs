//! Makes one module of a file's optimised slices, which stands for the optimised file.
//!
//! Each slice has its own version of what it shares with others, and the optimiser has specialised some for
//! that slice. Equal versions become one. Of unequal ones, a function that is only called stays as a
//! private copy, and anything else must be one that the linker too could pick freely.

mod choice;
mod classes;
mod versions;
mod write;

use kiln_ir::{Piece, Printed};
use kiln_reason::Reason;

use self::choice::Choice;
pub use self::versions::OptimisedSlice;
use self::versions::Versions;
pub use self::write::Changes;
use crate::{PLACEHOLDER_PREFIX, Plan};

impl Plan {
    /// `slices` has one for each unit.
    pub fn rejoin(&self, slices: &[OptimisedSlice<'_>], changes: Changes) -> Result<String, Reason> {
        let versions = Versions::new(self, slices)?;
        let text = write::module(&Choice::make(&versions)?, changes);
        // The inliner may name a block after a function, which no code shows.
        let has_placeholder =
            |piece: &Piece<'_>| matches!(piece, Piece::Other(data) if data.contains(PLACEHOLDER_PREFIX));
        if Printed::read(&text).pieces.iter().any(has_placeholder) {
            Err(Reason::NameInData)
        } else {
            Ok(text)
        }
    }
}
