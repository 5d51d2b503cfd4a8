//! Runs one device link by the first route that is sound for it: known, split, whole, or left to the
//! client.
//!
//! # Invariants
//!
//! - It names no vendor. It is given a [`Backend`] for each, which says which jobs to run.
//! - All I/O goes through an executor and a cache.
//! - Units are joined in the plan's order, never in the order in which they finish.
//! - A split link has the stock link's warnings. Where it can't be sure of them, the link goes whole.
//! - A compile has no warnings: one that would is left to the compiler, which knows their places.
//! - A route is remembered only if every reason for it would be met again.

mod backend;
mod changes;
mod compile;
mod compile_flags;
mod error;
mod history;
mod index;
mod indexes;
mod known;
mod linking;
mod optimiser;
mod pipeline;
mod reproducer;
mod snapshot;
mod split;
mod tables;
mod twins;
mod units;
mod warnings;
mod whole;

pub use crate::backend::{Backend, Way};
pub use crate::error::{FailedJob, PipelineError, SplitError};
pub use crate::linking::{Linking, compute};
pub use crate::optimiser::{Optimiser, TEXT};
pub use crate::pipeline::Pipeline;
pub use crate::tables::{Tables, tables_of};
pub use crate::units::Units;
