//! `explain`, `stats`, budgets and `verify`, on compiles.

use kiln_harness::{Compiler, stderr, stdout};

use crate::fixture::*;

#[test]
fn explain_and_stats_know_a_compile_from_a_link() {
    let sandbox = cutting();
    let compile = hip(22).compile("a.hip", "a.o");
    sandbox.write("a.hip", KERNELS);
    assert_eq!(sandbox.link(&compile).rest["targets"][0]["source"], "a.hip");
    sandbox.write("a.hip", KERNELS.replace("+ N", "- N"));
    sandbox.link(&compile);
    let said = kiln(&sandbox, "explain a.o");
    assert_has(&said, "gfx90a, compiling a.hip: split, 4 units, 1 lowered, 3 reused");
    assert_has(&said, "Lowered (`float power<3>(float)` in a.hip changed):\n    void raise<3>(float*)");
    sandbox.link(&compile.clone().arg("-O2"));
    assert_has(&kiln(&sandbox, "explain"), "`-O3` became `-O2`");
    sandbox.link(&compile.arg("-O1"));

    let stats: serde_json::Value = serde_json::from_str(&kiln(&sandbox, "stats --json")).unwrap();
    let counts =
        ["links", "compiles", "compiles_split", "compiles_whole"].map(|name| stats[name].as_u64().unwrap());
    assert_eq!((counts, &stats["whole_reason_kinds"]["LevelNotCut"]), ([0, 4, 3, 1], &1.into()));
}

#[test]
fn a_budget_fails_the_compile_and_removes_its_object() {
    let sandbox = cutting();
    sandbox.write("a.hip", KERNELS);
    sandbox.write("kiln.toml", "[[budget]]\nkernel = \"scale\"\nmin_occupancy = 99\n");
    let output = through_kiln(&sandbox, &hip(22).compile("a.hip", "a.o"));
    assert!(!output.status.success() && !sandbox.path("a.o").exists());
    assert_has(&stderr(&output), "scale");
    // Bitcode is judged in what it is linked into.
    sandbox.link(&Compiler::hip(22).compile("a.hip", "a.o")).assert_route("split");
}

#[test]
fn verify_compares_the_kernels_of_any_object() {
    let sandbox = cutting();
    sandbox.write("a.hip", KERNELS);
    sandbox.write("a.cpp", REGIONS);
    let compiles = [
        (hip(22), "a.hip", 3),
        (Compiler::hip(19), "a.hip", 3),
        (Compiler::hip_new_driver(), "a.hip", 3),
        (Compiler::openmp("gfx90a"), "a.cpp", 2),
    ];
    for (compiler, source, kernels) in compiles {
        let line = compiler.compile(source, "a.o");
        let said = stdout(&sandbox.run(&line.after(sandbox.kiln().arg("verify")).env("KILN_COMPILES", "0")));
        assert_has(&said, &format!("{kernels} kernels, {kernels} with identical instructions"));
        assert_has(&said, "route split: the same interface");
        let report = sandbox.link(&line.env("KILN_VERIFY", "1"));
        assert_has(&report.assert_route("split").stderr, &format!("{kernels} kernels, {kernels} identical"));
        assert_eq!(report.rest["verified"], true);
    }
}
