//! What a code object declares.

use serde::Serialize;

use crate::{Excess, Kernel, PrintfFormat, Processor, elf};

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

    /// `None` on an unknown processor, and 0 for a kernel that can't launch.
    pub fn occupancy(&self, kernel: &Kernel) -> Option<u32> {
        self.processor().map(|processor| processor.occupancy(kernel))
    }

    /// What `kernel` has too much of. Nothing is known of an unknown processor.
    pub fn excesses(&self, kernel: &Kernel) -> Vec<Excess> {
        self.processor().map(|processor| processor.excesses(kernel)).unwrap_or_default()
    }
}
