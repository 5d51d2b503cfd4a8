//! The options of `clang-nvlink-wrapper`, from `clang/tools/clang-nvlink-wrapper/NVLinkOpts.td`.
//! It hands any others to `nvlink`.

use crate::row::{Carrier, Effect, Row};

pub const ROWS: &[Row] = &[
    (Effect::Library, "-l* -l_ -library="),
    (Effect::LibraryFolder, "-L* -L_ -library-path="),
    (Effect::Processor, "-arch_"),
    (Effect::Features, "-feature_"),
    (Effect::Level, "-plugin-opt=O*"),
    (Effect::Debug, "-g --debug"),
    (Effect::Llvm(Carrier::PluginOpt), "-plugin-opt=*"),
    (Effect::Llvm(Carrier::Mllvm), "-mllvm="),
    // clang passes lld's options here too, and the wrapper does nothing with them.
    (Effect::Join, "-plugin-opt=mcpu=* --lto-CGO* -plugin-opt=jobs=* -plugin-opt=lto-partitions=*"),
    (Effect::WholeProgram, "-u_ --undefined_ -r --relocatable -plugin-opt=thinlto"),
    (Effect::Output, "-o_ --output-file_"),
    (Effect::CudaFolder, "--cuda-path=*"),
    (Effect::UnusedPlugin, "-plugin_"),
    (Effect::Outside, "-v --version -help -help-hidden --dry-run -save-temps -plugin-opt=opt-remarks-*"),
];
