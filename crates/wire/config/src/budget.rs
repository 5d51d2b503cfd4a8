//! `[[budget]]` tables: what a project demands of its kernels.

use serde::Deserialize;

use crate::KernelPattern;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    pub kernel: KernelPattern,
    #[serde(default)]
    pub no_spills: bool,
    /// In waves per SIMD.
    pub min_occupancy: Option<u32>,
}
