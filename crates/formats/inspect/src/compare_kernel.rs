//! Compares one kernel in two links.

use std::collections::BTreeSet;

use kiln_codeobject::{Excess, Function, Kernel, Resources, Vendor};
use serde::Serialize;

use crate::DeviceCode;
use crate::finding::Remark;
use crate::matching::FormerNames;
use crate::text::{count, demangle};

const LEAST_NVIDIA_REGISTERS: u32 = 24;
/// `-amdgpu-assume-external-call-stack-size`, in llvm/lib/Target/AMDGPU/AMDGPUResourceUsageAnalysis.cpp.
const ASSUMED_STACK: u32 = 16 << 10;

/// With a number, it is LLVM's name for a function that has none.
const UNNAMED: &str = "__unnamed_";

/// Code is much larger if it has grown by a half, and by this many bytes.
const NOTABLE_GROWTH: usize = 512;

#[derive(Debug, Serialize)]
pub struct KernelComparison {
    pub name: String,
    pub demangled: String,
    /// Its symbol on the new side, where another hash or line may be part of it.
    pub new_name: String,
    pub same_arguments: bool,
    /// Apart from the addresses in them.
    pub identical_instructions: bool,
    /// Whether it has a fault.
    pub worse: bool,
    #[serde(skip)]
    pub warnings: Vec<String>,
    pub old: Figures,
    pub new: Figures,
}

#[derive(Debug, PartialEq, Eq, Serialize)]
pub struct Figures {
    #[serde(flatten)]
    pub resources: Resources,
    pub occupancy: Option<u32>,
    pub code_bytes: usize,
}

pub(crate) struct Side<'a> {
    pub code: &'a DeviceCode<'a>,
    pub kernel: &'a Kernel,
    pub former_names: &'a FormerNames<'a>,
}

impl Side<'_> {
    fn instructions(&self) -> &[u8] {
        self.code.function(self.kernel).map_or(&[], |function| &function.code)
    }

    fn figures(&self) -> Figures {
        let occupancy = self.code.object.occupancy(self.kernel);
        Figures { resources: self.kernel.resources, occupancy, code_bytes: self.instructions().len() }
    }

    /// The kernel, and all that it may evidently call.
    fn functions(&self) -> impl Iterator<Item = &Function> {
        let image = &self.code.image;
        let reached = self.code.entry(self.kernel).map(|entry| image.reach(entry)).unwrap_or_default();
        reached.into_iter().filter_map(|address| image.functions.get(&address))
    }

    fn bodies(&self) -> BTreeSet<&[u8]> {
        self.functions().map(|function| &*function.code).collect()
    }

    fn obstacles_to_launch(&self) -> Vec<Excess> {
        self.code.object.excesses(self.kernel).into_iter().filter(Excess::prevents_launch).collect()
    }

    fn makes_calls(&self) -> bool {
        self.code.function(self.kernel).is_some_and(|function| function.makes_calls)
    }

    /// The functions that its code names on the way to a call, and theirs.
    fn callees(&self) -> Vec<&Function> {
        let (mut seen, mut found) = (BTreeSet::new(), Vec::new());
        let mut pending = Vec::from_iter(self.code.function(self.kernel).filter(|_| self.makes_calls()));
        while let Some(caller) = pending.pop() {
            let named = caller.references.iter().filter(|&&address| seen.insert(address));
            let callees: Vec<_> =
                named.filter_map(|address| self.code.image.functions.get(address)).collect();
            pending.extend(callees.iter().filter(|callee| callee.makes_calls));
            found.extend(callees);
        }
        found
    }
}

/// Also returns its faults.
pub(crate) fn compare_kernel(pair @ [old, new]: &[Side; 2]) -> (KernelComparison, Vec<Remark>) {
    let kernel = KernelComparison {
        worse: false,
        warnings: warnings(pair),
        name: old.kernel.name.clone(),
        demangled: demangle(&old.kernel.name),
        new_name: new.kernel.name.clone(),
        same_arguments: old.kernel.arguments == new.kernel.arguments,
        identical_instructions: !old.instructions().is_empty() && old.instructions() == new.instructions(),
        old: old.figures(),
        new: new.figures(),
    };
    let remarks = |faults: Vec<String>| faults.into_iter().map(Remark::from);
    let faults: Vec<_> = remarks(interface_faults(old.kernel, new.kernel))
        .chain(remarks(speed_faults(pair, &kernel)))
        .chain(call_fault(pair))
        .chain(remarks(resource_faults(pair, &kernel)))
        .collect();
    (KernelComparison { worse: !faults.is_empty(), ..kernel }, faults)
}

fn warnings([old, new]: &[Side; 2]) -> Vec<String> {
    let inherited = old.obstacles_to_launch();
    let shared = new.obstacles_to_launch().into_iter().filter(|excess| inherited.contains(excess));
    let mut warnings: Vec<_> =
        shared.map(|excess| format!("it can't launch on either side: it {excess}")).collect();
    let [before, after] = [old, new].map(|side| side.bodies().iter().map(|code| code.len()).sum::<usize>());
    if after > before + NOTABLE_GROWTH.max(before / 2) {
        warnings.push(format!("its code, with its callees', grew from {before} to {after} bytes"));
    }
    warnings
}

fn speed_faults([old, new]: &[Side; 2], kernel: &KernelComparison) -> Vec<String> {
    let mut faults = Vec::new();
    if let (Some(before), Some(after @ 1..)) = (kernel.old.occupancy, kernel.new.occupancy)
        && after < before
    {
        faults.push(format!("occupancy fell from {before} to {after}"));
    }
    let (before, after) = (&old.kernel.resources, &new.kernel.resources);
    let costs = [
        ("spills of vector registers", before.vgpr_spills, after.vgpr_spills),
        ("spills of scalar registers", before.sgpr_spills, after.sgpr_spills),
        // The size of a dynamic stack is not in the figure.
        (
            "bytes of scratch",
            Some(before.scratch_bytes),
            Some(after.scratch_bytes).filter(|_| after.dynamic_stack >= before.dynamic_stack),
        ),
    ];
    for (what, before, after) in costs {
        if let Some((before, after)) = before.zip(after).filter(|(before, after)| after > before) {
            faults.push(format!("its {what} rose from {before} to {after}"));
        }
    }
    faults
}

fn call_fault([old, new]: &[Side; 2]) -> Option<Remark> {
    match (old.kernel.resources.dynamic_stack, new.kernel.resources.dynamic_stack) {
        (false, true) => {
            Some("it needs a dynamic stack, for a call that was resolved before".to_owned().into())
        }
        // What it now calls by name, it called through a pointer.
        (true, false) => None,
        _ => new_call(old, new),
    }
}

fn new_call(old: &Side, new: &Side) -> Option<Remark> {
    // A copy or a specialisation has its function's name and a suffix.
    let stem = |side: &Side, function: &Function| match side
        .former_names
        .of(&function.name)
        .split(['.', '$'])
        .next()
        .unwrap_or_default()
    {
        name if name.starts_with(UNNAMED) => UNNAMED.to_owned(),
        name => name.to_owned(),
    };
    let unnamed = match new.code.object.vendor {
        Vendor::Amd => {
            let before: BTreeSet<_> = old.functions().map(|function| stem(old, function)).collect();
            if let Some(callee) = new
                .callees()
                .into_iter()
                .map(|callee| stem(new, callee))
                .find(|callee| !before.contains(callee))
            {
                return Some(Remark::about("it calls ", &callee, ", which was inlined before"));
            }
            0
        }
        // In a cubin, a copy may have any name.
        Vendor::Nvidia => {
            let after: BTreeSet<_> = new.callees().into_iter().map(|callee| &callee.code).collect();
            after.len().saturating_sub(old.functions().count().saturating_sub(1))
        }
    };
    // An import can't have been inlined, and a whole program's cubin does not show its calls to one.
    let calls_import = new.functions().any(|function| !function.imports.is_empty());
    let more = unnamed.max(usize::from(new.makes_calls() && !old.makes_calls() && !calls_import));
    (more > 0).then(|| format!("it calls {} that it did not before", count(more, "function")).into())
}

fn interface_faults(old: &Kernel, new: &Kernel) -> Vec<String> {
    let float_mode = |kernel: &Kernel| kernel.descriptor.map(|descriptor| descriptor.float_mode());
    [
        ("arguments", old.arguments == new.arguments),
        ("largest work-group size", old.max_work_group_size == new.max_work_group_size),
        ("required work-group size", old.required_work_group_size == new.required_work_group_size),
        ("wave size", old.wave_size == new.wave_size),
        ("role", old.role == new.role),
        ("descriptor's floating-point mode", float_mode(old) == float_mode(new)),
    ]
    .into_iter()
    .filter(|(_, same)| !same)
    .map(|(what, _)| format!("its {what} changed"))
    .collect()
}

fn resource_faults([old, new]: &[Side; 2], kernel: &KernelComparison) -> Vec<String> {
    let mut faults = Vec::new();
    let also = if kernel.old.occupancy == Some(0) { " on either side" } else { "" };
    let inherited = old.obstacles_to_launch();
    let excesses = new.obstacles_to_launch().into_iter().filter(|excess| !inherited.contains(excess));
    faults.extend(excesses.map(|excess| format!("it can't launch{also}: it {excess}")));
    if !kernel.identical_instructions || old.bodies() != new.bodies() {
        return faults;
    }
    let lost =
        old.kernel.hidden_arguments.iter().filter(|argument| !new.kernel.hidden_arguments.contains(argument));
    let needed = lost.filter(|argument| argument.kind != "hidden_none");
    faults.extend(needed.map(|argument| format!("the same code lost its argument {}", argument.kind)));
    let (before, after) = (&old.kernel.resources, &new.kernel.resources);
    if before.dynamic_stack && !after.dynamic_stack {
        faults.push("the same code lost its dynamic stack".into());
    }
    let mut reserved = vec![("bytes of LDS", before.lds_bytes, after.lds_bytes)];
    // For a callee that it can't name, the compiler assumes the worst in the module. And ptxas
    // may round a small kernel up to the least that its calling convention allows.
    let is_rounded_up = old.code.object.vendor == Vendor::Nvidia
        && before.vector_registers == LEAST_NVIDIA_REGISTERS
        && !old.makes_calls();
    // Before version 5, a code object shows such a callee only by the stack that is assumed for it.
    let assumes_stack = old.code.object.vendor == Vendor::Amd
        && old.code.object.version < 5
        && old.makes_calls()
        && before.scratch_bytes >= ASSUMED_STACK;
    if !before.dynamic_stack && !is_rounded_up && !assumes_stack {
        reserved.extend([
            ("VGPRs", before.vector_registers, after.vector_registers),
            ("AGPRs", before.agprs, after.agprs),
            ("SGPRs", before.sgprs, after.sgprs),
            ("bytes of scratch", before.scratch_bytes, after.scratch_bytes),
        ]);
    }
    for (what, before, after) in reserved.into_iter().filter(|(_, before, after)| after < before) {
        faults.push(format!("the same code reserves {after} {what}, not {before}"));
    }
    faults
}
