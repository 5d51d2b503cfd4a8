//! What each processor can give one kernel.
//!
//! The names and features are from llvm/lib/Target/AMDGPU/{GCNProcessors,AMDGPU}.td. The rules are
//! `getMaxNumVGPRs`, `getVGPRAllocGranule` and `getEUsPerCU` in Utils/AMDGPUBaseInfo.cpp, and
//! `getMaxWaveScratchSize` in GCNSubtarget.h.

const KIB: u64 = 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Processor {
    /// A SIMD's vector registers for each lane of a wave of 64, and the multiple that a wave gets.
    vector_registers: u64,
    granule: u64,
    /// In one compute unit. Two units make a work-group processor.
    simds: u64,
    /// With those for `vcc`, `flat_scratch` and `xnack_mask`.
    pub sgprs: u64,
    pub lds: u64,
    wave_scratch: u64,
}

const GFX9: Processor = Processor {
    vector_registers: 256,
    granule: 4,
    simds: 4,
    sgprs: 108,
    lds: 64 * KIB,
    wave_scratch: 0x1fff * KIB,
};
const CDNA2: Processor = Processor { vector_registers: 512, granule: 8, ..GFX9 };
const RDNA1: Processor = Processor { vector_registers: 512, simds: 2, ..GFX9 };
const RDNA2: Processor = Processor { granule: 8, ..RDNA1 };
const RDNA3: Processor = Processor { wave_scratch: 0x7fff * 256, ..RDNA2 };
const LARGE_RDNA3: Processor = Processor { vector_registers: 768, granule: 12, ..RDNA3 };
const RDNA4: Processor = Processor { wave_scratch: 0x3ffff * 256, ..LARGE_RDNA3 };

const PROCESSORS: [(&str, Processor); 11] = [
    ("600 601 602", Processor { sgprs: 104, lds: 32 * KIB, ..GFX9 }),
    ("700 701 702 703 704 705", Processor { sgprs: 104, ..GFX9 }),
    ("801 802 803 805 810 900 902 904 906 908 909 90c 9-generic", GFX9),
    ("90a 940 941 942 9-4-generic", CDNA2),
    ("950", Processor { lds: 160 * KIB, ..CDNA2 }),
    ("1010 1011 1012 1013 10-1-generic", RDNA1),
    ("1030 1031 1032 1033 1034 1035 1036 10-3-generic", RDNA2),
    ("1102 1103 1150 1152 1153 11-generic", RDNA3),
    ("1100 1101 1151", LARGE_RDNA3),
    ("1200 1201 12-generic", RDNA4),
    ("1250 1251", Processor { vector_registers: 512, granule: 8, simds: 4, lds: 320 * KIB, ..RDNA4 }),
];

impl Processor {
    pub fn named(name: &str) -> Option<Self> {
        let model = name.strip_prefix("gfx")?;
        let row = PROCESSORS.iter().find(|(models, _)| models.split(' ').any(|known| known == model));
        row.map(|&(_, processor)| processor)
    }

    /// The most VGPRs and AGPRs that each wave can have, if a whole work-group is to be resident.
    pub fn vector_registers(&self, work_items: u64, wave_size: u64, spans_two_units: bool) -> u64 {
        let simds = if spans_two_units { 4 } else { self.simds };
        let waves = work_items.div_ceil(wave_size.max(1)).div_ceil(simds).max(1);
        let scale = if wave_size == 32 { 2 } else { 1 };
        self.vector_registers / waves / self.granule * self.granule * scale
    }

    pub fn stack(&self, wave_size: u64) -> u64 {
        self.wave_scratch / wave_size.max(1)
    }
}
