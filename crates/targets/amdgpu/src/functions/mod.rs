//! The scaffolding that lets a function be lowered apart from its callers, with the same result.
//!
//! In one module, LLVM passes facts both ways along each call: the kernel's launch bounds go down,
//! and the callee's attributes, signature, registers and stack come up. kiln computes none of them.
//! It has LLVM do so, against stand-ins:
//!
//! 1. The function is optimised beside a *probe*, a kernel with its callers' launch bounds that
//!    calls it with opaque arguments. What became of that call is the function's [`Interface`].
//! 2. Each caller is optimised against an *adapter*, which makes the same call and is inlined.
//! 3. Code is generated for the function. Its probe's descriptor, and the registers that LLVM says
//!    it clobbers, are its [`Usage`].
//! 4. Code is generated for each caller beside a *stand-in* with that usage. So the caller keeps
//!    values where the real callee leaves them alone, and LLVM writes the kernel's descriptor.
//!
//! Probes and stand-ins go in a section of their own, which the join drops.

mod interface;
mod lds;
mod probe;
mod stand_in;
mod synchronisation;

use kiln_ir::PrintedFunction;

pub use interface::{Inferred, Interface};
pub use lds::{CalleesLds, Survivors};
pub use probe::{after_optimisation, probes};
pub use stand_in::{Calibration, Usage, direct_callees};

pub(crate) const SCAFFOLD_SECTION: &str = ".kiln.scaffold";

/// Probes are this and a number.
pub(crate) const PROBE_PREFIX: &str = "@__probe_";

fn is_probe(function: &PrintedFunction<'_>) -> bool {
    function.name.starts_with(PROBE_PREFIX)
}
