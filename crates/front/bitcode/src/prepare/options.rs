//! What the user would have told a compiler.

use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub struct CompileOptions {
    pub level: u8,
    /// For each module by itself, before the link.
    pub module_level: u8,
    pub code_object_version: Option<u32>,
    pub wave_size: Option<u32>,
    pub maths: Maths,
    pub inline_everything: bool,
    /// LLVM's own, as `-mllvm` takes them, for AMD targets.
    pub amd_options: Vec<String>,
    /// The folder of ROCm's bitcode libraries. With `None`, none is linked.
    pub rocm_libraries: Option<PathBuf>,
    /// Libraries of that folder to search before the usual ones.
    pub more_rocm_libraries: &'static [&'static str],
    pub cuda: Option<PathBuf>,
    pub libdevice: bool,
}

/// What the maths libraries may assume.
#[derive(Clone, Copy, Debug, Default, clap::Args)]
pub struct Maths {
    /// Both --finite-math and --unsafe-math
    #[arg(long)]
    pub fast_math: bool,
    /// Let ROCm's maths library assume that there is no NaN or infinity
    #[arg(long)]
    pub finite_math: bool,
    /// Let ROCm's maths library trade accuracy for speed
    #[arg(long)]
    pub unsafe_math: bool,
    /// Flush single-precision denormal numbers to zero
    #[arg(long)]
    pub flush_denormals: bool,
    /// Do not round ROCm's square roots correctly
    #[arg(long)]
    pub approximate_sqrt: bool,
}
