//! The tables of the device linkers' and compilers' options: how each is spelt, and what it does.
//!
//! # Invariants
//!
//! - Nothing else in kiln gives a meaning to a device linker's or compiler's word.
//! - The table lists what is safe. A word that no row matches is [`Effect::Unknown`], and only the
//!   user's own program may act on it.
//! - It does no I/O.

mod cc1;
mod lld;
mod llvm;
mod nvlink;
mod parse;
mod ptxas;
mod row;

pub use cc1::{CompilerEffect, parse_compiler};
pub use llvm::{LlvmEffect, llvm_effect};
pub use parse::{Item, Linker, Parsed};
pub use ptxas::{AssemblerEffect, parse_assembler};
pub use row::{Carrier, Effect, Readable};
