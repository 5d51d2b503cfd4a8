//! What the planner knows of LLVM on every target. One `*` in a name stands for any text.

use crate::rules::Patterns;

/// Families of intrinsics that act only on their operands and their own function, by the word after
/// `llvm.`. From llvm/include/llvm/IR/Intrinsics.td.
#[rustfmt::skip]
pub const INTRINSICS: Patterns = &[
    "abs", "acos", "addressofreturnaddress", "allow", "annotation", "arithmetic", "asin", "assume", "atan",
    "atan2", "bitreverse", "bswap", "canonicalize", "ceil", "clmul", "convert", "copysign", "cos", "cosh",
    "ctlz", "ctpop", "cttz", "dbg", "debugtrap", "donothing", "exp", "exp10", "exp2", "expect", "fabs", "fake",
    "floor", "fma", "fmuladd", "fptosi", "fptoui", "fptrunc", "frameaddress", "frexp", "fshl", "fshr", "get",
    "invariant", "is", "launder", "ldexp", "lifetime", "llrint", "llround", "load", "log", "log10", "log2",
    "lrint", "lround", "masked", "matrix", "maximum", "maximumnum", "maxnum", "memcpy", "memmove", "memset",
    "minimum", "minimumnum", "minnum", "modf", "nearbyint", "objectsize", "pow", "powi", "prefetch", "ptr",
    "ptrmask", "read_register", "read_volatile_register", "readcyclecounter", "readsteadycounter", "reset",
    "returnaddress", "rint", "round", "roundeven", "sadd", "scmp", "sdiv", "set", "sideeffect", "sin",
    "sincos", "sincospi", "sinh", "smax", "smin", "smul", "sponentry", "sqrt", "ssa", "sshl", "ssub",
    "stackaddress", "stackrestore", "stacksave", "stepvector", "strip", "tan", "tanh", "trap", "trunc", "uadd",
    "ubsantrap", "ucmp", "udiv", "umax", "umin", "umul", "ushl", "usub", "va_copy", "va_end", "va_start",
    "var", "vector", "vp", "vscale", "write_register",
];

/// The same, by the word after `llvm.experimental.`.
pub const EXPERIMENTAL_INTRINSICS: Patterns =
    &["constrained", "convergence", "cttz", "memset", "noalias", "stepvector", "vector", "vp"];

/// Any other name is the program's own, so these can only be listed as what is unsafe. They are from
/// llvm/lib/Transforms/IPO/WholeProgramDevirt.cpp, llvm/lib/Transforms/Instrumentation and
/// lld/ELF/Writer.cpp.
pub const WHOLE_PROGRAM_SYMBOLS: &[(&str, &str)] = &[
    ("llvm.type.*", "whole-program devirtualisation"),
    ("llvm.public.type.*", "whole-program devirtualisation"),
    ("__asan_*", "a sanitizer"),
    ("__sancov_*", "a sanitizer"),
    ("__profc_*", "profile instrumentation"),
    ("__start_*", "the bounds of a section"),
    ("__stop_*", "the bounds of a section"),
];

/// Flags that describe an input's summary or its call graph, which no unit has.
pub const DROPPED_FLAGS: Patterns = &["ThinLTO", "EnableSplitLTOUnit", "CG Profile"];

/// Flags that say only how debug information is written. See clang/lib/CodeGen/CodeGenModule.cpp, and
/// `AssignmentTrackingPass` in llvm/lib/IR/DebugInfo.cpp.
pub const DEBUG_FLAGS: Patterns =
    &[DWARF_VERSION_FLAG, DWARF64_FLAG, "Debug Info Version", "debug-info-assignment-tracking"];
pub const DWARF_VERSION_FLAG: &str = "Dwarf Version";
pub const DWARF64_FLAG: &str = "DWARF64";

/// Named metadata. The first is made anew for each unit. The second is for the host's compiler, and
/// names lines.
pub const DROPPED_LISTS: Patterns = &["llvm.dbg.cu", "omp_offload.info"];

/// They go into the output once, and no code depends on them. See llvm/lib/CodeGen/AsmPrinter/AsmPrinter.cpp.
pub const OUTPUT_LISTS: Patterns = &["llvm.ident", "llvm.commandline"];

/// They describe the language, and every unit gets them. See clang/lib/CodeGen/CodeGenModule.cpp.
pub const COMMON_LISTS: Patterns = &["llvm.errno.tbaa", "opencl.*"];

/// The optimiser may know these by name. See llvm/include/llvm/Frontend/OpenMP/OMPKinds.def, and
/// llvm/lib/Transforms/IPO/OpenMPOpt.cpp, which lets the runtime's functions be inlined.
pub const LIBRARY_FUNCTIONS: Patterns = &[OPENMP_RUNTIME, "omp_*", "_ZN4ompx*", "__llvm_*"];
pub const LIBRARY_VARIABLES: Patterns = &["__omp_rtl_*", "__llvm_*"];

/// The OpenMP optimiser removes it if nothing uses it, and the runtime then starts no server for it.
pub const DROPPED_IF_UNUSED: &str = "__llvm_rpc_client";

/// Only in a program that has this module flag are the names below the OpenMP runtime's.
pub const OPENMP_FLAG: &str = "openmp-device";
pub const OPENMP_RUNTIME: &str = "__kmpc_*";

/// They are done with any function that they are handed before the kernel ends. See Parallelism.cpp,
/// Reduction.cpp, Workshare.cpp and Tasking.cpp in offload/DeviceRTL/src.
pub const RUNTIME_CALLERS: Patterns = &[
    "__kmpc_parallel_*",
    "__kmpc_*_reduce_nowait",
    "__kmpc_*_reduce_nowait_v2",
    "__kmpc_for_static_loop_*",
    "__kmpc_distribute_static_loop_*",
    "__kmpc_distribute_for_static_loop_*",
    "__kmpc_omp_task_alloc",
];

/// The OpenMP optimiser adds calls to these, but only where they are defined. See
/// llvm/lib/Transforms/IPO/OpenMPOpt.cpp.
pub const RUNTIME_CALLED_LATE: &[&str] = &[
    "__kmpc_barrier_simple_generic",
    "__kmpc_barrier_simple_spmd",
    "__kmpc_get_hardware_num_threads_in_block",
    "__kmpc_get_hardware_thread_id_in_block",
    "__kmpc_get_warp_size",
    "__kmpc_kernel_end_parallel",
    "__kmpc_kernel_parallel",
];

/// What a plain `target teams distribute parallel for` calls. If a program calls nothing else, the OpenMP
/// optimiser does away with the runtime's state in its first run. Otherwise it does after inlining.
pub const PLAIN_LOOP_RUNTIME: Patterns = &[
    "__kmpc_target_init",
    "__kmpc_target_deinit",
    "__kmpc_global_thread_num",
    "__kmpc_parallel_5*",
    "__kmpc_parallel_6*",
    "__kmpc_distribute_static_*",
    "__kmpc_for_static_*",
];

pub const PARALLEL_STARTERS: Patterns = &["__kmpc_parallel_5*", "__kmpc_parallel_6*"];

/// Those that set that state.
pub const RUNTIME_STATE_SETTERS: Patterns =
    &["__kmpc_target_init", "__kmpc_parallel_5*", "__kmpc_parallel_6*"];
