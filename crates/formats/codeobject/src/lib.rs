//! Reads linked GPU code as a runtime would: AMD code objects (versions 4 to 6) and NVIDIA cubins.
//!
//! This crate shares nothing with the back ends that write such files, so it can check them.
//! [`CodeObject`] is what a file declares, and is quick to read. [`Image`] is its code and data.

mod amd;
mod amd_code;
mod elf;
mod image;
mod kernel;
mod nvidia;
mod processor;

use serde::Serialize;

pub use amd::Descriptor;
pub use image::{Function, Image, Section, Symbol, SymbolKind};
pub use kernel::{Argument, Kernel, PrintfFormat, Resources};
pub use processor::{Limits, Processor};

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("not an AMD or NVIDIA code object")]
    Foreign,
    #[error("damaged ELF file: {0}")]
    Elf(#[from] object::Error),
    #[error("damaged metadata note: {0}")]
    Note(#[from] rmpv::decode::Error),
    #[error("damaged code object: {0}")]
    Damaged(String),
    #[error("code object version {0} is not supported; versions 4 and later are")]
    Version(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Vendor {
    Amd,
    Nvidia,
}

impl Vendor {
    /// Whose code object `bytes` is, if it is one.
    pub fn of(bytes: &[u8]) -> Option<Self> {
        const MACHINE: usize = 18;
        match elf::little_endian(bytes.starts_with(b"\x7fELF").then_some(bytes)?, MACHINE, 2)? {
            224 => Some(Self::Amd),
            190 => Some(Self::Nvidia),
            _ => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct CodeObject {
    pub vendor: Vendor,
    /// Such as `gfx90a:xnack+` or `sm_90`.
    pub target: String,
    /// AMD's code object version, or the cubin's ABI version.
    pub version: u32,
    /// Sorted by name.
    pub kernels: Vec<Kernel>,
    /// The formats of buffered `printf`, which the host looks up by ID.
    pub printf_formats: Vec<PrintfFormat>,
    pub metadata_notes: usize,
}

impl CodeObject {
    pub fn read(bytes: &[u8]) -> Result<Self, ReadError> {
        let mut object = match Vendor::of(bytes).ok_or(ReadError::Foreign)? {
            Vendor::Amd => amd::read(&elf::File::parse(bytes)?)?,
            Vendor::Nvidia => nvidia::read(&elf::File::parse(bytes)?)?,
        };
        object.kernels.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(object)
    }

    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels
            .binary_search_by(|kernel| kernel.name.as_str().cmp(name))
            .ok()
            .map(|at| &self.kernels[at])
    }

    /// `None` for a target that is newer than this crate.
    pub fn processor(&self) -> Option<Processor> {
        Processor::named(&self.target)
    }

    pub fn occupancy(&self, kernel: &Kernel) -> Option<u32> {
        self.processor().map(|processor| processor.occupancy(kernel))
    }
}
