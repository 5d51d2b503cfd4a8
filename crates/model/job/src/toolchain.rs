//! How a job names a toolchain and its programs without naming a path.

use std::fmt;

use kiln_digest::Digest;
use serde::{Deserialize, Serialize};

/// The digest of the programs and libraries that a toolchain runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ToolchainId(pub Digest);

impl fmt::Display for ToolchainId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// A program that a job may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Tool {
    /// Started under the name `ld.lld`, so its arguments carry no `-flavor`.
    Lld,
    LlvmAs,
    LlvmDis,
    Opt,
    /// Runs LTO to PTX, then `ptxas` and `nvlink`. Whoever runs it adds where those two are.
    NvlinkWrapper,
    Ptxas,
    Nvlink,
}

impl Tool {
    pub const ALL: [Self; 7] =
        [Self::Lld, Self::LlvmAs, Self::LlvmDis, Self::Opt, Self::NvlinkWrapper, Self::Ptxas, Self::Nvlink];

    pub fn program_name(self) -> &'static str {
        match self {
            Self::Lld => "ld.lld",
            Self::LlvmAs => "llvm-as",
            Self::LlvmDis => "llvm-dis",
            Self::Opt => "opt",
            Self::NvlinkWrapper => "clang-nvlink-wrapper",
            Self::Ptxas => "ptxas",
            Self::Nvlink => "nvlink",
        }
    }

    /// The other tools that it may start.
    pub fn starts(self) -> &'static [Self] {
        match self {
            Self::NvlinkWrapper => &[Self::Ptxas, Self::Nvlink],
            Self::Lld | Self::LlvmAs | Self::LlvmDis | Self::Opt | Self::Ptxas | Self::Nvlink => &[],
        }
    }
}

/// How units are lowered. The two give different bytes, so a link uses one throughout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    /// Start the toolchain's programs for each job: the reference.
    Programs,
    /// Call the toolchain's libLLVM in a resident process.
    Library,
}
