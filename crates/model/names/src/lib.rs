//! Symbols and causes as people read them, worded alike in every report.
//!
//! # Invariants
//!
//! - [`Names`], [`source_name`] and [`cause`] give no control characters.
//! - Different symbols of one [`Names`] have different names.

mod cause;
mod fortran;
mod lasting;
mod names;
mod outline;
mod region;
mod spelling;

pub use cause::cause;
pub use lasting::{former_names, lasting_names, marks_compile};
pub use names::{Names, cut};
pub use outline::GAP;
pub use region::Region;
pub use spelling::{bare_name, demangle, printable, source_name};
