//! Whether a function may communicate with another thread, by the rule for `nosync` in LLVM's
//! docs/LangRef.rst. LLVM's own inference gives up at any atomic, even a relaxed one.

use foldhash::HashMap;
use kiln_ir::{Class, Instruction, Printed, PrintedFunction, Signature, tokens};

use super::is_probe;

/// The opcodes in llvm/include/llvm/IR/Instruction.def that touch no memory and call nothing.
fn is_plain(opcode: &str) -> bool {
    matches!(
        opcode,
        "ret"
            | "br"
            | "switch"
            | "unreachable"
            | "phi"
            | "select"
            | "freeze"
            | "icmp"
            | "fcmp"
            | "fneg"
            | "add"
            | "fadd"
            | "sub"
            | "fsub"
            | "mul"
            | "fmul"
            | "udiv"
            | "sdiv"
            | "fdiv"
            | "urem"
            | "srem"
            | "frem"
            | "shl"
            | "lshr"
            | "ashr"
            | "and"
            | "or"
            | "xor"
            | "alloca"
            | "getelementptr"
            | "trunc"
            | "zext"
            | "sext"
            | "fptoui"
            | "fptosi"
            | "uitofp"
            | "sitofp"
            | "fptrunc"
            | "fpext"
            | "ptrtoint"
            | "ptrtoaddr"
            | "inttoptr"
            | "bitcast"
            | "addrspacecast"
            | "extractelement"
            | "insertelement"
            | "shufflevector"
            | "extractvalue"
            | "insertvalue"
    )
}

/// Every ordering in llvm/include/llvm/Support/AtomicOrdering.h, and whether it is relaxed.
const ORDERINGS: [(&str, bool); 6] = [
    ("unordered", true),
    ("monotonic", true),
    ("acquire", false),
    ("release", false),
    ("acq_rel", false),
    ("seq_cst", false),
];

/// They lack `nosync` in Intrinsics.td and IntrinsicsAMDGPU.td, but end the wave or are relaxed.
const QUIET_INTRINSICS: [&str; 3] =
    ["@llvm.trap", "@llvm.amdgcn.global.atomic.", "@llvm.amdgcn.flat.atomic."];

/// Their last argument says whether they are volatile.
const MEMORY_INTRINSICS: [&str; 3] = ["@llvm.memcpy.", "@llvm.memmove.", "@llvm.memset."];

/// `unit` holds `function`, its probes, and only what it reaches.
pub(super) fn may_synchronise(unit: &Printed<'_>, function: &PrintedFunction<'_>) -> bool {
    if unit.has_attribute(function, "convergent") {
        return true;
    }
    let is_quiet = |callee: &PrintedFunction<'_>| {
        callee.body.is_some()
            || ["nosync", "memory(none)", "readnone"].iter().any(|word| unit.has_attribute(callee, word))
            || QUIET_INTRINSICS.iter().any(|prefix| callee.name.starts_with(prefix))
    };
    let quiet: HashMap<&str, bool> = unit.functions().map(|callee| (callee.name, is_quiet(callee))).collect();
    let unproved = unit.functions().filter(|each| !is_probe(each) && !unit.has_attribute(each, "nosync"));
    !unproved.flat_map(PrintedFunction::instructions).all(|instruction| match instruction.opcode {
        "load" | "store" | "atomicrmw" | "cmpxchg" => is_relaxed(&instruction),
        "call" => instruction.callee().is_some_and(|callee| {
            if MEMORY_INTRINSICS.iter().any(|prefix| callee.starts_with(prefix)) {
                let call = Signature::parse(instruction.operands);
                call.is_some_and(|call| call.parameters.last().is_some_and(|last| last.attributes == "false"))
            } else {
                quiet.get(callee) == Some(&true)
            }
        }),
        opcode => is_plain(opcode),
    })
}

fn is_relaxed(access: &Instruction<'_>) -> bool {
    let words = || tokens(access.operands).filter(|token| token.class == Class::Word).map(|token| token.text);
    if words().take(2).any(|word| word == "volatile") {
        return false;
    }
    if matches!(access.opcode, "load" | "store") && words().next() != Some("atomic") {
        return true;
    }
    let mut orderings =
        words().filter_map(|word| ORDERINGS.iter().find(|(name, _)| *name == word)).peekable();
    orderings.peek().is_some() && orderings.all(|&(_, is_relaxed)| is_relaxed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_is_known_to_be_quiet_is() {
        for (instruction, expected) in [
            ("%x = load i32, ptr @\" acquire\"", false),
            ("%x = atomicrmw add ptr %p, i32 1 syncscope(\"agent\") monotonic, align 4", false),
            ("%x = call float @llvm.sqrt.f32(float 1.0)", false),
            ("call void @llvm.memset.p0.i64(ptr %p, i8 0, i64 4, i1 false)", false),
            ("call void @llvm.memset.p0.i64(ptr %p, i8 0, i64 4, i1 true)", true),
            ("%x = cmpxchg ptr %p, i32 0, i32 1 monotonic acquire, align 4", true),
            ("%x = load atomic volatile i32, ptr %p monotonic, align 4", true),
            ("store atomic i32 0, ptr %p novel, align 4", true),
            ("fence acquire", true),
            ("call void asm sideeffect \"\", \"\"()", true),
            ("call void @llvm.amdgcn.s.sendmsg(i32 1, i32 0)", true),
            ("call void %p()", true),
            ("novel ptr %p", true),
        ] {
            let text = format!(
                "define internal void @f(ptr %p) {{\n  {instruction}\n  ret void\n}}\n\
                 define amdgpu_kernel void @__probe_0() {{\n  store volatile i32 0, ptr null\n}}\n\
                 declare float @llvm.sqrt.f32(float) #0\ndeclare void @llvm.amdgcn.s.sendmsg(i32, i32)\n\
                 attributes #0 = {{ nosync }}\n"
            );
            let unit = Printed::read(&text);
            assert_eq!(may_synchronise(&unit, unit.function("@f").unwrap()), expected, "{instruction}");
        }
    }
}
