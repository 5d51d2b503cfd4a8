//! The kernels that stand for a function's callers.

use kiln_ir::{Signature, split_list, split_words};
use kiln_plan::{FUNCTION_NAME, Unit};

use super::{PROBE_PREFIX, SCAFFOLD_SECTION};
use crate::Refusal;

/// To the optimiser, a volatile load from here could give anything, and differ between lanes.
const OPAQUE: &str = "ptr inttoptr (i64 4096 to ptr)";

/// With these in use, a probe's count of SGPRs includes all that the hardware sets aside.
pub const RESERVE_SGPRS: &str = "call void asm sideeffect \"\", \"~{vcc},~{flat_scratch}\"() nounwind";

/// The text to add to a function's unit. `header` is from [`kiln_plan::Plan::header`].
pub fn probes(unit: &Unit, header: &str) -> Result<String, Refusal> {
    let unreadable = || Refusal(format!("kiln can't call `{}` from a probe", unit.name));
    let (function, signature) = unit.function().zip(Signature::parse(header)).ok_or_else(unreadable)?;
    let mut body = String::new();
    let mut arguments = Vec::new();
    for (index, parameter) in signature.parameters.iter().filter(|p| p.value_type != "...").enumerate() {
        body += &format!("  %a{index} = load volatile {}, {OPAQUE}\n", parameter.value_type);
        arguments.push(format!("{} {} %a{index}", parameter.value_type, parameter.attributes));
    }
    // As a tail call, like its real callers', it obliges the function to keep the usual registers.
    let tail = if arguments.iter().any(|argument| argument.contains("byval(")) { "" } else { "tail " };
    let types: Vec<&str> = signature.parameters.iter().map(|parameter| parameter.value_type).collect();
    let call = format!(
        "{tail}call {}({}) @{}({}) noinline",
        signature.result,
        types.join(", "),
        signature.name,
        arguments.join(", ")
    );
    body += &match signature.result_type() {
        "void" => format!("  {call}\n"),
        result => format!("  %r = {call}\n  store volatile {result} %r, {OPAQUE}\n"),
    };

    let mut attributes = inherited_attributes(signature.rest);
    attributes.extend(unit.lds_size.map(|size| format!(" \"amdgpu-lds-size\"=\"{size}\"")));
    attributes += if unit.calls_indirectly { "" } else { " norecurse" };
    let any_bounds = function.launch_bounds.is_empty().then_some("");
    let all_bounds = function.launch_bounds.iter().map(String::as_str).chain(any_bounds);
    let probe = |(index, bounds): (usize, &str)| {
        format!(
            "define protected amdgpu_kernel void {PROBE_PREFIX}{index}() convergent nounwind {attributes} {bounds} \
             section \"{SCAFFOLD_SECTION}\" {{\n  {RESERVE_SGPRS}\n{body}  ret void\n}}\n"
        )
    };
    Ok(all_bounds.enumerate().map(probe).collect())
}

/// The function's instruction set and wave size, and the implicit inputs that it does without.
fn inherited_attributes(attributes: &str) -> String {
    let is_inherited = |word: &&str| word.starts_with("\"target-") || word.starts_with("\"amdgpu-no-");
    split_words(attributes).filter(is_inherited).collect::<Vec<_>>().join(" ")
}

/// Readies an optimised function unit for code generation. Other units get to see the function, and
/// the probes stop loading their arguments, which would take registers that the function does not.
pub fn after_optimisation(optimised: &str) -> String {
    let (mut text, mut in_probe) = (String::with_capacity(optimised.len()), false);
    for line in optimised.split_inclusive('\n') {
        if line.starts_with("define ") {
            in_probe = line.contains(PROBE_PREFIX);
        }
        if let Some(header) = line
            .strip_prefix("define internal ")
            .filter(|header| header.contains(&format!("{FUNCTION_NAME}(")))
        {
            text.extend(["define hidden ", header]);
        } else if let Some((result, operands)) = line.split_once("load volatile ").filter(|_| in_probe) {
            text += &format!(
                "{result}select i1 true, {0} poison, {0} poison\n",
                split_list(operands).first().unwrap_or(&"")
            );
        } else {
            text += line;
        }
    }
    text
}
