//! The NVPTX back end. Each unit becomes PTX and then a relocatable cubin, as the whole program does
//! in the stock link, and `nvlink` joins them.
//!
//! `nvlink` works out each kernel's registers, stack and shared memory from the call graph of all
//! its inputs, and refuses a symbol that two define, so the join needs nothing from kiln. A cubin
//! can't be renamed, so units keep the real names of what they share.
//!
//! # Invariants
//!
//! - It does no I/O of its own: it names jobs, and the pipeline runs them.
//! - Each unit's LTO gets the user's own options.

mod backend;
mod jobs;
mod rules;
mod whole_programs;

pub use crate::backend::Nvptx;
pub use crate::rules::RULES;
