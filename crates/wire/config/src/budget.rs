//! `[[budget]]` tables: what a project demands of its kernels.

use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Budget {
    /// A pattern for the kernel's name, in which `*` stands for any text.
    pub kernel: String,
    #[serde(default)]
    pub no_spills: bool,
    /// In waves per SIMD.
    pub min_occupancy: Option<u32>,
}

impl Budget {
    pub fn covers(&self, name: &str) -> bool {
        let mut pieces = self.kernel.split('*');
        let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else { return false };
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        pieces
            .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
            .is_some_and(|r| r.ends_with(last))
    }
}
