//! Judges kernels against their target's limits and the user's budgets.
//!
//! The compiler refuses most kernels that exceed a limit. One that it lets through is an error
//! only for a user who has set a budget, since kiln must not break a link that stock completes.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use kiln_codeobject::{CodeObject, Kernel, ReadError};
use kiln_config::{Budget, KernelPattern};

use crate::Screen;
use crate::find::code_objects_in;
use crate::kernel_name::KernelName;
use crate::text::printable;

/// Each is listed once, however many code objects it was found in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Findings {
    pub violations: BTreeSet<Violation>,
    pub unchecked: BTreeSet<Unchecked>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Violation {
    pub target: String,
    pub kernel: String,
    /// Completes a sentence about the kernel, with the figure and the limit.
    pub excess: String,
}

/// A demand that may or may not be met.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unchecked {
    Spills { pattern: String, target: String },
    Occupancy { pattern: String, target: String },
    OldCodeObject { pattern: String, version: u32 },
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "kernel `{}` for {} {}",
            Screen::default().names([]).of(&self.kernel),
            printable(&self.target),
            self.excess
        )
    }
}

impl fmt::Display for Unchecked {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&match self {
            Self::Spills { pattern, target } => format!(
                "`no_spills` in the budget for `{pattern}` can't be checked on {target}: a cubin does not record spills"
            ),
            Self::Occupancy { pattern, target } => format!(
                "`min_occupancy` in the budget for `{pattern}` can't be checked on {target}: kiln does not know that processor"
            ),
            Self::OldCodeObject { pattern, version } => format!(
                "the budget for `{pattern}` can't be checked in a code object of version {version}"
            ),
        }))
    }
}

/// Every limit and budget that a kernel in `file` exceeds. `file` is any output of a link, and need
/// not have device code. Bitcode is judged later, in what it is linked into.
pub fn check(file: &[u8], budgets: &[Budget]) -> Result<Findings> {
    let mut findings = Findings::default();
    for embedded in code_objects_in(file)? {
        match CodeObject::read(&embedded.bytes) {
            Ok(object) => {
                findings.violations.extend(violations_of_limits(&object));
                object.kernels.iter().for_each(|kernel| findings.apply(budgets, &object, kernel));
            }
            Err(ReadError::Version(version)) => findings.unchecked.extend(
                budgets
                    .iter()
                    .map(|budget| Unchecked::OldCodeObject { pattern: budget.kernel.0.clone(), version }),
            ),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(findings)
}

/// The first kernel of one bare code object that one of `patterns` names.
pub fn named_kernel(code_object: &[u8], patterns: &[KernelPattern]) -> Result<Option<String>, ReadError> {
    let mut names = CodeObject::read(code_object)?.kernels.into_iter().map(|kernel| kernel.name);
    Ok(names.find(|name| is_named(name, patterns)))
}

pub fn is_named(symbol: &str, patterns: &[KernelPattern]) -> bool {
    let name = KernelName::new(symbol);
    patterns.iter().any(|pattern| name.fits(pattern))
}

/// Every limit that a kernel of one bare code object exceeds. It reads only the metadata.
pub fn over_limits(code_object: &[u8]) -> Result<Vec<Violation>, ReadError> {
    Ok(violations_of_limits(&CodeObject::read(code_object)?).collect())
}

fn violations_of_limits(object: &CodeObject) -> impl Iterator<Item = Violation> {
    object.kernels.iter().flat_map(move |kernel| {
        object.excesses(kernel).into_iter().map(move |excess| violation(object, kernel, excess.to_string()))
    })
}

fn violation(object: &CodeObject, kernel: &Kernel, excess: String) -> Violation {
    Violation { target: object.target.clone(), kernel: kernel.name.clone(), excess }
}

impl Findings {
    fn apply(&mut self, budgets: &[Budget], object: &CodeObject, kernel: &Kernel) {
        if budgets.is_empty() {
            return;
        }
        let name = KernelName::new(&kernel.name);
        for budget in budgets.iter().filter(|budget| name.fits(&budget.kernel)) {
            let (pattern, target) = (printable(&budget.kernel.0), &object.target);
            let mut excesses = Vec::new();
            match budget.no_spills.then(|| kernel.resources.spills()) {
                None | Some(Some(0)) => {}
                Some(Some(spills)) => {
                    excesses.push(format!("spills {spills} registers; the budget for `{pattern}` allows 0"));
                }
                Some(None) => {
                    self.unchecked
                        .insert(Unchecked::Spills { pattern: pattern.clone(), target: target.clone() });
                }
            }
            match (budget.min_occupancy, object.occupancy(kernel)) {
                (Some(least), Some(occupancy)) if occupancy < least => {
                    excesses.push(format!(
                        "has occupancy {occupancy}; the budget for `{pattern}` asks for {least}"
                    ));
                }
                (Some(_), None) => {
                    self.unchecked.insert(Unchecked::Occupancy { pattern, target: target.clone() });
                }
                _ => {}
            }
            self.violations.extend(excesses.into_iter().map(|excess| violation(object, kernel, excess)));
        }
    }
}
