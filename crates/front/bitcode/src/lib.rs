//! The front end for bitcode that no clang driver links: OpenCL C, and compilers that write LLVM IR
//! themselves.
//!
//! Such bitcode suits no particular GPU and lacks the vendor's libraries. [`prepare`] does to each
//! module what a compile for one target would have done, and a [`Linker`] takes it from there like
//! any other device link. [`device_link`] and [`patch`] are the commands.
//!
//! # Invariants
//!
//! - Only the toolchain's own programs read or write bitcode. Edits are made to text, which is read
//!   with `kiln_ir`'s lexer.
//! - An input's folder reaches no key.
//! - It knows nothing of the daemon: a link leaves through a [`Linker`].

pub mod device_link;
mod error;
pub mod host_object;
mod linker;
mod llvm;
mod module;
pub mod patch;
pub mod prepare;
mod stream;
mod target;
mod text;

pub use error::{Error, read_file, write_file};
pub use linker::{Linker, PreparedLink};
pub use llvm::Llvm;
pub use module::{Module, Source};
pub use target::{Gpu, Vendor};
