//! LLVM's own options, as `-mllvm` takes them. Each row names the folders of `llvm/lib` in which
//! its options are declared.

/// What one of LLVM's options does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LlvmEffect {
    /// It tunes a pass that treats a unit as it would the whole program.
    Tunes,
    /// The same, but it changes what a caller and its callee agree on, so they must be in one unit.
    TunesCalls,
    /// It tunes each unit, but only LLVM's programs read it. libLLVM does not have it at all.
    TunesPrograms,
    /// The same, and `opt` must not get it: unlike a linker, that writes it into each function.
    TunesLinker,
    /// It lists the processor's features.
    Features,
    /// It changes only the output, but assumes that it sees the whole program, or adds a pass that does.
    WholeProgram,
    /// It prints a report.
    Outside,
    Unknown,
}

const ROWS: &[(LlvmEffect, &str)] = &[
    // Target/AMDGPU
    (
        LlvmEffect::Tunes,
        "amdgpu-atomic-optimizations amdgpu-atomic-optimizer-strategy amdgpu-barrier-signal-wait-latency
         amdgpu-bypass-slow-div amdgpu-codegenprepare-break-large-phis amdgpu-codegenprepare-expand-div64
         amdgpu-codegenprepare-mul24 amdgpu-codegenprepare-widen-constant-loads amdgpu-dce-in-ra
         amdgpu-disable-clustered-low-occupancy-reschedule amdgpu-disable-loop-alignment
         amdgpu-disable-unclustered-high-rp-reschedule amdgpu-dpp-combine amdgpu-early-ifcvt
         amdgpu-early-inline-all amdgpu-enable-delay-alu amdgpu-enable-image-intrinsic-optimizer
         amdgpu-enable-max-ilp-scheduling-strategy amdgpu-enable-merge-m0 amdgpu-enable-power-sched
         amdgpu-enable-pre-ra-optimizations amdgpu-enable-promote-kernel-arguments
         amdgpu-enable-rewrite-partial-reg-uses amdgpu-enable-structurizer-workarounds amdgpu-enable-vopd
         amdgpu-expert-scheduling-mode amdgpu-hard-clause-length-limit amdgpu-igrouplp
         amdgpu-igrouplp-exact-solver amdgpu-indirect-access-weight amdgpu-inline-arg-alloca-cost
         amdgpu-inline-arg-alloca-cutoff amdgpu-inline-max-bb amdgpu-internalize-symbols
         amdgpu-ir-lower-kernel-arguments amdgpu-kernarg-preload amdgpu-kernarg-preload-count
         amdgpu-large-stride-threshold amdgpu-large-stride-weight amdgpu-late-structurize
         amdgpu-limit-wave-threshold amdgpu-load-store-vectorizer amdgpu-long-branch-factor amdgpu-loop-prefetch
         amdgpu-max-memory-clause amdgpu-mem-intrinsic-expand-size amdgpu-membound-threshold
         amdgpu-memcpy-loop-unroll amdgpu-mfma-padding-ratio amdgpu-mode-register amdgpu-nsa-threshold
         amdgpu-opt-exec-mask-pre-ra amdgpu-opt-vgpr-liverange amdgpu-prealloc-sgpr-spill-vgprs
         amdgpu-promote-alloca-to-vector-limit amdgpu-promote-alloca-to-vector-max-regs
         amdgpu-promote-alloca-to-vector-vgpr-ratio amdgpu-reassign-regs amdgpu-scalar-ir-passes
         amdgpu-scalarize-global-loads amdgpu-sched-strategy amdgpu-schedule-metric-bias
         amdgpu-schedule-relaxed-occupancy amdgpu-sdwa-peephole amdgpu-set-wave-priority amdgpu-skip-threshold
         amdgpu-snop-padding amdgpu-spill-sgpr-to-vgpr amdgpu-spill-vgpr-to-agpr
         amdgpu-unroll-max-block-to-analyze amdgpu-unroll-runtime-local amdgpu-unroll-threshold-if
         amdgpu-unroll-threshold-local amdgpu-unroll-threshold-private amdgpu-use-aa-in-codegen
         amdgpu-use-amdgpu-trackers amdgpu-use-divergent-register-indexing amdgpu-vgpr-index-mode
         amdgpu-waitcnt-forcezero disable-promote-alloca-to-vector sgpr-regalloc vgpr-regalloc
         amdhsa-code-object-version=3 amdhsa-code-object-version=4 amdhsa-code-object-version=5
         amdhsa-code-object-version=6",
    ),
    // The same folder of AMD's fork.
    (LlvmEffect::Tunes, "amdgpu-coerce-illegal-types amdgpu-spill-cfi-saved-regs"),
    (
        LlvmEffect::TunesCalls,
        "amdgpu-assume-dynamic-stack-object-size amdgpu-assume-external-call-stack-size
         amdgpu-enable-lower-module-lds amdgpu-function-calls amdgpu-limit-to-128-vgprs
         amdgpu-lower-module-lds-strategy amdgpu-mfma-vgpr-form amdgpu-super-align-lds-globals
         disable-promote-alloca-to-lds enable-ipra",
    ),
    // Target/NVPTX
    (
        LlvmEffect::Tunes,
        "nvptx-approx-log2f32 nvptx-fma-level nvptx-mad-wide-opt nvptx-no-f16-math nvptx-no-f32x2
         nvptx-prec-divf32 nvptx-prec-sqrtf32 nvptx-rsqrt-approx-opt nvptx-sched4reg nvptx-short-ptr
         nvptx-lower-global-ctor-dtor nvptx-emit-init-fini-kernel nvvm-reflect-enable",
    ),
    // Transforms/IPO/OpenMPOpt.cpp
    (
        LlvmEffect::Tunes,
        "openmp-opt-disable openmp-opt-disable-barrier-elimination openmp-opt-disable-deglobalization
         openmp-opt-disable-folding openmp-opt-disable-internalization openmp-opt-disable-spmdization
         openmp-opt-disable-state-machine-rewrite openmp-opt-inline-device openmp-opt-max-iterations",
    ),
    // Analysis, Passes, and Transforms/{InstCombine,Scalar,Utils,Vectorize}
    (
        LlvmEffect::Tunes,
        "inline-threshold inlinedefault-threshold inlinehint-threshold inlinecold-threshold inline-call-penalty
         inline-cold-callsite-threshold inline-instr-cost inline-memaccess-cost inline-all-viable-calls
         inline-savings-multiplier
         unroll-allow-partial unroll-allow-peeling unroll-allow-remainder unroll-count unroll-full-max-count
         unroll-max-count unroll-max-iteration-count-to-analyze unroll-max-percent-threshold-boost
         unroll-max-upperbound unroll-optsize-threshold unroll-partial-threshold unroll-peel-max-count
         unroll-runtime unroll-runtime-multi-exit unroll-threshold unroll-threshold-aggressive
         unroll-threshold-default pragma-unroll-threshold pragma-unroll-full-max-iterations
         enable-unroll-and-jam enable-loop-distribute enable-loop-flatten enable-gvn-hoist enable-gvn-sink
         enable-pre enable-load-pre enable-tbaa enable-scoped-noalias enable-noalias-to-md-conversion
         disable-licm-promotion licm-mssa-optimization-cap disable-lsr lsr-complexity-limit lsr-drop-solution
         lsr-insns-cost jump-threading-threshold memdep-block-number-limit memdep-block-scan-limit
         dse-memoryssa-scanlimit gvn-max-num-deps instcombine-code-sinking
         instcombine-max-copied-from-constant-users simplifycfg-branch-fold-threshold simplifycfg-hoist-common
         simplifycfg-sink-common phi-node-folding-threshold two-entry-phi-node-folding-threshold
         structurizecfg-relaxed-uniform-regions structurizecfg-skip-uniform-regions disable-vector-combine
         enable-memcpyopt-without-libcalls force-vector-interleave force-vector-width slp-max-vf slp-threshold",
    ),
    // CodeGen
    (
        LlvmEffect::Tunes,
        "enable-misched enable-post-misched misched misched-bottomup misched-topdown misched-cluster
         misched-prera-direction misched-postra-direction misched-regpressure greedy-reverse-local-assignment
         greedy-regclass-priority-trumps-globalness enable-local-reassign enable-deferred-spilling
         split-spill-mode sink-insts-to-avoid-spills disable-block-placement disable-branch-fold disable-cgp
         disable-copyprop disable-early-taildup disable-machine-cse disable-machine-licm disable-machine-sink
         disable-peephole disable-post-ra disable-postra-machine-licm disable-tail-duplicate enable-tail-merge
         max-jump-table-size min-jump-table-entries generate-arange-section verify-machineinstrs
         treat-scalable-fixed-error-as-warning",
    ),
    // CodeGen/CommandFlags.cpp. The programs also overrule the two for vectorising, and the library
    // would not.
    (LlvmEffect::TunesPrograms, "fp-contract function-sections data-sections debugger-tune vectorize-loops vectorize-slp"),
    // `setFunctionAttributes` in the same file.
    (
        LlvmEffect::TunesLinker,
        "enable-unsafe-fp-math enable-approx-func-fp-math enable-no-infs-fp-math enable-no-nans-fp-math
         enable-no-signed-zeros-fp-math enable-no-trapping-fp-math denormal-fp-math denormal-fp-math-f32",
    ),
    (LlvmEffect::Features, "mattr"),
    // Target/AMDGPU, LTO and Transforms/IPO
    (
        LlvmEffect::WholeProgram,
        "amdgpu-enable-hipstdpar amdgpu-link-time-closed-world amdgpu-lower-global-ctor-dtor
         amdgpu-indirect-call-specialization-threshold amdgpu-prelink amdgpu-simplify-libcall amdgpu-use-native
         amdhsa-code-object-version openmp-opt-shared-limit enable-machine-outliner enable-merge-functions
         whole-program-visibility force-attribute force-import-all import-instr-limit avail-extern-to-local
         avail-extern-gv-in-addrspace-to-local internalize-public-api-list",
    ),
    // These are listed only for a better reason than that they are unknown.
    (LlvmEffect::Outside, "pass-remarks pass-remarks-missed pass-remarks-analysis stats time-passes print-after-all"),
];

impl LlvmEffect {
    /// Whether a unit's job may be given such an option.
    pub fn acts_on_units(self) -> bool {
        !matches!(self, Self::WholeProgram | Self::Outside | Self::Unknown)
    }
}

/// A row may list a name with one value, and the first row that fits counts.
pub fn llvm_effect(option: &str) -> LlvmEffect {
    let Some(setting) = option.strip_prefix("--").or(option.strip_prefix('-')) else {
        return LlvmEffect::Unknown;
    };
    let name = setting.split_once('=').map_or(setting, |(name, _)| name);
    let lists = |names: &str| names.split_ascii_whitespace().any(|known| known == name || known == setting);
    ROWS.iter().find(|(_, names)| lists(names)).map_or(LlvmEffect::Unknown, |&(effect, _)| effect)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_listed_options_tune_a_unit() {
        for (option, effect) in [
            ("-unroll-threshold=500", LlvmEffect::Tunes),
            ("--amdgpu-internalize-symbols", LlvmEffect::Tunes),
            ("-fp-contract=fast", LlvmEffect::TunesPrograms),
            ("--amdhsa-code-object-version=5", LlvmEffect::Tunes),
            // Version 2 has no note that the join could merge.
            ("--amdhsa-code-object-version=2", LlvmEffect::WholeProgram),
            ("-amdgpu-enable-hipstdpar", LlvmEffect::WholeProgram),
            ("-unroll-threshold-of-tomorrow=1", LlvmEffect::Unknown),
            ("unroll-threshold=1", LlvmEffect::Unknown),
            ("@options", LlvmEffect::Unknown),
            ("", LlvmEffect::Unknown),
        ] {
            assert_eq!(llvm_effect(option), effect, "{option}");
        }
    }
}
