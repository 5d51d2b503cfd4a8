//! Compares the GPU code of two links of one program.
//!
//! Instructions and resources may differ, since the optimiser sees other company. A *fault* is a
//! difference that the host can see, a loss of occupancy, a kernel that can't launch, or one that
//! reserves less than the same code did before.

use std::collections::{BTreeMap, BTreeSet};

use kiln_codeobject::{Excess, Kernel, Resources, Symbol, SymbolKind, Vendor};
use serde::Serialize;

use crate::DeviceCode;
use crate::text::{demangle, printable, readable};

const LEAST_NVIDIA_REGISTERS: u32 = 24;

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// Every fault, each with its target and kernel.
    pub faults: Vec<String>,
    pub targets: Vec<TargetComparison>,
}

#[derive(Debug, Serialize)]
pub struct TargetComparison {
    pub target: String,
    /// The kernels that both sides have.
    pub kernels: Vec<KernelComparison>,
    pub kernel_names: SetComparison,
    pub exported_symbols: SetComparison,
    pub printf_formats: SetComparison,
    /// The code objects' sizes, old and new.
    pub bytes: [usize; 2],
    /// The size of all their functions.
    pub code_bytes: [usize; 2],
}

#[derive(Debug, Serialize)]
pub struct KernelComparison {
    pub name: String,
    pub demangled: String,
    pub same_arguments: bool,
    /// Apart from the addresses in them.
    pub identical_instructions: bool,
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

#[derive(Debug, Serialize)]
pub struct SetComparison {
    pub common: usize,
    pub removed: Vec<String>,
    pub added: Vec<String>,
}

impl SetComparison {
    fn new(old: &DeviceCode, new: &DeviceCode, members: impl Fn(&DeviceCode) -> BTreeSet<String>) -> Self {
        let (old, new) = (members(old), members(new));
        Self {
            common: old.intersection(&new).count(),
            removed: old.difference(&new).cloned().collect(),
            added: new.difference(&old).cloned().collect(),
        }
    }

    fn faults(&self, what: &str) -> Vec<String> {
        let removed = self.removed.iter().map(|name| format!("{what} `{}` is missing", readable(name)));
        removed.chain(self.added.iter().map(|name| format!("{what} `{}` is new", readable(name)))).collect()
    }
}

impl Comparison {
    pub fn kernels(&self) -> impl Iterator<Item = &KernelComparison> {
        self.targets.iter().flat_map(|target| &target.kernels)
    }
}

pub fn compare(old: &[DeviceCode], new: &[DeviceCode]) -> Comparison {
    let mut comparison = Comparison { faults: Vec::new(), targets: Vec::new() };
    let mut unpaired: Vec<_> = new.iter().collect();
    for old in old {
        let mut faults = Vec::new();
        match take_counterpart(old, &mut unpaired) {
            Some(new) => comparison.targets.push(compare_target(old, new, &mut faults)),
            None => faults.push("the code object is missing".into()),
        }
        let target = printable(&old.object.target);
        comparison.faults.extend(faults.iter().map(|fault| format!("{target}: {fault}")));
    }
    let extra =
        unpaired.iter().map(|new| format!("{}: the code object is new", printable(&new.object.target)));
    comparison.faults.extend(extra);
    comparison
}

/// A file can hold many code objects for one target. The likeliest has most kernels in common.
fn take_counterpart<'a, 'b>(
    old: &DeviceCode,
    new: &mut Vec<&'a DeviceCode<'b>>,
) -> Option<&'a DeviceCode<'b>> {
    let common =
        |new: &DeviceCode| new.object.kernels.iter().filter(|k| old.object.kernel(&k.name).is_some()).count();
    let candidates = (0..new.len()).rev().filter(|&index| new[index].object.target == old.object.target);
    let best = candidates.max_by_key(|&index| common(new[index]))?;
    Some(new.remove(best))
}

fn compare_target(old: &DeviceCode, new: &DeviceCode, faults: &mut Vec<String>) -> TargetComparison {
    let kernel_names =
        SetComparison::new(old, new, |code| code.object.kernels.iter().map(|k| k.name.clone()).collect());
    let mut exported_symbols =
        SetComparison::new(old, new, |code| code.exports().map(|symbol| looked_up(&symbol.name)).collect());
    let printf_formats = SetComparison::new(old, new, |code| {
        code.object.printf_formats.iter().map(|format| format.text.clone()).collect()
    });
    if old.object.vendor == Vendor::Nvidia {
        // A cubin has no hidden symbols, so all that its units share looks exported.
        exported_symbols.added.clear();
    }
    faults.extend(kernel_names.faults("kernel"));
    faults.extend(exported_symbols.faults("exported symbol"));
    faults.extend(printf_formats.faults("printf format"));
    faults.extend(loading_faults(old, new));
    faults.extend(variable_faults(old, new));

    let mut kernels = Vec::new();
    for before in &old.object.kernels {
        let Some(after) = new.object.kernel(&before.name) else { continue };
        let pair = [Side { code: old, kernel: before }, Side { code: new, kernel: after }];
        let kernel = compare_kernel(&pair);
        let found = interface_faults(before, after).into_iter().chain(resource_faults(&pair, &kernel));
        faults.extend(found.map(|fault| format!("`{}`: {fault}", printable(&kernel.demangled))));
        kernels.push(kernel);
    }
    let (target, bytes) = (old.object.target.clone(), [old.bytes.len(), new.bytes.len()]);
    let code_bytes =
        [old, new].map(|code| code.image.functions.values().map(|function| function.code.len()).sum());
    TargetComparison { target, kernels, kernel_names, exported_symbols, printf_formats, bytes, code_bytes }
}

/// Runtimes find a cubin's constructors by a prefix and a priority, whatever is between the two.
fn looked_up(symbol: &str) -> String {
    let prefix = ["__init_array_object_", "__fini_array_object_"]
        .into_iter()
        .find(|&prefix| symbol.starts_with(prefix));
    match (prefix, symbol.rsplit_once('_')) {
        (Some(prefix), Some((_, priority))) => format!("{prefix}*_{priority}"),
        _ => symbol.into(),
    }
}

/// What would make a runtime pass over the code object, refuse it, or misread it.
fn loading_faults(old: &DeviceCode, new: &DeviceCode) -> Vec<String> {
    let mut faults = Vec::new();
    if old.label != new.label {
        faults.push(format!("it is filed under {:?}, not {:?}", new.label, old.label));
    }
    if old.object.version != new.object.version {
        faults.push(format!("version {} became {}", old.object.version, new.object.version));
    }
    let imports = new.image.imports.difference(&old.image.imports);
    faults.extend(imports.map(|name| format!("`{}` is undefined", readable(name))));
    // Some compilers number each file's formats from 1, so the stock link can have such IDs too.
    let (before, after) = (ambiguous_printf_ids(old), ambiguous_printf_ids(new));
    faults.extend(after.difference(&before).map(|id| format!("two printf formats have the ID {id}")));
    faults
}

fn ambiguous_printf_ids(code: &DeviceCode) -> BTreeSet<u64> {
    let formats: Vec<_> = code.object.printf_formats.iter().collect::<BTreeSet<_>>().into_iter().collect();
    formats.windows(2).filter(|pair| pair[0].id == pair[1].id).map(|pair| pair[0].id).collect()
}

fn variable_faults(old: &DeviceCode, new: &DeviceCode) -> Vec<String> {
    let after: BTreeMap<_, _> = new.exports().map(|symbol| (&symbol.name, symbol)).collect();
    let variables =
        old.exports().filter(|symbol| symbol.kind != SymbolKind::Function && !symbol.name.ends_with(".kd"));
    let fault = |before: &Symbol| {
        let (after, name) = (after.get(&before.name)?, readable(&before.name));
        if before.size != after.size {
            Some(format!("variable `{name}` has {} bytes, not {}", after.size, before.size))
        } else if !is_same_value(&name, old.image.initial_value(before), new.image.initial_value(after)) {
            Some(format!("variable `{name}` has another initial value"))
        } else {
            (before.kind == SymbolKind::Variable && after.kind != before.kind)
                .then(|| format!("variable `{name}` became read-only"))
        }
    };
    variables.filter_map(fault).collect()
}

/// An OpenMP kernel's environment starts with two notes from the optimiser to the kernel, and the
/// modes that the kernel can run in. Alone, a generic kernel may gain the faster SPMD mode.
fn is_same_value(name: &str, old: &[u8], new: &[u8]) -> bool {
    match (old, new) {
        ([_, _, old_modes, old @ ..], [_, _, new_modes, new @ ..])
            if name.ends_with("_kernel_environment") =>
        {
            old_modes & !new_modes == 0 && old == new
        }
        _ => old == new,
    }
}

struct Side<'a> {
    code: &'a DeviceCode<'a>,
    kernel: &'a Kernel,
}

impl Side<'_> {
    fn instructions(&self) -> &[u8] {
        self.code.function(self.kernel).map_or(&[], |function| &function.code)
    }

    fn figures(&self) -> Figures {
        let occupancy = self.code.object.occupancy(self.kernel);
        Figures { resources: self.kernel.resources, occupancy, code_bytes: self.instructions().len() }
    }

    /// The instructions of the kernel and of all that it evidently calls.
    fn bodies(&self) -> BTreeSet<&[u8]> {
        let image = &self.code.image;
        let reached = self.code.entry(self.kernel).map(|entry| image.reach(entry)).unwrap_or_default();
        reached.iter().filter_map(|address| Some(&*image.functions.get(address)?.code)).collect()
    }
}

fn compare_kernel([old, new]: &[Side; 2]) -> KernelComparison {
    KernelComparison {
        name: old.kernel.name.clone(),
        demangled: demangle(&old.kernel.name),
        same_arguments: old.kernel.arguments == new.kernel.arguments,
        identical_instructions: !old.instructions().is_empty() && old.instructions() == new.instructions(),
        old: old.figures(),
        new: new.figures(),
    }
}

fn interface_faults(old: &Kernel, new: &Kernel) -> Vec<String> {
    let float_mode = |kernel: &Kernel| kernel.descriptor.map(|descriptor| descriptor.float_mode());
    [
        ("arguments", old.arguments == new.arguments),
        ("largest work-group size", old.max_work_group_size == new.max_work_group_size),
        ("required work-group size", old.required_work_group_size == new.required_work_group_size),
        ("wave size", old.wave_size == new.wave_size),
        ("role", old.role == new.role),
        ("use of a dynamic stack", old.resources.dynamic_stack == new.resources.dynamic_stack),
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
    let excesses = new.code.object.excesses(new.kernel).into_iter().filter(Excess::prevents_launch);
    faults.extend(excesses.map(|excess| format!("it can't launch{also}: it {excess}")));
    if let (Some(before), Some(after @ 1..)) = (kernel.old.occupancy, kernel.new.occupancy)
        && after < before
    {
        faults.push(format!("occupancy fell from {before} to {after}"));
    }
    if !kernel.identical_instructions || old.bodies() != new.bodies() {
        return faults;
    }
    let lost =
        old.kernel.hidden_arguments.iter().filter(|argument| !new.kernel.hidden_arguments.contains(argument));
    let needed = lost.filter(|argument| argument.kind != "hidden_none");
    faults.extend(
        needed.map(|argument| format!("the same code lost its argument {}", printable(&argument.kind))),
    );
    let (before, after) = (&old.kernel.resources, &new.kernel.resources);
    let mut reserved = vec![("bytes of LDS", before.lds_bytes, after.lds_bytes)];
    // For a callee that it can't name, the compiler assumes the worst in the module. And ptxas
    // may round a small kernel up to the least that its calling convention allows.
    let is_rounded_up = old.code.object.vendor == Vendor::Nvidia
        && before.vector_registers == LEAST_NVIDIA_REGISTERS
        && old.code.function(old.kernel).is_some_and(|function| !function.makes_calls);
    if !before.dynamic_stack && !is_rounded_up {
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
