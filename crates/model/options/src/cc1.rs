//! The options of `clang -cc1`, from `clang/include/clang/Driver/Options.td`.
//!
//! Most act in the front end, so the IR shows all that they do. The others are read by
//! `clang/lib/CodeGen/BackendUtil.cpp`, and one is listed only if a unit's job can do the same.

use std::ffi::OsStr;

use crate::parse::{Item, parse};
use crate::row::Row;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CompilerEffect {
    /// The front end's IR and its diagnostics have its whole effect.
    FrontEnd,
    /// The back end reads it, and the device code that comes of it is the same.
    Harmless,

    Triple,
    Processor,
    Feature,
    Level,
    /// Its value is one of LLVM's own options: see [`llvm_effect`](crate::llvm_effect).
    Llvm,
    VectoriseLoops,
    VectoriseStraightLines,
    /// Which multiplications and additions may be fused. The default depends on the language.
    Contraction,
    Language,
    /// The optimiser leaves some of its work to the link.
    ForLto,

    EmitObject,
    EmitAssembly,
    EmitBitcode,
    RecordUseOrder,

    SilenceAll,
    /// Whether the optimiser warns of a loop that it could not transform as a pragma asks.
    WarnOfMissedTransformations(bool),

    Output,
    DependencyFile,
    Unknown,
}

const ROWS: &[Row<CompilerEffect>] = &[
    (CompilerEffect::Triple, "-triple_"),
    (CompilerEffect::Processor, "-target-cpu_"),
    (CompilerEffect::Feature, "-target-feature_"),
    (CompilerEffect::Level, "-O*"),
    (CompilerEffect::Llvm, "-mllvm_"),
    (CompilerEffect::VectoriseLoops, "-vectorize-loops"),
    (CompilerEffect::VectoriseStraightLines, "-vectorize-slp"),
    (CompilerEffect::Contraction, "-ffp-contract=*"),
    (CompilerEffect::Language, "-x_"),
    (CompilerEffect::ForLto, "-flto -flto=full"),
    (CompilerEffect::EmitObject, "-emit-obj"),
    (CompilerEffect::EmitAssembly, "-S"),
    (CompilerEffect::EmitBitcode, "-emit-llvm-bc"),
    (CompilerEffect::RecordUseOrder, "-emit-llvm-uselists"),
    (CompilerEffect::SilenceAll, "-w"),
    (CompilerEffect::WarnOfMissedTransformations(false), "-Wno-pass-failed -Wno-everything"),
    (CompilerEffect::WarnOfMissedTransformations(true), "-Wpass-failed -Werror=pass-failed -Weverything"),
    (CompilerEffect::Output, "-o_"),
    (CompilerEffect::DependencyFile, "-dependency-file_"),
    // The linker merges the sections and drops the table of addresses. Both targets have one model of
    // relocation, and the default tuning. Loops are unrolled at every level that kiln cuts.
    (
        CompilerEffect::Harmless,
        "-cc1 -disable-free -clear-ast-before-backend -disable-llvm-verifier -faddrsig -ffunction-sections
         -fdata-sections -fno-unique-section-names -mrelocation-model_ -debugger-tuning=gdb -no-integrated-as
         -fno-dwarf-directory-asm -funroll-loops -mrelax-all --mrelax-relocations -mrelax-relocations=*
         -mnoexecstack -fno-verbose-asm -fno-loop-interchange --compress-debug-sections=* -dumpdir_",
    ),
    // The preprocessor.
    (
        CompilerEffect::FrontEnd,
        "-D* -D_ -U* -U_ -I* -I_ -include_ -imacros_ -include-pch_ -isystem_ -iquote_ -idirafter_ -isysroot_
         -iprefix_ -iwithprefix_ -iwithprefixbefore_ -iwithsysroot_ -c-isystem_ -cxx-isystem_ -objc-isystem_
         -objcxx-isystem_ -internal-isystem_ -internal-externc-isystem_ -resource-dir_ -nostdsysteminc -nostdinc++
         -nobuiltininc -undef -ivfsoverlay_ -MT_ -MP -MV -sys-header-deps -module-file-deps -main-file-name_
         -fmacro-prefix-map=* -ffile-reproducible -fno-file-reproducible -source-date-epoch_ -pthread -stdlib=*
         -fdeprecated-macro -fgnuc-version=* -fdwarf2-cfi-asm -ftrigraphs -fno-trigraphs -fdollars-in-identifiers
         -fdefine-target-os-macros -finput-charset=* -fexec-charset=* -fno-pch-timestamp -fpch-*",
    ),
    // Diagnostics.
    (
        CompilerEffect::FrontEnd,
        "-W* -pedantic -pedantic-errors -ferror-limit_ -fcolor-diagnostics -fansi-escape-codes -fmessage-length=*
         -fdiagnostics-format_ -fdiagnostics-show-* -fno-diagnostics-* -fdiagnostics-absolute-paths
         -fdiagnostics-parseable-fixits -fdiagnostics-print-source-range-info -fno-caret-diagnostics
         -fcaret-diagnostics-max-lines= -fno-show-column -fno-show-source-location -fno-elide-type
         -fshow-overloads=* -fno-spell-checking -ftemplate-backtrace-limit= -fconstexpr-backtrace-limit=
         -fmacro-backtrace-limit= -ftabstop_ -fwarn-stack-size=* -fgpu-defer-diag -fgpu-exclude-wrong-side-overloads",
    ),
    // The language.
    (
        CompilerEffect::FrontEnd,
        "-std=* -fcxx-exceptions -fexceptions -fno-rtti -fno-threadsafe-statics -fno-use-cxa-atexit -fno-autolink
         -fsized-deallocation -fno-sized-deallocation -faligned-allocation -fno-aligned-allocation -fchar8_t
         -fno-char8_t -fno-signed-char -fshort-enums -fwchar-type=* -fsigned-wchar -fno-signed-wchar -fcoroutines
         -fcoroutines-ts -fms-extensions -fdeclspec -fgnu-keywords -fno-gnu-keywords -fgnu89-inline
         -fno-operator-names -fno-access-control -fno-elide-constructors -fno-implicit-modules -fno-implicit-module-maps
         -fskip-odr-check-in-gmf -fdelayed-template-parsing -frelaxed-template-template-args -fenable-matrix
         -fno-relaxed-template-template-args -flax-vector-conversions=* -ftemplate-depth= -fconstexpr-depth=
         -fconstexpr-steps= -fbracket-depth= -foperator-arrow-depth= -fclang-abi-compat=* -fpack-struct=*
         -fallow-half-arguments-and-returns -fnative-half-type -fnative-half-arguments-and-returns
         -fexperimental-library -fexperimental-new-constant-interpreter -fexperimental-max-bitint-width=*
         -fcomplete-member-pointers -fstrict-flex-arrays=* -fcommon",
    ),
    // Offloading.
    (
        CompilerEffect::FrontEnd,
        "-aux-triple_ -aux-target-cpu_ -aux-target-feature_ -target-sdk-version=* -fcuda-is-device -cuid=* -fgpu-rdc
         -fcuda-allow-variadic-functions -fcuda-short-ptr -fno-cuda-host-device-constexpr -fgpu-allow-device-init
         -fcuda-approx-transcendentals -fgpu-approx-transcendentals -fgpu-default-stream=* -fhip-new-launch-api
         -fhip-kernel-arg-name -fno-hip-fp32-correctly-rounded-divide-sqrt -foffload-implicit-host-device-templates
         -foffload-uniform-block -fno-offload-uniform-block -foffload-via-llvm --gpu-max-threads-per-block=*
         --offload-new-driver -nogpulib --no-offloadlib -mlink-builtin-bitcode_ -mlink-bitcode-file_
         -mcode-object-version=* -mprintf-kind=* -munsafe-fp-atomics -mno-amdgpu-ieee -fatomic-* -fno-atomic-*
         -fopenmp -fopenmp-is-device -fopenmp-is-target-device -fopenmp-host-ir-file-path_ -fopenmp-version=*
         -fopenmp-targets=* --offload-targets=* -fopenmp-assume-* -fopenmp-cuda-* -fopenmp-target-debug*
         -fopenmp-extensions -fno-openmp-extensions -fopenmp-offload-mandatory -fopenmp-force-usm -fopenmp-simd
         -fnoopenmp-use-tls",
    ),
    // They become attributes, metadata or module flags. The back end sets its options for floating point
    // anew from each function's attributes.
    (
        CompilerEffect::FrontEnd,
        "-discard-value-names -pic-level_ -pic-is-pie -fhalf-no-semantic-interposition -mframe-pointer=*
         -mconstructor-aliases -fvisibility= -fvisibility-inlines-hidden -fapply-global-visibility-to-externs
         -ftype-visibility= -funwind-tables=* -fno-builtin -fno-builtin-* -ffreestanding -fwrapv -fwrapv-pointer
         -fno-delete-null-pointer-checks -relaxed-aliasing -no-struct-path-tbaa -no-pointer-tbaa -fstrict-enums
         -fno-strict-return -ffinite-loops -fno-finite-loops -fno-inline -finline-functions -finline-hint-functions
         -fno-inline-functions -fno-jump-tables -ftrivial-auto-var-init=* -fmerge-all-constants -fno-plt -fno-ident
         -fno-experimental-relative-c++-abi-vtables -opaque-pointers -flto-unit -stack-protector_
         -stack-protector-buffer-size_
         -fno-rounding-math -fmath-errno -ffast-math -ffinite-math-only -menable-no-infs -menable-no-nans
         -fapprox-func -funsafe-math-optimizations -menable-unsafe-fp-math -fno-signed-zeros -mreassociate
         -freciprocal-math -fdenormal-fp-math=* -fdenormal-fp-math-f32=* -ffp-exception-behavior=ignore
         -complex-range=* -fcomplex-arithmetic=* -fcx-limited-range -ffloat16-excess-precision=*
         -fbfloat16-excess-precision=* -debug-info-kind=* -dwarf-version=* -gno-column-info -gkey-instructions
         -fdebug-compilation-dir=* -fcoverage-compilation-dir=* -fdebug-prefix-map=* -fcoverage-prefix-map=*",
    ),
];

/// `words` are all that follow the program's name.
pub fn parse_compiler(words: &[impl AsRef<OsStr>]) -> Vec<Item<'_, CompilerEffect>> {
    parse(ROWS, CompilerEffect::Unknown, words)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn effect(line: &str) -> CompilerEffect {
        match &parse_compiler(&line.split(' ').collect::<Vec<_>>())[..] {
            [Item::Option(option)] => option.effect,
            items => panic!("{items:?}"),
        }
    }

    #[test]
    fn what_changes_the_pipeline_or_writes_a_file_is_unknown() {
        for line in [
            "-fno-unroll-loops",
            "-flto=thin",
            "-fsanitize=address",
            "-fpass-plugin=a.so",
            "-fveclib=SVML",
            "-fmerge-functions",
            "-ftime-trace=a.json",
            "-Rpass=inline",
            "-debugger-tuning=lldb",
            "-disable-llvm-passes",
            "-fembed-bitcode=all",
            "-fprofile-instrument=llvm",
            "-",
        ] {
            assert_eq!(effect(line), CompilerEffect::Unknown, "{line}");
        }
    }

    #[test]
    fn a_listed_warning_wins_over_the_others() {
        assert_eq!(effect("-Wno-pass-failed"), CompilerEffect::WarnOfMissedTransformations(false));
        assert_eq!(effect("-Wno-unused"), CompilerEffect::FrontEnd);
        assert_eq!(effect("-D -O0"), CompilerEffect::FrontEnd);
    }
}
