//! Compares the GPU code of two links of one program.
//!
//! Instructions and resources may differ, since the optimiser sees other company. A *fault* is a
//! difference that the host can see, a sign that a kernel got slower, a new obstacle to a launch, or a kernel
//! that reserves less than the same code did before.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bytes::Bytes;
use kiln_codeobject::{Symbol, SymbolKind, Vendor};
use kiln_config::KernelPatterns;
use serde::Serialize;

use crate::compare_kernel::{Side, compare_kernel};
use crate::find::code_objects_in;
use crate::kernel_name::lasting_pattern;
use crate::text::{printable, readable};
use crate::{DeviceCode, Embedded, KernelComparison};

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// Every fault, each with its target and kernel.
    pub faults: Vec<String>,
    /// The same for kernels whose code is much larger.
    pub warnings: Vec<String>,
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

    /// How to have the stock link's code for the worse kernels, as well as for those `already` named.
    pub fn way_out(&self, already: &KernelPatterns) -> Option<String> {
        let mut patterns = already.clone();
        for pattern in
            self.kernels().filter(|kernel| kernel.worse).map(|kernel| lasting_pattern(&kernel.name))
        {
            if !patterns.0.contains(&pattern) {
                patterns.0.push(pattern);
            }
        }
        (patterns != *already).then(|| {
            format!("to have the stock link's code for these kernels, put this line at the top of kiln.toml:\nexact_kernels = {patterns}")
        })
    }
}

/// Compares two links' outputs, which are of any kind and need have no device code.
pub fn compare_files(old: &[Bytes], new: &[Bytes]) -> Result<Comparison> {
    let find = |files: &[Bytes]| files.iter().map(|file| code_objects_in(file)).collect::<Result<Vec<_>>>();
    let (old, new) = (find(old)?, find(new)?);
    let [old, new] =
        [&old, &new].map(|all| all.iter().flatten().map(Embedded::read).collect::<Result<Vec<_>>>());
    Ok(compare(&old?, &new?))
}

pub fn compare(old: &[DeviceCode], new: &[DeviceCode]) -> Comparison {
    let mut comparison = Comparison { faults: Vec::new(), warnings: Vec::new(), targets: Vec::new() };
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
    for target in &comparison.targets {
        for kernel in &target.kernels {
            let (target, name) = (printable(&target.target), printable(&kernel.demangled));
            let warnings = kernel.warnings.iter().map(|warning| format!("{target}: `{name}`: {warning}"));
            comparison.warnings.extend(warnings);
        }
    }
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
        let (kernel, found) = compare_kernel(&pair);
        faults.extend(found.iter().map(|fault| format!("`{}`: {fault}", printable(&kernel.demangled))));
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
