//! The files that carry device code to and from a link, read and written without a toolchain.
//!
//! | module | format |
//! | --- | --- |
//! | [`bundle`], [`compressed`] | offload bundles: clang's old driver, and HIP's runtime |
//! | [`binary`] | offload binaries: clang's new driver, and OpenMP's runtime |
//! | [`archive`] | static libraries, thin ones too |
//! | [`bitcode`] | the symbol table at the end of LLVM bitcode |
//! | [`embed`] | the host object that holds a finished bundle |
//! | [`response_file`] | `@file` arguments |
//!
//! Readers take [`Bytes`] and return slices of them, so mapped inputs are not copied. Nothing is
//! allocated on the word of a header.

pub mod archive;
pub mod binary;
pub mod bitcode;
pub mod bundle;
pub mod compressed;
mod elf;
pub mod embed;
mod reader;
pub mod response_file;

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use bytes::Bytes;

/// What is wrong with a file. The caller knows its name.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("truncated or corrupt {0}")]
    Corrupt(&'static str),
    #[error("{what} is over the limit of {limit}")]
    OverLimit { what: &'static str, limit: u64 },
    #[error("unsupported {0}")]
    Unsupported(String),
    #[error("{}: {error}", path.display())]
    Unreadable { path: std::path::PathBuf, error: io::Error },
}

/// A file's bytes, mapped where it can be.
pub fn map(path: &Path) -> io::Result<Bytes> {
    let mut file = File::open(path)?;
    if !file.metadata()?.is_file() {
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        return Ok(bytes.into());
    }
    // SAFETY: the map is private and read-only. Like every linker, kiln relies on a build not
    // rewriting a link's inputs while the link runs.
    #[allow(unsafe_code)]
    let map = unsafe { memmap2::MmapOptions::new().map_copy_read_only(&file)? };
    Ok(Bytes::from_owner(map))
}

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

pub fn is_gpu_triple(triple: &str) -> bool {
    triple.starts_with("amdgcn") || triple.starts_with("nvptx")
}
