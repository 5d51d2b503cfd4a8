//! How a setting names kernels.

use kiln_config::KernelPattern;
use kiln_names::{Region, bare_name, demangle};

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

/// A pattern for one kernel, less the parts of its name that change when its file is saved or moved.
pub(crate) fn lasting_pattern(symbol: &str) -> KernelPattern {
    KernelPattern(match (Region::of(symbol), symbol.split_once('.')) {
        (Some(Region { function, .. }), _) => format!("{}*_{function}_l*", Region::PREFIX),
        (None, Some((stem, _hash))) => format!("{stem}.*"),
        (None, None) => bare_name(symbol).unwrap_or_else(|| symbol.into()),
    })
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
            assert_eq!(lasting_pattern(symbol).0, pattern);
            assert!(KernelName::new(later).fits(&lasting_pattern(symbol)));
            assert!(!KernelName::new("other").fits(&lasting_pattern(symbol)));
        }
    }
}
