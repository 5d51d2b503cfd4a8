//! Reads linked GPU code as a runtime would: AMD code objects (versions 4 to 6) and NVIDIA cubins.
//! [`CodeObject`] is what a file declares, and is quick to read. [`Image`] is its code and data.
//!
//! # Invariants
//!
//! - It shares nothing with the back ends that write such files, so it can check them.
//! - It does no I/O, and a damaged file is an error, never a panic.

mod amd;
mod amd_code;
mod code_object;
mod descriptor;
mod elf;
mod error;
mod excess;
mod image;
mod kernel;
mod nvidia;
mod processor;
mod read;

pub use code_object::{CodeObject, Vendor};
pub use descriptor::Descriptor;
pub use error::ReadError;
pub use excess::Excess;
pub use image::{Function, Image, Section, Symbol, SymbolKind};
pub use kernel::{Argument, Kernel, PrintfFormat, Resources};
pub use processor::Processor;
