//! What the planner must know of NVPTX, whose units become cubins for `nvlink`.

use kiln_plan::{KnownWords, TargetRules};

const CONSTANT_MEMORY: u32 = 4;

/// For a release that [makes relative tables](kiln_job::Trait::MakesRelativeTables).
pub const EARLY_RULES: TargetRules = TargetRules { spoils_pointer_tables: true, ..RULES };

/// A compile also assembles the functions that no kernel reaches, and so finds their errors.
pub const COMPILE_RULES: TargetRules =
    TargetRules { exports_functions: true, fixed_bank: Some(CONSTANT_MEMORY), ..RULES };
pub const EARLY_COMPILE_RULES: TargetRules = TargetRules { spoils_pointer_tables: true, ..COMPILE_RULES };

/// What the driver provides when it loads a whole program. From NVIDIA's "PTX Writer's Guide to Interoperability".
pub const SYSTEM_CALLS: [&str; 4] = ["vprintf", "malloc", "free", "__assertfail"];

pub const RULES: TargetRules = TargetRules {
    lds_address_space: 3,
    lds_size_attribute: None,
    launch_attributes: &[],
    work_group: None,
    // A cubin keeps the names that it is given, and `nvlink` drops each function that no kernel reaches.
    renames_symbols: false,
    exports_functions: false,
    // clang/tools/clang-nvlink-wrapper/ClangNVLinkWrapper.cpp
    internalises_hidden: true,
    // llvm/lib/Target/NVPTX/NVPTXCtorDtorLowering.cpp
    names_constructors: true,
    spoils_pointer_tables: false,
    fixed_bank: None,
    library_functions: &["__nv*"],
    formatting_functions: &["vprintf"],
    numbered_printf: None,
    whole_program_symbols: &[],
    // llvm/docs/NVPTXUsage.rst, and llvm/lib/Target/NVPTX/NVPTXUtilities.cpp.
    known: KnownWords {
        intrinsics: &["nvvm"],
        attachments: &["callalign", "nvvm.*"],
        attributes: &["nvvm.*", "nvptx-*"],
        lists: &["nvvm.*", "nvvmir.version"],
    },
};
