//! What each processor has, and so how many waves of a kernel it can hold at once.

use crate::Kernel;

const KIB: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    /// `gfx90a` is generation 9, model 0x0a.
    Amd { generation: u32, model: u32 },
    /// `sm_90` is 90.
    Nvidia(u32),
}

/// The most that one kernel can have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    pub lds_bytes: u32,
    pub scratch_bytes: u32,
    pub argument_bytes: u32,
}

/// An AMD SIMD, or an NVIDIA multiprocessor.
struct Core {
    waves: u32,
    /// Registers for each lane, in each of `register_files`.
    registers: u32,
    register_files: u32,
    /// LDS, and the cores that share it.
    lds_bytes: u32,
    lds_sharers: u32,
}

impl Processor {
    /// Takes a target ID, whose features it ignores.
    pub fn named(target: &str) -> Option<Self> {
        let name = target.split(':').next()?;
        if let Some(number) = name.strip_prefix("sm_") {
            return number.trim_end_matches(char::is_alphabetic).parse().ok().map(Self::Nvidia);
        }
        let name = name.strip_prefix("gfx")?;
        let (generation, model) = match name.strip_suffix("-generic") {
            Some(family) => {
                let (generation, minor) = family.split_once('-').unwrap_or((family, "0"));
                // gfx11-generic must also run on the parts with fewer registers.
                (
                    generation,
                    if generation == "11" { 0x02 } else { u32::from(minor.parse::<u8>().ok()?) << 4 },
                )
            }
            None => {
                let (generation, model) = name.split_at_checked(name.len().checked_sub(2)?)?;
                (generation, u32::from_str_radix(model, 16).ok()?)
            }
        };
        let generation = generation.parse().ok().filter(|generation| (6..=12).contains(generation))?;
        Some(Self::Amd { generation, model })
    }

    /// Whether VGPRs and AGPRs come out of one budget.
    pub fn has_unified_registers(self) -> bool {
        matches!(self, Self::Amd { generation: 9, model: 0x0a | 0x40.. })
    }

    pub fn limits(self) -> Limits {
        match self {
            Self::Amd { generation, model } => Limits {
                lds_bytes: match (generation, model) {
                    (6, _) => 32 * KIB,
                    (9, 0x50..) => 160 * KIB,
                    (12, 0x50..) => 320 * KIB,
                    _ => 64 * KIB,
                },
                // The largest scratch size of a wave, over the narrowest wave.
                scratch_bytes: match generation {
                    ..=9 => 0x1fff * KIB / 64,
                    10 => 0x1fff * KIB / 32,
                    11 => 0x7fff * 256 / 32,
                    _ => 0x3ffff * 256 / 32,
                },
                argument_bytes: 4 * KIB,
            },
            Self::Nvidia(number) => Limits {
                lds_bytes: 48 * KIB,
                scratch_bytes: 512 * KIB,
                argument_bytes: if number >= 70 { 32764 } else { 4 * KIB },
            },
        }
    }

    /// Vector registers are given to a wave in multiples of this.
    fn register_granule(self, wave_size: u32) -> u32 {
        let for_wave32 = match self {
            Self::Nvidia(_) => return 8,
            Self::Amd { generation: ..=9, .. } => return if self.has_unified_registers() { 8 } else { 4 },
            Self::Amd { generation: 10, model: ..0x30 } => 8,
            _ if self.has_large_register_file() => 24,
            _ => 16,
        };
        if wave_size == 64 { for_wave32 / 2 } else { for_wave32 }
    }

    fn has_large_register_file(self) -> bool {
        matches!(
            self,
            Self::Amd { generation: 11, model: 0x00 | 0x01 | 0x51 }
                | Self::Amd { generation: 12, model: ..0x50 }
        )
    }

    fn core(self, wave_size: u32) -> Core {
        match self {
            Self::Amd { generation, model } => {
                let (waves, registers) = match generation {
                    _ if self.has_unified_registers() => (8, 512),
                    ..=9 => (10, 256),
                    _ => {
                        let for_wave32 = if self.has_large_register_file() { 1536 } else { 1024 };
                        let waves = if generation == 10 && model < 0x30 { 20 } else { 16 };
                        (waves, if wave_size == 64 { for_wave32 / 2 } else { for_wave32 })
                    }
                };
                let lds_bytes =
                    self.limits().lds_bytes.max(if generation >= 10 { 128 * KIB } else { 64 * KIB });
                Core { waves, registers, register_files: 1, lds_bytes, lds_sharers: 4 }
            }
            Self::Nvidia(number) => {
                let (waves, shared) = match number {
                    52 | 61 | 70 | 72 => (64, 96),
                    ..=74 => (64, 64),
                    75 => (32, 64),
                    80 => (64, 164),
                    87 => (48, 164),
                    90 | 100 | 103 => (64, 228),
                    _ => (48, 100),
                };
                Core { waves, registers: 512, register_files: 4, lds_bytes: shared * KIB, lds_sharers: 1 }
            }
        }
    }

    fn waves_by_sgprs(self, sgprs: u32) -> u32 {
        let steps: &[u32] = match self {
            Self::Amd { generation: ..=7, .. } => &[48, 56, 64, 72, 80],
            Self::Amd { generation: 8 | 9, .. } => &[80, 88, 100],
            _ => return u32::MAX,
        };
        10 - steps.iter().filter(|&&step| sgprs > step).count() as u32
    }

    /// Waves for each SIMD (AMD), or warps for each multiprocessor (NVIDIA), with the largest
    /// work-group that the kernel allows and no dynamic LDS.
    pub fn occupancy(self, kernel: &Kernel) -> u32 {
        let (core, resources) = (self.core(kernel.wave_size), &kernel.resources);
        let granule = self.register_granule(kernel.wave_size);
        let by_registers =
            core.registers / granule / resources.vgprs.max(1).div_ceil(granule) * core.register_files;
        let reserved = if matches!(self, Self::Nvidia(80..)) { KIB } else { 0 };
        let by_lds = match resources.lds_bytes {
            0 => u32::MAX,
            bytes => {
                let group_waves = kernel.max_work_group_size.div_ceil(kernel.wave_size.max(1));
                let groups = core.lds_bytes / bytes.saturating_add(reserved);
                groups.saturating_mul(group_waves).div_ceil(core.lds_sharers)
            }
        };
        core.waves.min(by_registers).min(by_lds).min(self.waves_by_sgprs(resources.sgprs)).max(1)
    }
}
