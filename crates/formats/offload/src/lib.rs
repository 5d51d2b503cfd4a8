//! The files that carry device code to and from a link, read and written without a toolchain.
//!
//! | module | format |
//! | --- | --- |
//! | [`bundle`], [`compressed`] | offload bundles: clang's old driver, and HIP's runtime |
//! | [`binary`] | offload binaries: clang's new driver, and OpenMP's runtime |
//! | [`archive`] | static libraries, thin ones too |
//! | [`bitcode`] | the symbol table, the assembly and the large tables of LLVM bitcode |
//! | [`embed`] | the host object that holds a finished bundle |
//! | [`response_file`] | `@file` arguments |
//!
//! # Invariants
//!
//! - A damaged file is an [`Error`], never a panic.
//! - Nothing is allocated on the word of a header, but a table that the bitcode describes, up to a limit.
//! - Readers of containers take [`Bytes`] and return slices of them, so mapped inputs are not copied.
//! - No program is started.

pub mod archive;
pub mod binary;
pub mod bitcode;
pub mod bundle;
pub mod compressed;
mod elf;
pub mod embed;
mod error;
mod mapping;
mod reader;
pub mod response_file;

use bytes::Bytes;

pub use error::Error;
pub use mapping::map;

/// Whether an object holds relocatable device code in any of the containers, or is device bitcode.
/// A container too damaged to tell counts, so that whoever reads it next reports the damage.
pub fn has_device_code(object: &Bytes) -> bool {
    if bitcode::is_bitcode(object) {
        let symbols = bitcode::SymbolTable::read(object).ok().flatten();
        return binary::in_bitcode(object) || symbols.is_some_and(|table| is_gpu_triple(table.triple));
    }
    let holds_device_code = |name: &[u8]| name.starts_with(bundle::MAGIC) || name == binary::SECTION;
    object.starts_with(bundle::MAGIC)
        || object.starts_with(compressed::MAGIC)
        || elf::sections(object, holds_device_code).map_or(true, |sections| !sections.is_empty())
}

/// Since LLVM 23 it may carry the processor, as `amdgpu9.0a-amd-amdhsa` does.
pub fn is_amd_triple(triple: &str) -> bool {
    triple.starts_with("amdgcn") || triple.starts_with("amdgpu")
}

pub fn is_gpu_triple(triple: &str) -> bool {
    is_amd_triple(triple) || triple.starts_with("nvptx")
}
