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
mod probe;
mod stand_in;

pub use interface::Interface;
pub use probe::{after_optimisation, probes};
pub use stand_in::{Calibration, Usage, direct_callees};

pub(crate) const SCAFFOLD_SECTION: &str = ".kiln.scaffold";

/// Probes are this and a number.
const PROBE_PREFIX: &str = "@__probe_";

/// The `define` or `declare` line for `name`, in text that LLVM printed.
fn header_line<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    lines_with(text, &format!(" {name}("))
        .find(|line| line.starts_with("define ") || line.starts_with("declare "))
}

/// The attributes that `group`, such as `#3`, stands for.
fn attribute_group<'a>(text: &'a str, group: &str) -> Option<&'a str> {
    Some(text.rsplit_once(&format!("\nattributes {group} = {{ "))?.1.split_once(" }\n")?.0)
}

fn lines_with<'a>(text: &'a str, needle: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    memchr::memmem::find_iter(text.as_bytes(), needle).into_owned().map(|at| {
        let start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        text[start..].lines().next().unwrap_or_default()
    })
}
