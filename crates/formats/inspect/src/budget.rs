//! Judges kernels against their target's limits and the user's budgets.
//!
//! The compiler refuses most kernels that exceed a limit. One that it lets through is an error
//! only for a user who has set a budget, since kiln must not break a link that stock completes.

use std::fmt;

use kiln_codeobject::{CodeObject, Kernel, ReadError};
use kiln_config::Budget;

use crate::text::{demangle, printable, readable};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub kernel: String,
    pub target: String,
    /// Completes a sentence about the kernel, with the figure and the limit.
    pub excess: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "kernel `{}` for {} {}", readable(&self.kernel), printable(&self.target), self.excess)
    }
}

/// Every limit and budget that a kernel of `code_object` exceeds. It reads only the metadata.
pub fn check(code_object: &[u8], budgets: &[Budget]) -> Result<Vec<Violation>, ReadError> {
    let object = CodeObject::read(code_object)?;
    let mut violations = Vec::new();
    for kernel in &object.kernels {
        let excesses = over_limits(&object, kernel).into_iter().chain(over_budgets(&object, kernel, budgets));
        let violation =
            |excess| Violation { kernel: kernel.name.clone(), target: object.target.clone(), excess };
        violations.extend(excesses.map(violation));
    }
    Ok(violations)
}

pub(crate) fn over_limits(object: &CodeObject, kernel: &Kernel) -> Vec<String> {
    let Some(limits) = object.processor().map(|processor| processor.limits()) else { return Vec::new() };
    let arguments = kernel.arguments.last().map_or(0, |last| last.offset.saturating_add(last.size));
    [
        ("LDS", kernel.resources.lds_bytes, limits.lds_bytes),
        ("scratch", kernel.resources.scratch_bytes, limits.scratch_bytes),
        ("arguments", arguments, limits.argument_bytes),
    ]
    .into_iter()
    .filter(|(_, used, limit)| used > limit)
    .map(|(what, used, limit)| format!("has {used} bytes of {what}; the limit is {limit}"))
    .collect()
}

fn over_budgets(object: &CodeObject, kernel: &Kernel, budgets: &[Budget]) -> Vec<String> {
    let mut excesses = Vec::new();
    if budgets.is_empty() {
        return excesses;
    }
    let names = [kernel.name.clone(), demangle(&kernel.name), bare_name(&kernel.name).unwrap_or_default()];
    for budget in budgets.iter().filter(|budget| names.iter().any(|name| budget.covers(name))) {
        let pattern = printable(&budget.kernel);
        if let Some(spills @ 1..) = kernel.resources.spills().filter(|_| budget.no_spills) {
            excesses.push(format!("spills {spills} registers; the budget for `{pattern}` allows 0"));
        }
        if let (Some(occupancy), Some(least)) = (object.occupancy(kernel), budget.min_occupancy)
            && occupancy < least
        {
            excesses.push(format!("has occupancy {occupancy}; the budget for `{pattern}` asks for {least}"));
        }
    }
    excesses
}

/// `solver::step<float>` for `void solver::step<float>(float*)`.
fn bare_name(symbol: &str) -> Option<String> {
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    cpp_demangle::Symbol::new(symbol).ok()?.demangle_with_options(&options).ok()
}
