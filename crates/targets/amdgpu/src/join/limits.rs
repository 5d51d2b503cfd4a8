//! Checks that each kernel can launch.
//!
//! LLVM keeps each function within its own budget, but gives a kernel the most VGPRs and the most
//! AGPRs of all that it calls. Callers and callees that were compiled apart may have shared out the
//! register file differently, and then the sum is too much, without a word from LLVM.

use foldhash::HashMap;
use kiln_reason::Reason;

use super::part::Part;
use crate::note::KernelEntry;
use crate::processor::Processor;

/// In a kernel's descriptor: `WGP_MODE`, which is bit 29 of `COMPUTE_PGM_RSRC1`, and 0 before gfx10.
const WGP_MODE_BYTE: usize = 51;
const WGP_MODE_BIT: u8 = 1 << 5;

pub(super) fn check(part: &Part<'_>) -> Result<(), Reason> {
    let Some(first) = part.note.kernels.first() else { return Ok(()) };
    let Some(processor) = Processor::named(part.note.processor()) else {
        // With no stand-ins, LLVM saw all of each kernel's code, as it does in the stock link.
        return match part.has_scaffold() {
            true => {
                Err(Reason::UnknownLimits { kernel: first.symbol(), processor: part.note.processor().into() })
            }
            false => Ok(()),
        };
    };
    let modes = work_group_modes(part);
    part.note
        .kernels
        .iter()
        .try_for_each(|kernel| fits(kernel, &processor, modes.get(kernel.name()).copied().unwrap_or(false)))
}

/// For each kernel, whether its work-group may spread over two compute units.
fn work_group_modes<'a>(part: &'a Part<'_>) -> HashMap<&'a [u8], bool> {
    let modes = part.object.symbols.iter().filter_map(|symbol| {
        let kernel = symbol.name.strip_suffix(b".kd")?;
        let descriptor = part.object.sections[symbol.section?].data.get(symbol.value as usize..)?;
        Some((kernel, descriptor.get(WGP_MODE_BYTE)? & WGP_MODE_BIT != 0))
    });
    modes.collect()
}

fn fits(kernel: &KernelEntry, processor: &Processor, spans_two_units: bool) -> Result<(), Reason> {
    let (work_items, reserved) = (kernel.largest_work_group(), kernel.resources(false));
    let registers = processor.vector_registers(work_items, reserved.wavefront_size, spans_two_units);
    let figures = [
        ("vector registers", kernel.vector_registers(), registers),
        ("SGPRs", reserved.sgprs, processor.sgprs),
        ("bytes of stack", reserved.stack, processor.stack(reserved.wavefront_size)),
        ("bytes of LDS", reserved.lds, processor.lds),
    ];
    match figures.into_iter().find(|(_, used, limit)| used > limit) {
        Some((resource, used, limit)) => Err(Reason::OverLimit {
            kernel: kernel.symbol(),
            resource: resource.into(),
            used: used.to_string(),
            limit: limit.to_string(),
        }),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_resource_has_its_limit() {
        for (name, wave_size, spans_two_units, field, most) in [
            ("gfx906", 64, false, ".vgpr_count", 64),
            ("gfx942", 64, false, ".vgpr_count", 128),
            ("gfx1030", 32, true, ".vgpr_count", 128),
            ("gfx1030", 32, false, ".vgpr_count", 64),
            ("gfx1100", 64, true, ".vgpr_count", 192),
            ("gfx1250", 32, false, ".vgpr_count", 128),
            ("gfx90a", 64, false, ".sgpr_count", 108),
            ("gfx90a", 64, false, ".private_segment_fixed_size", 131_056),
            ("gfx1100", 32, true, ".private_segment_fixed_size", 262_136),
            ("gfx90a", 64, false, ".group_segment_fixed_size", 65536),
            ("gfx950", 64, false, ".group_segment_fixed_size", 163_840),
        ] {
            let verdict = |used: u64| {
                let fields =
                    [(".max_flat_workgroup_size", 1024), (".wavefront_size", wave_size), (field, used)];
                fits(&KernelEntry::with(&fields), &Processor::named(name).unwrap(), spans_two_units)
            };
            assert_eq!(verdict(most), Ok(()), "{name} {field}");
            assert!(matches!(verdict(most + 1), Err(Reason::OverLimit { .. })), "{name} {field}");
        }
    }
}
