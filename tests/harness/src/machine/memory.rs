//! Global memory and LDS.

use std::collections::BTreeMap;

use kiln_codeobject::{Image, SymbolKind};

use super::outcome::Outcome;

/// Where the code object is loaded.
pub const IMAGE: u64 = 0x7f12_0000_0000;
/// The parts of the flat address space that stand for LDS and scratch.
pub const SHARED_APERTURE: u64 = 0x1_0000_0000_0000;
pub const PRIVATE_APERTURE: u64 = 0x2_0000_0000_0000;

const HEAP: u64 = 0x7e34_0000_0000;
const ALLOCATION_SPACING: u64 = 1 << 20;
/// Loads are widened up to this alignment, past the end of what they need.
const LOAD_SLACK: usize = 64;

pub struct Memory {
    regions: BTreeMap<u64, Region>,
    pub lds: Vec<u8>,
    pub noise: fastrand::Rng,
}

struct Region {
    bytes: Vec<u8>,
    writable: bool,
}

impl Memory {
    pub fn load(image: &Image, noise: u64) -> Self {
        let mut regions = BTreeMap::new();
        for section in image.sections.iter().filter(|section| section.kind != SymbolKind::Function) {
            let mut bytes = section.bytes.to_vec();
            bytes.resize((section.size as usize).next_multiple_of(LOAD_SLACK), 0);
            for (place, target) in image.pointers.range(section.address..section.address + section.size) {
                bytes[(place - section.address) as usize..][..8]
                    .copy_from_slice(&(IMAGE + target).to_le_bytes());
            }
            regions.insert(
                IMAGE + section.address,
                Region { bytes, writable: section.kind == SymbolKind::Variable },
            );
        }
        Self { regions, lds: Vec::new(), noise: fastrand::Rng::with_seed(noise) }
    }

    pub fn noisy_bytes(&mut self, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.noise.fill(&mut bytes);
        bytes
    }

    pub fn allocate(&mut self, mut bytes: Vec<u8>, writable: bool) -> u64 {
        let address = HEAP + self.regions.range(HEAP..IMAGE).count() as u64 * ALLOCATION_SPACING;
        bytes.extend(self.noisy_bytes(bytes.len().next_multiple_of(LOAD_SLACK) - bytes.len()));
        self.regions.insert(address, Region { bytes, writable });
        address
    }

    pub fn global(&mut self, address: u64, size: usize, writing: bool) -> Outcome<&mut [u8]> {
        let Some((start, region)) = self.regions.range_mut(..=address).next_back() else {
            return Err(format!("nothing is at address {address:#x}"));
        };
        if writing && !region.writable {
            return Err(format!("address {address:#x} is read-only"));
        }
        within(&mut region.bytes, address - start, size, &format!("the allocation at {start:#x}"))
    }
}

pub fn within<'a>(bytes: &'a mut [u8], offset: u64, size: usize, what: &str) -> Outcome<&'a mut [u8]> {
    let length = bytes.len();
    let part = bytes.get_mut(offset as usize..).and_then(|rest| rest.get_mut(..size));
    part.ok_or_else(|| format!("offset {offset} is outside {what}, which has {length} bytes"))
}
