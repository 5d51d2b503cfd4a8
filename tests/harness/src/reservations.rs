//! Checks what an AMD kernel reserves against its own metadata and instructions.

use std::collections::HashMap;

use kiln_codeobject::{Descriptor, Kernel};
use kiln_inspect::DeviceCode;

use crate::disassembly::{Bank, Disassembly};

/// Vector, accumulator and scalar registers.
type Needs = [usize; 3];

pub fn faults(code: &DeviceCode, disassembly: &Disassembly) -> Vec<String> {
    let needs_of = |address: u64, size: usize| {
        let body = || disassembly.range(address..address + size as u64).map(|(_, instruction)| instruction);
        [Bank::Vector, Bank::Accumulator, Bank::Scalar]
            .map(|bank| body().map(|it| it.needs(bank)).max().unwrap_or(0))
    };
    let functions = code.image.functions.iter();
    let needs: HashMap<_, _> =
        functions.map(|(&address, function)| (address, needs_of(address, function.code.len()))).collect();
    let mut faults = Vec::new();
    for kernel in &code.object.kernels {
        let found = match kernel.descriptor {
            None => vec!["it has no descriptor".into()],
            Some(descriptor) => {
                let mut found = disagreements(code, kernel, &descriptor);
                found.extend(shortfalls(code, kernel, &descriptor, &needs));
                found
            }
        };
        faults.extend(found.into_iter().map(|fault| format!("`{}`: {fault}", kernel.name)));
    }
    faults
}

fn disagreements(code: &DeviceCode, kernel: &Kernel, descriptor: &Descriptor) -> Vec<String> {
    let resources = &kernel.resources;
    let at_entry =
        |symbol: &kiln_codeobject::Symbol| symbol.address == descriptor.entry && symbol.name == kernel.name;
    [
        ("entry", descriptor.entry.is_multiple_of(256) && code.image.symbols.iter().any(at_entry)),
        ("LDS", descriptor.lds_bytes == resources.lds_bytes),
        ("scratch", descriptor.scratch_bytes == resources.scratch_bytes),
        (
            "use of scratch",
            descriptor.has_scratch() || (resources.scratch_bytes == 0 && !resources.dynamic_stack),
        ),
        ("dynamic stack", code.object.version < 5 || descriptor.dynamic_stack() == resources.dynamic_stack),
        (
            "arguments' size",
            descriptor.argument_bytes.next_multiple_of(4) == kernel.argument_bytes.next_multiple_of(4),
        ),
        ("VGPRs", allocated_vgprs(code, kernel, descriptor) >= resources.vector_registers),
    ]
    .into_iter()
    .filter(|(_, agree)| !agree)
    .map(|(what, _)| format!("descriptor and metadata disagree on its {what}"))
    .collect()
}

fn has_unified_registers(code: &DeviceCode) -> bool {
    code.object.processor().is_some_and(|processor| processor.has_unified_registers())
}

fn allocated_vgprs(code: &DeviceCode, kernel: &Kernel, descriptor: &Descriptor) -> u32 {
    descriptor.vgpr_granules() * if has_unified_registers(code) || kernel.wave_size == 32 { 8 } else { 4 }
}

fn shortfalls(
    code: &DeviceCode,
    kernel: &Kernel,
    descriptor: &Descriptor,
    needs: &HashMap<u64, Needs>,
) -> Vec<String> {
    let calls = code.function(kernel).is_some_and(|function| function.makes_calls);
    let reached = if calls { code.image.reach(descriptor.entry) } else { [descriptor.entry].into() };
    let mut vgprs = allocated_vgprs(code, kernel, descriptor).min(kernel.resources.vector_registers);
    let mut agprs = vgprs;
    if has_unified_registers(code) {
        (vgprs, agprs) = (vgprs.min(descriptor.first_agpr()), vgprs.saturating_sub(descriptor.first_agpr()));
    }
    let reserved = [("VGPRs", vgprs), ("AGPRs", agprs), ("SGPRs", kernel.resources.sgprs)];
    let mut faults = Vec::new();
    for (address, needs) in reached.iter().filter_map(|address| Some((address, needs.get(address)?))) {
        for (&(what, reserved), &needed) in reserved.iter().zip(needs) {
            if needed > reserved as usize {
                let function = &code.image.functions[address].name;
                faults.push(format!("it reserves {reserved} {what}, but `{function}` uses {needed}"));
            }
        }
    }
    faults
}
