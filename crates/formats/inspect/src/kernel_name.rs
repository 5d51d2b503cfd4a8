//! How a setting names kernels.

use kiln_config::KernelPattern;
use kiln_names::{GAP, Region, bare_name, cut, demangle};

/// The spellings on which a pattern is tried.
pub struct KernelName([String; 3]);

impl KernelName {
    pub fn new(symbol: &str) -> Self {
        Self([symbol.into(), demangle(symbol), bare_name(symbol).unwrap_or_default()])
    }

    pub fn fits(&self, pattern: &KernelPattern) -> bool {
        self.0.iter().any(|name| !name.is_empty() && pattern.covers(name))
    }
}

/// A pattern for one kernel, less the parts of its name that change when its file is saved or moved,
/// and less the middle of a name that is wider than `width`.
pub(crate) fn lasting_pattern(symbol: &str, width: usize) -> KernelPattern {
    let pattern = match (Region::of(symbol), symbol.split_once('.')) {
        (Some(Region { function, .. }), _) => format!("{}*_{function}_l*", Region::PREFIX),
        (None, Some((stem, _hash))) => format!("{stem}.*"),
        (None, None) => bare_name(symbol).unwrap_or_else(|| symbol.into()),
    };
    KernelPattern(cut(&pattern, width).replace(GAP, "*"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lasting_pattern_fits_its_kernel_after_a_save() {
        for (symbol, later, pattern) in [
            ("_ZN6solver4stepIfEEvPT_", "_ZN6solver4stepIfEEvPT_", "solver::step<float>"),
            ("_ZL4stepPi.intern.1f", "_ZL4stepPi.intern.2e", "_ZL4stepPi.*"),
            (
                "__omp_offloading_fe_99__Z3dot_lv_l7",
                "__omp_offloading_fe_9a__Z3dot_lv_l8",
                "__omp_offloading_*__Z3dot_lv_l*",
            ),
            ("f", "f", "f"),
        ] {
            assert_eq!(lasting_pattern(symbol, 80).0, pattern);
            assert!(KernelName::new(later).fits(&lasting_pattern(symbol, 80)));
            assert!(KernelName::new(later).fits(&lasting_pattern(symbol, 9)));
            assert!(!KernelName::new("other").fits(&lasting_pattern(symbol, 80)));
        }
    }
}
