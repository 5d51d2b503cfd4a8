//! What differs between releases of LLVM, and can't be asked of the toolchain.
//!
//! Most things can be asked, which also serves vendors' forks: the driver's plan, the linker wrapper's
//! options, and how the back end counts a callee's registers.

use std::fmt;

use serde::{Deserialize, Serialize};

use self::Trait::{
    CodeObjectVersionIsAnOption, ForgetsKernelId, InfersLate, KeepsTypedPointers, MakesRelativeTables,
    TakesOptionsAgain, Tested, WrapperTakesPassesAsLlvmOption,
};

/// The first number of a version of LLVM.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Trait {
    /// The cases run on it. Any other release must pass a trial before its links are split.
    Tested,
    /// AMD's back end, and not the optimiser, lays out LDS and passes a kernel's needs along its calls. So
    /// there are no function units, and a work-group size that a function states is only an upper bound.
    InfersLate,
    /// AMD's back end finds a callee's dynamic LDS by the kernel's ID, but has the kernel pass one only if
    /// static LDS needs it too. That may be so in the whole program, and not in a unit.
    ForgetsKernelId,
    /// For NVIDIA, the optimiser makes tables that the back end can't print (llvm/llvm-project#159748).
    MakesRelativeTables,
    /// `opt` and `llvm-link` keep typed pointers unless they are given `-opaque-pointers`.
    KeepsTypedPointers,
    /// The back end takes the code object's version from an option, and not from the module's flag.
    CodeObjectVersionIsAnOption,
    /// `clang-nvlink-wrapper` has `-mllvm -passes`, and not yet `--lto-newpm-passes`.
    WrapperTakesPassesAsLlvmOption,
    /// libLLVM reads a second command line, and changes only the options that it names.
    TakesOptionsAgain,
}

/// A release that is not listed has no trait.
const RELEASES: &[(u32, &[Trait])] = &[
    (15, &[Tested, InfersLate, CodeObjectVersionIsAnOption, KeepsTypedPointers]),
    (16, &[InfersLate, CodeObjectVersionIsAnOption]),
    // ROCm 6.0 and 6.1
    (17, &[Tested, InfersLate]),
    // ROCm 6.2 and 6.3
    (18, &[Tested, InfersLate]),
    // ROCm 6.4
    (19, &[Tested, TakesOptionsAgain, MakesRelativeTables, ForgetsKernelId, WrapperTakesPassesAsLlvmOption]),
    // ROCm 7
    (20, &[Tested, TakesOptionsAgain, MakesRelativeTables]),
    (21, &[Tested, TakesOptionsAgain]),
    (22, &[Tested, TakesOptionsAgain]),
];

impl Release {
    pub fn has(self, wanted: Trait) -> bool {
        RELEASES.iter().any(|&(number, traits)| number == self.0 && traits.contains(&wanted))
    }

    /// From a version such as `22.0.0git`.
    pub fn of_version(version: &str) -> Option<Self> {
        version.split_once('.')?.0.parse().ok().map(Self)
    }

    /// From what a program prints for `--version`. A vendor's own version may come first.
    pub fn of_banner(banner: &str) -> Option<Self> {
        let words: Vec<_> = banner.split_whitespace().collect();
        let mut after_names = words.windows(2).filter(|pair| matches!(pair[0], "LLD" | "version"));
        after_names.find_map(|pair| Self::of_version(pair[1]))
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LLVM {}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_banner_gives_llvms_number_and_not_the_vendors() {
        for (banner, number) in [
            ("Debian LLD 19.1.7 (compatible with GNU linkers)", Some(19)),
            ("AMD LLD 22.0.0git (roc-7.2.0 26014) (compatible with GNU linkers)", Some(22)),
            ("Vendor 4.2.0 LLD 16.0.3", Some(16)),
            ("clang-nvlink-wrapper version 23.1.0\nnvlink: version 12.6", Some(23)),
            ("GNU ld (GNU Binutils) 2.40", None),
        ] {
            assert_eq!(Release::of_banner(banner), number.map(Release), "{banner}");
        }
    }
}
