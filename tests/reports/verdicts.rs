//! What `verify` prints, and what it takes for a fault.

use kiln_harness::{Compiler, stderr, stdout};

use crate::fixture::{Project, assert_says};

const LIBRARY: &str = r#"#include <large.h>
    __device__ int law(int x, bool is_fine) { return is_fine ? large<1>(large<2>(large<3>(x))) : x; }"#;
/// The stock link inlines both calls, and kiln only the cheap one.
const KERNELS: &str = "__device__ int law(int, bool);
    __global__ void coarse(int* p) { *p = law(*p, false); }
    __global__ void fine_and_with_a_name_that_is_too_long_for_one_line(int* p) { *p = law(*p, true); }
    int main() {}";

#[test]
fn faults_come_first_then_what_differs_then_what_to_do() {
    let hip = Compiler::hip(19).link_flags(&["-Wl,-z,unheard-of"]);
    let project = Project::new(hip, &[("a.hip", KERNELS), ("library.hip", LIBRARY)]);
    let verify = |options| project.sandbox.try_run(&project.verify_line(options).env("COLUMNS", "60"));
    let verdict = verify(&[]);
    let report = stdout(&verdict);
    assert_eq!((verdict.status.code(), &*stderr(&verdict)), (Some(1), ""));
    let places = ["it calls", "occupancy  ", "route split", "exact_kernels = "].map(|part| report.find(part));
    assert!(
        report.lines().next().unwrap().contains(" fault") && places[0].is_some() && places.is_sorted(),
        "{report}"
    );
    assert!(!report.contains("coarse") && report.lines().all(|line| line.chars().count() <= 60), "{report}");

    project.sandbox.write("kiln.toml", &report[places[3].unwrap()..]);
    let mended = verify(&["--all"]);
    assert_says(&stdout(&mended), &["coarse(int*)", "route whole"]);
    assert!(!stdout(&mended).contains("_Z"), "{}", stdout(&mended));
    assert!(
        mended.status.success() && stderr(&mended).matches("unheard-of").count() == 1,
        "{}",
        stderr(&mended)
    );
}

#[test]
fn a_random_compile_id_is_no_fault() {
    let project = Project::new(Compiler::hip(19).flags(&["-fuse-cuid=random"]), &[]);
    let source = "static __global__ void k(int* p) { *p *= 2; } int main() { return (long)k == 0; }";
    project.sandbox.write("a.hip", source);
    let build =
        project.compiler.source_driver().arg("a.hip").args(&project.compiler.link_flags).args(["-o", "app"]);
    let report = stdout(&project.sandbox.run(&build.after(project.sandbox.kiln().arg("verify"))));
    assert_says(&report, &["1 kernel, 1 with identical instructions", "route split"]);
    assert_eq!(
        project.sandbox.link(&build.env("KILN_VERIFY", "1")).assert_route("split").rest["verified"],
        true
    );
}
