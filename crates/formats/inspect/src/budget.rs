//! Judges kernels against their target's limits and the user's budgets.
//!
//! The compiler refuses most kernels that exceed a limit. One that it lets through is an error
//! only for a user who has set a budget, since kiln must not break a link that stock completes.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::Result;
use kiln_codeobject::{CodeObject, Kernel, ReadError};
use kiln_config::Budget;

use crate::find::code_objects_in;
use crate::text::{demangle, printable, readable};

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
        write!(f, "kernel `{}` for {} {}", readable(&self.kernel), printable(&self.target), self.excess)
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
                    .map(|budget| Unchecked::OldCodeObject { pattern: budget.kernel.clone(), version }),
            ),
            Err(error) => return Err(error.into()),
        }
    }
    Ok(findings)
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
        let names =
            [kernel.name.clone(), demangle(&kernel.name), bare_name(&kernel.name).unwrap_or_default()];
        for budget in budgets.iter().filter(|budget| names.iter().any(|name| budget.covers(name))) {
            let (pattern, target) = (printable(&budget.kernel), &object.target);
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

/// `solver::step<float>` for `void solver::step<float>(float*)`.
fn bare_name(symbol: &str) -> Option<String> {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
}
