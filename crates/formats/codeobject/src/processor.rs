//! What each processor has, and so how many waves of a kernel it can hold at once.

use crate::{Excess, Kernel};

const KIB: u32 = 1024;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Processor {
    /// `gfx90a` is generation 9, model 0x0a.
    Amd { generation: u32, model: u32 },
    /// `sm_90` is 90.
    Nvidia(u32),
}

/// The most that one kernel can have.
struct Limits {
    sgprs: u32,
    lds_bytes: u32,
    scratch_bytes: u32,
    argument_bytes: u32,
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

    fn limits(self, wave_size: u32) -> Limits {
        match self {
            Self::Amd { generation, model } => Limits {
                sgprs: match generation {
                    ..=7 => 104,
                    8 | 9 => 112,
                    _ => 128,
                },
                lds_bytes: match (generation, model) {
                    (6, _) => 32 * KIB,
                    (9, 0x50..) => 160 * KIB,
                    (12, 0x50..) => 320 * KIB,
                    _ => 64 * KIB,
                },
                // A wave's largest scratch size is shared by its lanes.
                scratch_bytes: match generation {
                    ..=10 => 0x1fff * KIB,
                    11 => 0x7fff * 256,
                    _ => 0x3ffff * 256,
                } / wave_size.max(32),
                argument_bytes: 4 * KIB,
            },
            Self::Nvidia(number) => Limits {
                sgprs: 0,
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
                    self.limits(wave_size).lds_bytes.max(if generation >= 10 { 128 * KIB } else { 64 * KIB });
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

    /// The vector registers that each wave can have while a whole work-group is resident.
    fn register_limit(self, kernel: &Kernel) -> u32 {
        let register_files = match self {
            Self::Amd { generation: 12, model: 0x50.. } => 4,
            Self::Amd { generation: 10.., .. } if kernel.descriptor.is_some_and(|d| !d.spans_two_units()) => {
                2
            }
            // A cubin that names no bound gets 1,024 here, but only promises what its registers allow.
            Self::Nvidia(_) if kernel.largest_work_group() >= 1024 => return u32::MAX,
            _ => 4,
        };
        let waves = kernel.largest_work_group().div_ceil(kernel.wave_size.max(1)).div_ceil(register_files);
        let granule = self.register_granule(kernel.wave_size);
        self.core(kernel.wave_size).registers / waves.max(1) / granule * granule
    }

    pub fn excesses(self, kernel: &Kernel) -> Vec<Excess> {
        let (limits, resources) = (self.limits(kernel.wave_size), &kernel.resources);
        let work_items = kernel.largest_work_group();
        let arguments = kernel.arguments.last().map_or(0, |last| last.offset.saturating_add(last.size));
        let over =
            |used, limit, excess: &dyn Fn(u32, u32) -> Excess| (used > limit).then(|| excess(used, limit));
        [
            over(resources.vector_registers, self.register_limit(kernel), &|used, limit| {
                Excess::VectorRegisters { used, limit, work_items }
            }),
            over(resources.sgprs, limits.sgprs, &|used, limit| Excess::Sgprs { used, limit }),
            over(resources.lds_bytes, limits.lds_bytes, &|used, limit| Excess::Lds { used, limit }),
            over(resources.scratch_bytes, limits.scratch_bytes, &|used, limit| Excess::Scratch {
                used,
                limit,
            }),
            over(arguments, limits.argument_bytes, &|used, limit| Excess::Arguments { used, limit }),
        ]
        .into_iter()
        .flatten()
        .collect()
    }

    /// Waves for each SIMD (AMD), or warps for each multiprocessor (NVIDIA), with the largest
    /// work-group that the kernel allows and no dynamic LDS. 0 if that can't launch.
    pub fn occupancy(self, kernel: &Kernel) -> u32 {
        if self.excesses(kernel).iter().any(Excess::prevents_launch) {
            return 0;
        }
        let (core, resources) = (self.core(kernel.wave_size), &kernel.resources);
        let granule = self.register_granule(kernel.wave_size);
        let by_registers = core.registers / granule / resources.vector_registers.max(1).div_ceil(granule)
            * core.register_files;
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Descriptor, Resources};

    fn kernel(work_items: u32, wave_size: u32, vector_registers: u32) -> Kernel {
        let resources = Resources { vector_registers, ..Resources::default() };
        Kernel { max_work_group_size: work_items, wave_size, resources, ..Kernel::default() }
    }

    #[test]
    fn a_work_group_must_fit_the_register_files() {
        for (target, work_items, wave_size, most) in [
            ("gfx906", 1024, 64, 64),
            ("gfx906", 768, 64, 84),
            ("gfx942", 1024, 64, 128),
            ("gfx90a", 256, 64, 512),
            ("gfx1030", 1024, 32, 128),
            ("gfx1100", 1024, 32, 192),
            ("gfx1100", 1024, 64, 192),
            ("sm_90", 512, 32, 128),
        ] {
            let occupancy =
                |used| Processor::named(target).unwrap().occupancy(&kernel(work_items, wave_size, used));
            assert!(occupancy(most) > 0 && occupancy(most + 1) == 0, "{target}, {work_items} work-items");
        }
    }

    #[test]
    fn one_compute_unit_has_half_the_registers() {
        let confined = Kernel { descriptor: Some(Descriptor::default()), ..kernel(1024, 32, 65) };
        assert_eq!(
            Processor::named("gfx1030").unwrap().excesses(&confined),
            [Excess::VectorRegisters { used: 65, limit: 64, work_items: 1024 }]
        );
    }

    #[test]
    fn a_cubin_with_no_bound_may_be_launched_with_fewer_threads() {
        assert_eq!(Processor::Nvidia(90).occupancy(&kernel(1024, 32, 255)), 8);
    }
}
