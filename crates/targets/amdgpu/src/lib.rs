//! The AMDGPU back end: the jobs that lower a unit, the scaffolding round function units, and the join.
//!
//! # Invariants
//!
//! - It does no I/O of its own: jobs run through the pipeline.
//! - LLVM computes every kernel's descriptor. The join only checks it, from below against the
//!   kernel's callees and from above against the hardware.
//! - What the join can't show to be right, it refuses, and a plainer way is tried.

mod backend;
mod function_units;
pub mod functions;
mod jobs;
mod join;
mod kernel_id;
mod note;
mod processor;
mod rules;

pub use crate::backend::Amdgpu;
pub use crate::jobs::{Lowerer, Stage};
pub use crate::join::{UnitObject, join};
pub use crate::note::Resources;
pub use crate::rules::RULES;
