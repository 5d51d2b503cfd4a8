//! Compares the GPU code of two links of one program.
//!
//! Instructions and resources may differ, since the optimiser sees other company. A *fault* is a
//! difference that the host can see, a sign that a kernel got slower, a new obstacle to a launch, or a kernel
//! that reserves less than the same code did before.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use bytes::Bytes;
use kiln_codeobject::{Symbol, SymbolKind, Vendor};
use serde::Serialize;

use crate::compare_kernel::{Side, compare_kernel};
use crate::find::code_objects_in;
use crate::finding::{Finding, Remark};
use crate::matching::{FormerNames, Matching};
use crate::text::demangle;
use crate::{DeviceCode, Embedded, KernelComparison};

#[derive(Debug, Serialize)]
pub struct Comparison {
    /// Every fault, each with its target and kernel.
    pub faults: Vec<String>,
    /// The same for kernels whose code is much larger.
    pub warnings: Vec<String>,
    pub targets: Vec<TargetComparison>,
    /// What `faults` and `warnings` were worded from.
    #[serde(skip)]
    pub(crate) findings: Findings,
}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    pub faults: Vec<Finding>,
    pub warnings: Vec<Finding>,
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
    fn new(
        [old, new]: [&DeviceCode; 2],
        former_names: &FormerNames,
        members: impl Fn(&DeviceCode) -> Vec<String>,
    ) -> Self {
        let old: BTreeSet<_> = members(old).into_iter().collect();
        let new: BTreeSet<_> = members(new).iter().map(|member| former_names.of(member).to_owned()).collect();
        Self {
            common: old.intersection(&new).count(),
            removed: old.difference(&new).cloned().collect(),
            added: new.difference(&old).cloned().collect(),
        }
    }

    fn faults(&self, what: &str) -> Vec<Remark> {
        let remark = |name: &String, verdict| Remark::about(format!("{what} "), name, verdict);
        let removed = self.removed.iter().map(|name| remark(name, " is missing"));
        removed.chain(self.added.iter().map(|name| remark(name, " is new"))).collect()
    }
}

impl Comparison {
    pub fn kernels(&self) -> impl Iterator<Item = &KernelComparison> {
        self.targets.iter().flat_map(|target| &target.kernels)
    }
}

/// Compares two links' outputs, which are of any kind and need have no device code.
pub fn compare_files(old: &[Bytes], new: &[Bytes]) -> Result<Comparison> {
    compare_files_by(Matching::Exact, old, new)
}

pub fn compare_files_by(matching: Matching, old: &[Bytes], new: &[Bytes]) -> Result<Comparison> {
    let find = |files: &[Bytes]| files.iter().map(|file| code_objects_in(file)).collect::<Result<Vec<_>>>();
    let (old, new) = (find(old)?, find(new)?);
    let [old, new] =
        [&old, &new].map(|all| all.iter().flatten().map(Embedded::read).collect::<Result<Vec<_>>>());
    Ok(compare_by(matching, &old?, &new?))
}

pub fn compare(old: &[DeviceCode], new: &[DeviceCode]) -> Comparison {
    compare_by(Matching::Exact, old, new)
}

pub(crate) fn compare_by(matching: Matching, old: &[DeviceCode], new: &[DeviceCode]) -> Comparison {
    let (mut targets, mut findings) = (Vec::new(), Findings::default());
    let mut unpaired: Vec<_> = new.iter().collect();
    let lone = |code: &DeviceCode, verdict: &str| {
        finding(code, None, format!("the code object is {verdict}").into())
    };
    for old in old {
        match take_counterpart(old, &mut unpaired) {
            Some(new) => targets.push(compare_target(old, new, matching, &mut findings)),
            None => findings.faults.push(lone(old, "missing")),
        }
    }
    findings.faults.extend(unpaired.iter().map(|new| lone(new, "new")));
    let [faults, warnings] = [&findings.faults, &findings.warnings]
        .map(|found| found.iter().map(|one| one.text(demangle)).collect());
    Comparison { faults, warnings, targets, findings }
}

fn finding(code: &DeviceCode, kernel: Option<&str>, remark: Remark) -> Finding {
    Finding { target: code.object.target.clone(), kernel: kernel.map(Into::into), remark }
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

fn compare_target(
    old: &DeviceCode,
    new: &DeviceCode,
    matching: Matching,
    findings: &mut Findings,
) -> TargetComparison {
    let (former_names, same_names) = (&FormerNames::new(old, new, matching), &FormerNames::default());
    let kernel_names = SetComparison::new([old, new], former_names, |code| {
        code.object.kernels.iter().map(|k| k.name.clone()).collect()
    });
    let mut exported_symbols = SetComparison::new([old, new], former_names, |code| {
        code.exports().map(|symbol| looked_up(&symbol.name)).collect()
    });
    let printf_formats = SetComparison::new([old, new], same_names, |code| {
        code.object.printf_formats.iter().map(|format| format.text.clone()).collect()
    });
    if old.object.vendor == Vendor::Nvidia {
        // A cubin has no hidden symbols, so all that its units share looks exported.
        exported_symbols.added.clear();
    }
    let faults = [
        kernel_names.faults("kernel"),
        exported_symbols.faults("exported symbol"),
        printf_formats.faults("printf format"),
        loading_faults(old, new),
        variable_faults(old, new, former_names),
    ];
    findings.faults.extend(faults.into_iter().flatten().map(|fault| finding(old, None, fault)));

    let counterparts: BTreeMap<_, _> =
        new.object.kernels.iter().map(|k| (former_names.of(&k.name), k)).collect();
    let mut kernels = Vec::new();
    for before in &old.object.kernels {
        let Some(after) = counterparts.get(&*before.name) else { continue };
        let pair = [
            Side { code: old, kernel: before, former_names: same_names },
            Side { code: new, kernel: after, former_names },
        ];
        let (kernel, faults) = compare_kernel(&pair);
        let about_it = |remark| finding(old, Some(&after.name), remark);
        findings.faults.extend(faults.into_iter().map(about_it));
        findings.warnings.extend(kernel.warnings.iter().cloned().map(Remark::from).map(about_it));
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
fn loading_faults(old: &DeviceCode, new: &DeviceCode) -> Vec<Remark> {
    let mut faults = Vec::new();
    if old.label != new.label {
        faults.push(format!("it is filed under {:?}, not {:?}", new.label, old.label).into());
    }
    if old.object.version != new.object.version {
        faults.push(format!("version {} became {}", old.object.version, new.object.version).into());
    }
    let imports = new.image.imports.difference(&old.image.imports);
    faults.extend(imports.map(|name| Remark::about("", name, " is undefined")));
    // Some compilers number each file's formats from 1, so the stock link can have such IDs too.
    let (before, after) = (ambiguous_printf_ids(old), ambiguous_printf_ids(new));
    faults.extend(after.difference(&before).map(|id| format!("two printf formats have the ID {id}").into()));
    faults
}

fn ambiguous_printf_ids(code: &DeviceCode) -> BTreeSet<u64> {
    let formats: Vec<_> = code.object.printf_formats.iter().collect::<BTreeSet<_>>().into_iter().collect();
    formats.windows(2).filter(|pair| pair[0].id == pair[1].id).map(|pair| pair[0].id).collect()
}

fn variable_faults(old: &DeviceCode, new: &DeviceCode, former_names: &FormerNames) -> Vec<Remark> {
    let after: BTreeMap<_, _> = new.exports().map(|symbol| (former_names.of(&symbol.name), symbol)).collect();
    let variables =
        old.exports().filter(|symbol| symbol.kind != SymbolKind::Function && !symbol.name.ends_with(".kd"));
    let fault = |before: &Symbol| {
        let after = after.get(&*before.name)?;
        let fault = |what: &str| Some(Remark::about("variable ", &before.name, what));
        if before.size != after.size {
            fault(&format!(" has {} bytes, not {}", after.size, before.size))
        } else if !is_same_value(
            &before.name,
            old.image.initial_value(before),
            new.image.initial_value(after),
        ) {
            fault(" has another initial value")
        } else {
            fault(" became read-only")
                .filter(|_| before.kind == SymbolKind::Variable && after.kind != before.kind)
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
