//! Makes one module of a file's optimised slices, which stands for the optimised file.
//!
//! Each slice has its own version of what it shares with others, and the optimiser has specialised some for
//! that slice. Equal versions become one. Of unequal ones, a function that is only called stays as a
//! private copy, and anything else must be one that the linker too could pick freely.

mod choice;
mod classes;
mod versions;
mod write;

use kiln_reason::Reason;

use self::choice::Choice;
pub use self::versions::OptimisedSlice;
use self::versions::Versions;
use crate::{PLACEHOLDER_PREFIX, Plan};

impl Plan {
    /// `slices` has one for each unit. `more_flags` are the operands of module flags to add.
    pub fn rejoin(&self, slices: &[OptimisedSlice<'_>], more_flags: &[&str]) -> Result<String, Reason> {
        let versions = Versions::new(self, slices)?;
        let text = write::module(&Choice::make(&versions)?, more_flags);
        if text.contains(PLACEHOLDER_PREFIX) { Err(Reason::NameInData) } else { Ok(text) }
    }
}
