//! lld's options, from `lld/ELF/Options.td`, with their effects from `lld/ELF/Driver.cpp`.
//!
//! A release need not have them all. The user's words are given to the linker again at the join,
//! where it refuses those that it does not know.

use crate::row::{Carrier, Effect, Readable, Row};

pub const ROWS: &[Row] = &[
    (Effect::Library, "-l* -l_ -library="),
    (Effect::LibraryFolder, "-L* -L_ -library-path="),
    (Effect::StaticOnly(true), "-Bstatic -static -dn -non_shared"),
    (Effect::StaticOnly(false), "-Bdynamic -dy -call_shared"),
    (Effect::WholeArchive(true), "-whole-archive"),
    (Effect::WholeArchive(false), "-no-whole-archive"),
    (Effect::Lazy(true), "-start-lib"),
    (Effect::Lazy(false), "-end-lib"),
    (Effect::Group(true), "-start-group -("),
    (Effect::Group(false), "-end-group -)"),
    (Effect::Processor, "-plugin-opt=mcpu=*"),
    (Effect::Level, "--lto-O* -plugin-opt=O*"),
    (Effect::CodegenLevel, "--lto-CGO*"),
    (Effect::Llvm(Carrier::PluginOpt), "-plugin-opt="),
    (Effect::Llvm(Carrier::Mllvm), "-mllvm="),
    (Effect::Emulation, "-m_"),
    (Effect::Shared, "-shared -Bshareable"),
    (
        Effect::Join,
        "-melf64_amdgpu -no-undefined -gc-sections -no-gc-sections -build-id -build-id=*
         -discard-all -x -discard-locals -X -strip-all -s -strip-debug -S -Bsymbolic -eh-frame-hdr
         -no-eh-frame-hdr -hash-style= -compress-debug-sections= -error-limit= -as-needed -no-as-needed
         -no-color-diagnostics",
    ),
    // They only choose how the stock link spreads its work.
    (Effect::Join, "--threads= --thinlto-jobs=* -plugin-opt=jobs=* --lto-partitions=* -plugin-opt=lto-partitions=*"),
    (
        Effect::WholeProgram,
        "-u_ -undefined= --undefined-glob= -e_ -entry= -h_ -soname= -z_ -z* -O_ -O0 -O1 -O2 -O3 -r -relocatable
         -q -emit-relocs -E -export-dynamic -no-export-dynamic --export-dynamic-symbol= -wrap= -defsym= -init=
         -fini= -icf=* -keep-unique= -unique -pie -no-pie -nostdlib -Bno-symbolic -Bsymbolic-functions
         -Bsymbolic-non-weak -Bsymbolic-non-weak-functions -allow-multiple-definition
         -no-allow-multiple-definition -allow-shlib-undefined -no-allow-shlib-undefined -unresolved-symbols=
         -error-unresolved-symbols -warn-unresolved-symbols -undefined-version -no-undefined-version
         -discard-none -enable-new-dtags -disable-new-dtags -rpath= -sort-section= -fatal-warnings
         -no-fatal-warnings -w --no-warnings -warn-common -no-warn-common -demangle -no-demangle
         -color-diagnostics -color-diagnostics=* -disable-verify -plugin-opt=disable-verify
         -plugin-opt=thinlto --lto=* --lto-aa-pipeline=* --lto-whole-program-visibility
         --no-lto-whole-program-visibility --lto-emit-llvm -plugin-opt=emit-llvm",
    ),
    (Effect::Reads(Readable::UnnamedVersion), "-version-script="),
    (
        Effect::Reads(Readable::Anything),
        "-dynamic-list= --export-dynamic-symbol-list= -retain-symbols-file= --symbol-ordering-file=
         -call-graph-ordering-file= --lto-sample-profile=* -plugin-opt=sample-profile=*
         --lto-cs-profile-file=* -plugin-opt=cs-profile-path=*",
    ),
    (Effect::Output, "-o_ --output="),
    (Effect::DependencyFile, "--dependency-file="),
    (Effect::UnusedPlugin, "-plugin="),
    // These are listed only for a better reason than that they are unknown.
    (
        Effect::Outside,
        "-save-temps -save-temps=* -plugin-opt=save-temps -Map= -M -print-map -cref -t -trace -y_ -trace-symbol=
         -v -V -version -verbose -help -T_ -script= --reproduce= --why-extract=* --time-trace --time-trace=*
         -print-gc-sections --load-pass-plugin= --thinlto-cache-dir=* --lto-obj-path=* --lto-emit-asm
         -plugin-opt=dwo_dir=* -plugin-opt=stats-file=* -plugin-opt=opt-remarks-* --opt-remarks-filename_",
    ),
];
