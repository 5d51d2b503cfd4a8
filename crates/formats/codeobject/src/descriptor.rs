//! The 64 bytes that AMD hardware reads to launch a kernel.

use crate::elf;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Descriptor {
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub argument_bytes: u32,
    /// The address of the first instruction.
    pub entry: u64,
    /// `COMPUTE_PGM_RSRC1` to `3`.
    pub program_resources: [u32; 3],
    /// Which user SGPRs are set up, the wave size, and whether the stack is dynamic.
    pub properties: u16,
    /// How many arguments' words are preloaded into SGPRs, and from where.
    pub preload: u16,
}

impl Descriptor {
    pub(crate) fn parse(bytes: &[u8], address: u64) -> Option<Self> {
        let word = |at| elf::word(bytes, at);
        Some(Self {
            lds_bytes: word(0)?,
            scratch_bytes: word(4)?,
            argument_bytes: word(8)?,
            entry: address.wrapping_add(elf::little_endian(bytes, 16, 8)?),
            program_resources: [word(48)?, word(52)?, word(44)?],
            properties: word(56)? as u16,
            preload: (word(56)? >> 16) as u16,
        })
    }

    /// Vector registers, in granules whose size depends on the processor.
    pub fn vgpr_granules(&self) -> u32 {
        (self.program_resources[0] & 0x3f) + 1
    }

    /// Only meaningful before gfx10.
    pub fn sgprs(&self) -> u32 {
        ((self.program_resources[0] >> 6 & 0xf) + 1) * 8
    }

    /// Where AGPRs begin, on processors whose VGPRs and AGPRs share one file.
    pub fn first_agpr(&self) -> u32 {
        ((self.program_resources[2] & 0x3f) + 1) * 4
    }

    /// Rounding, denormals, clamping and IEEE mode, which change what instructions compute.
    pub fn float_mode(&self) -> u32 {
        self.program_resources[0] & 0x04af_f000
    }

    /// From gfx10 on, whether a work-group may spread over the two units of a work-group processor.
    pub fn spans_two_units(&self) -> bool {
        self.program_resources[0] & 1 << 29 != 0
    }

    pub fn has_scratch(&self) -> bool {
        self.program_resources[1] & 1 != 0
    }

    pub fn dynamic_stack(&self) -> bool {
        self.properties & 1 << 11 != 0
    }
}
