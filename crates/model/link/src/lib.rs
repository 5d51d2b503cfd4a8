//! The device link, kiln's one seam. A front end describes one in a [`DeviceLink`], and the pipeline
//! answers with a [`LinkOutcome`]. What a compile does after its front end is a device link too, of one input.
//!
//! # Invariants
//!
//! - A [`LinkCommand`] is made only by reading the linker's words, so its inputs and its recipe can't
//!   disagree with them. The protocol carries the words alone, and a daemon trusts no other reading.
//! - A link names every file by its content, and no path is part of its key.
//! - "The link failed" is a value. When kiln itself fails there is no outcome.

mod argument;
mod command;
mod compile;
mod critical_path;
mod outcome;
mod recipe;
mod request;
mod target;

pub use argument::{Argument, CompileSteps, File};
pub use command::{CommandReader, LinkCommand, LinkInput};
pub use kiln_options::{Linker, LlvmEffect};
pub use outcome::{
    Cause, LinkFailure, LinkOutcome, Linked, Progress, Reuse, Route, TargetReport, Timing, UnitReport,
};
pub use recipe::{LlvmOption, Passes, Product, Recipe};
pub use request::{DeviceLink, Split};
pub use target::{Target, TargetId};
