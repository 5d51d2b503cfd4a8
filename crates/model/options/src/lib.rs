//! The table of the device linkers' options: how each is spelt, and what it does.
//!
//! # Invariants
//!
//! - Nothing else in kiln gives a meaning to a device linker's word.
//! - The table lists what is safe. A word that no row matches is [`Effect::Unknown`], and only the
//!   user's own linker may act on it.
//! - It does no I/O.

mod lld;
mod llvm;
mod nvlink;
mod parse;
mod row;

pub use llvm::{LlvmEffect, llvm_effect};
pub use parse::{Item, Linker, Parsed};
pub use row::{Carrier, Effect, Readable};
