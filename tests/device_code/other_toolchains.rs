//! A few cases on each toolchain that the others don't name. `scripts/matrix` runs them all.

use kiln_harness::{Outcome, try_variant};

const CASES: [&str; 4] = ["debug_information", "dispatch_lds", "lds_in_callees", "weak_and_inline"];

fn check(toolchain: &str, more: &[(&str, &str)]) {
    let flags = |name| if name == CASES[0] { " -g" } else { "" };
    let usual = CASES.map(|name| (name, format!("{toolchain}{}", flags(name))));
    for (name, variant) in usual.into_iter().chain(more.iter().map(|&(name, variant)| (name, variant.into())))
    {
        match try_variant(env!("CARGO_BIN_EXE_kiln"), name, &variant) {
            // The case has checked its own route.
            Outcome::Passed { .. } => {}
            Outcome::StockFails(said) => panic!("{name}: {variant}: {said}"),
            Outcome::Failed => panic!("{name} failed for {variant}"),
        }
    }
}

#[test]
fn llvm_17() {
    check("hip17", &[]);
}

#[test]
fn llvm_18() {
    check("hip18", &[("lds_in_callees", "hip18 -g")]);
}

#[test]
fn llvm_20() {
    check("hip20", &[("openmp_regions", "openmp20"), ("constant_tables", "cuda20")]);
}

#[test]
fn llvm_21() {
    check("hip21", &[("cross_file_calls", "new21")]);
}

#[test]
fn llvm_23() {
    check("hip23", &[("module_asm", "direct23")]);
}

#[test]
fn amds_layout() {
    check(
        "rocm-hip19",
        &[
            ("constructors", "rocm-hip19"),
            ("openmp_regions", "rocm-openmp19"),
            ("cross_file_calls", "rocm-cuda22"),
        ],
    );
}
