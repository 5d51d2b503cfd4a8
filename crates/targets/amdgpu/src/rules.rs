//! What the planner must know of AMDGPU, whose units become ELF objects for lld.
//!
//! The sources named here are in llvm/lib/Target/AMDGPU.

use kiln_plan::{KnownWords, NumberedPrintf, TargetRules, WorkGroupRules};

use crate::functions::SCAFFOLD_SECTION;

/// A printf format that only makes the back end give kernels the buffer's hidden argument.
pub const PRINTF_MARKER: &str = "0:0:kiln";

const WORK_GROUP: WorkGroupRules =
    WorkGroupRules { attribute: "amdgpu-flat-work-group-size", largest: 1024, ghost_section: None };

/// For a release that [infers late](kiln_job::Trait::InfersLate).
pub const LATE_RULES: TargetRules = TargetRules {
    work_group: Some(WorkGroupRules { ghost_section: Some(SCAFFOLD_SECTION), ..WORK_GROUP }),
    ..RULES
};

pub const RULES: TargetRules = TargetRules {
    lds_address_space: 3,
    // AMDGPULowerModuleLDSPass.cpp
    lds_size_attribute: Some("amdgpu-lds-size"),
    // AMDGPUAttributor.cpp
    launch_attributes: &[
        "amdgpu-cluster-dims",
        "amdgpu-flat-work-group-size",
        "amdgpu-max-num-workgroups",
        "amdgpu-waves-per-eu",
        "uniform-work-group-size",
    ],
    work_group: Some(WORK_GROUP),
    renames_symbols: true,
    exports_functions: true,
    internalises_hidden: false,
    names_constructors: false,
    spoils_pointer_tables: false,
    fixed_bank: None,
    library_functions: &["__ockl_*", "__ocml_*"],
    // AMDGPUPrintfRuntimeBinding.cpp
    formatting_functions: &["printf"],
    numbered_printf: Some(NumberedPrintf {
        function: "printf",
        allocator: "__printf_alloc",
        formats: "llvm.printf.fmts",
        marker: PRINTF_MARKER,
    }),
    // llvm/lib/Transforms/HipStdPar/HipStdPar.cpp
    whole_program_symbols: &[("__hipstdpar_*", "hipstdpar"), ("*__hipstdpar_unsupported", "hipstdpar")],
    // llvm/docs/AMDGPUUsage.rst. `enqueued-block` is left out: the back end makes a variable for it.
    known: KnownWords {
        intrinsics: &["amdgcn", "r600"],
        attachments: &["amdgpu.*"],
        attributes: &["amdgpu-*", "device-init", "device-fini"],
        // Up to LLVM 20, OpenMP marks its kernels there for every target.
        lists: &["nvvm.annotations"],
    },
};
