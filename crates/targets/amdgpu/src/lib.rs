//! The AMDGPU back end: which options are safe to split, the jobs that lower a unit, the
//! scaffolding round function units, and the join. It does no I/O.

pub mod functions;
mod jobs;
mod join;
mod note;
mod options;
mod rules;

pub use crate::jobs::{Lowerer, Stage, check_diagnostics};
pub use crate::join::{UnitObject, join};
pub use crate::note::Resources;
pub use crate::options::Options;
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
