//! The AMDGPU back end: the jobs that lower a unit, the
//! scaffolding round function units, and the join. It does no I/O.

mod backend;
mod function_units;
pub mod functions;
mod jobs;
mod join;
mod note;
mod rules;

pub use crate::backend::Amdgpu;
pub use crate::jobs::{Lowerer, Stage, check_diagnostics};
pub use crate::join::{UnitObject, join};
pub use crate::note::Resources;
pub use crate::rules::RULES;

/// The back end won't go on with this plan. A coarser one may do.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(String);

impl From<kiln_relocatable::InvalidObject> for Refusal {
    fn from(error: kiln_relocatable::InvalidObject) -> Self {
        Self(error.to_string())
    }
}

impl From<Refusal> for kiln_pipeline::SplitError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(kiln_reason::Reason::UnreadableObject { why: refusal.0 })
    }
}
