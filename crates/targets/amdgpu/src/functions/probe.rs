//! The kernels that stand for a function's callers.

use kiln_ir::{Instruction, Parameter, Piece, Printed, Signature, split_list, split_words};
use kiln_plan::{FUNCTION_NAME, Unit};
use kiln_reason::Reason;

use super::{PROBE_PREFIX, SCAFFOLD_SECTION, is_probe};

/// To the optimiser, a volatile load from here could give anything, and differ between lanes.
const OPAQUE: &str = "ptr inttoptr (i64 4096 to ptr)";

/// With these in use, a probe's count of SGPRs includes all that the hardware sets aside.
pub const RESERVE_SGPRS: &str = "call void asm sideeffect \"\", \"~{vcc},~{flat_scratch}\"() nounwind";

/// The text to add to a function's unit. `header` is from [`kiln_plan::Plan::header`].
pub fn probes(unit: &Unit, header: &str) -> Result<String, Reason> {
    let unreadable = || Reason::NoProbe { function: unit.name.as_str().into() };
    let (function, signature) = unit.function().zip(Signature::parse(header)).ok_or_else(unreadable)?;
    let mut body = String::new();
    let mut arguments = Vec::new();
    for (index, parameter) in signature.parameters.iter().filter(|p| p.value_type != "...").enumerate() {
        body += &format!("  %a{index} = load volatile {}, {OPAQUE}\n", parameter.value_type);
        arguments.push(format!("{} {} %a{index}", parameter.value_type, parameter.attributes));
    }
    let is_copied = |p: &Parameter<'_>| split_words(p.attributes).any(|word| word.starts_with("byval("));
    // As a tail call, like its real callers', it obliges the function to keep the usual registers.
    let tail = if signature.parameters.iter().any(is_copied) { "" } else { "tail " };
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
    let mut text = String::with_capacity(optimised.len());
    for piece in Printed::read(optimised).pieces {
        match piece {
            Piece::Function(function) if function.name == FUNCTION_NAME => {
                match function.text.strip_prefix("define internal ") {
                    Some(rest) => text.extend(["define hidden ", rest]),
                    None => text += function.text,
                }
            }
            Piece::Function(function) if is_probe(&function) => {
                for line in function.text.lines() {
                    text.extend([without_load(line).as_deref().unwrap_or(line), "\n"]);
                }
            }
            Piece::Function(function) => text += function.text,
            Piece::Other(other) => text += other,
        }
    }
    text
}

fn without_load(line: &str) -> Option<String> {
    let load = Instruction::parse(line).filter(|instruction| instruction.opcode == "load")?;
    let value_type = *split_list(load.operands.strip_prefix("volatile ")?).first()?;
    Some(format!("{}select i1 true, {value_type} poison, {value_type} poison", load.result))
}

#[cfg(test)]
mod tests {
    use super::after_optimisation;

    #[test]
    fn the_function_is_shown_and_only_probes_stop_loading() {
        let text = |linkage, in_probe| {
            format!(
                "define {linkage} void @__kiln_0_() {{\n  %1 = load volatile i32, ptr null\n}}\n\
                 define internal void @__kiln_0_.part() {{\n  ret void\n}}\n\
                 define amdgpu_kernel void @__probe_0() {{\n  %1 = {in_probe}\n}}\n"
            )
        };
        assert_eq!(
            after_optimisation(&text("internal", "load volatile { i8, i8 }, ptr null, align 1")),
            text("hidden", "select i1 true, { i8, i8 } poison, { i8, i8 } poison")
        );
    }
}
