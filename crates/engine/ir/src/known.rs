//! The words of LLVM's IR that are known to mean the same in a unit as in the whole program.
//!
//! What is not here is refused, or handed to the planner, which knows the target's own words.

/// Whether `name` is among `patterns`, in each of which one `*` may stand for any text.
pub fn is_listed(patterns: &[&str], name: &str) -> bool {
    patterns.iter().any(|pattern| match pattern.split_once('*') {
        Some((start, end)) => name.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)),
        None => *pattern == name,
    })
}

/// Kinds of attachment. From llvm/include/llvm/IR/FixedMetadataKinds.def, and then clang/lib/CodeGen.
#[rustfmt::skip]
pub const ATTACHMENTS: &[&str] = &[
    "dbg", "tbaa", "llvm.loop", "range", "noundef", "alias.scope", "noalias", "prof", "fpmath", "tbaa.struct",
    "invariant.load", "invariant.group", "nontemporal", "nonnull", "align", "dereferenceable",
    "dereferenceable_or_null", "llvm.access.group", "llvm.mem.parallel_loop_access", "make.implicit",
    "unpredictable", "irr_loop", "callback", "annotation", "nosanitize", "DIAssignID", "mmra",
    "noalias.addrspace", "nofree", "captures", "nofpclass", "section_prefix",
    // They matter only to the `llvm.type.*` intrinsics, which the planner refuses.
    "type", "vcall_visibility",
    "heapallocsite", "kernel_arg_*", "reqd_work_group_size", "work_group_size_hint", "vec_type_hint",
    "intel_reqd_sub_group_size", "atomic.ignore.denormal.mode", "structurizecfg.uniform",
];

/// Keys of string attributes, none of which names a symbol or makes one. From
/// llvm/include/llvm/IR/Attributes.td, clang/lib/CodeGen/CGCall.cpp and CodeGenFunction.cpp, and
/// llvm/lib/Frontend/OpenMP/OMPIRBuilder.cpp. An attribute that is a keyword can't hold a name.
#[rustfmt::skip]
pub const STRING_ATTRIBUTES: &[&str] = &[
    "target-cpu", "target-features", "tune-cpu", "no-*-math", "*-fp-math", "denormal-fp-math-f32",
    "less-precise-fpmad", "use-soft-float", "reciprocal-estimates", "stack-protector-buffer-size",
    "uniform-work-group-size", "frame-pointer", "no-frame-pointer-elim*", "min-legal-vector-width",
    "prefer-vector-width", "disable-tail-calls", "no-jump-tables", "no-inline-line-tables", "no-builtins",
    "no-builtin-*", "alloc-family", "function-inline-*", "inline-remark", "nooutline", "stackrealign",
    "no-realign-stack", "no-stack-arg-probe", "stack-probe-size", "zero-call-used-regs", "no-prototype",
    "thunk", "warn-stack-size", "dontcall-error", "dontcall-warn", "sample-profile-suffix-elision-policy",
    "kernel", "llvm.assume", "omp_*", "ompx_*",
];

/// What may follow a function's attributes or a variable's value, besides its comdat and attachments.
/// From `printFunction` and `printGlobal` in llvm/lib/IR/AsmWriter.cpp.
pub const TRAILERS: &[&str] = &[
    "section",
    "align",
    "prefalign",
    "personality",
    "code_model",
    "no_sanitize_address",
    "no_sanitize_hwaddress",
];

/// Tags of operand bundles, from llvm/include/llvm/IR/LLVMContext.h. Those on `llvm.assume` only
/// state facts, and are all safe.
pub const BUNDLES: &[&str] = &["convergencectrl"];

/// The words of types, and the attributes of an argument or a result. From llvm/lib/AsmParser/LLLexer.cpp
/// and Attributes.td.
#[rustfmt::skip]
const OPERAND_WORDS: &[&str] = &[
    "ptr", "void", "noundef", "nonnull", "align", "addrspace", "float", "double", "half", "bfloat", "fp128",
    "x86_fp80", "ppc_fp128", "token", "x", "dereferenceable", "dereferenceable_or_null", "nocapture",
    "captures", "none", "readonly", "readnone", "writeonly", "noalias", "nofree", "returned", "inreg", "nest",
    "immarg", "writable", "dead_on_unwind", "dead_on_return", "allocptr",
];

/// The constant expressions that give the address which they are given, or one near it.
const ADDRESS_WORDS: &[&str] =
    &["addrspacecast", "bitcast", "getelementptr", "inbounds", "nuw", "nusw", "inrange"];

/// Whether the word is a number, or part of a type or of an attribute.
pub fn describes_operand(word: &str) -> bool {
    let number = word.strip_prefix(['i', '-']).unwrap_or(word);
    OPERAND_WORDS.contains(&word) || (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit()))
}

pub fn keeps_address(word: &str) -> bool {
    describes_operand(word) || ADDRESS_WORDS.contains(&word)
}

/// Whether a global's name after this token is its plain address. After `blockaddress(`,
/// `dso_local_equivalent` or `no_cfi` it is not.
pub fn precedes_address(token: &str) -> bool {
    matches!(token, "" | ")" | "," | "[" | "]" | "}" | ">" | "*")
        || token.starts_with('%')
        || describes_operand(token)
}
