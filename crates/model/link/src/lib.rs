//! The device link, kiln's one seam. Front ends describe one in a [`DeviceLink`]; the pipeline
//! answers with a [`LinkOutcome`].

mod llvm_option;
mod outcome;
mod request;

pub use llvm_option::is_local_llvm_option;
pub use outcome::{
    Cause, LinkFailure, LinkOutcome, Linked, Progress, Route, TargetReport, Timing, UnitReport,
};
pub use request::{Argument, DeviceLink, File, Split, Target, TargetId};
