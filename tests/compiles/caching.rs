//! What is lowered again, and what a key does not depend on.

use kiln_harness::{Compiler, code_objects};

use crate::fixture::*;

fn an_edit_costs_one_kernel(compiler: &Compiler, name: &str, text: &str) {
    let sandbox = cutting();
    let compile = compiler.compile(name, "a.o").args(["-include", "shared.h"]);
    sandbox.write("shared.h", "");
    sandbox.write(name, text);
    let cold = sandbox.link(&compile);
    assert!(cold.assert_route("split").assert_lowered(cold.units).units >= 3, "{}", cold.rest);

    sandbox.write(
        "shared.h",
        "// A comment.\nstruct Unused { int x; };\ninline int unused(int x) { return x; }\n",
    );
    sandbox.write(name, format!("\n\n{text}"));
    sandbox.link(&compile).assert_route("split").assert_lowered(0);
    sandbox.write(name, text.replace("7 *", "9 *"));
    sandbox.link(&compile).assert_route("split").assert_lowered(1);

    let warm = sandbox.read("a.o");
    sandbox.link(&compile.env("KILN_DIR", sandbox.path("other-cache"))).assert_lowered(cold.units);
    sandbox.run(&sandbox.kiln().arg("stop").env("KILN_DIR", sandbox.path("other-cache")));
    assert!(warm == sandbox.read("a.o"), "the cache lied");
}

#[test]
fn in_hip() {
    for compiler in [hip(19), hip(22), hip(22).flags(&["--offload-new-driver"]), hip(22).as_rocm()] {
        an_edit_costs_one_kernel(&compiler, "a.hip", KERNELS);
    }
}

#[test]
fn in_relocatable_code() {
    for compiler in [Compiler::hip(19), Compiler::hip_new_driver()] {
        an_edit_costs_one_kernel(&compiler, "a.hip", KERNELS);
    }
    an_edit_costs_one_kernel(&Compiler::cuda(), "a.cu", KERNELS);
    an_edit_costs_one_kernel(&Compiler::openmp("gfx90a"), "a.cpp", REGIONS);
}

#[test]
fn in_cuda() {
    for compiler in [cuda(19), cuda(22)] {
        an_edit_costs_one_kernel(&compiler, "a.cu", KERNELS);
    }
}

#[test]
fn a_key_has_no_folder_no_id_and_no_other_kernel() {
    for compiler in [hip(22), Compiler::hip(22)] {
        let sandbox = cutting();
        sandbox.write("one/a.hip", KERNELS);
        sandbox.link(&compiler.compile("one/a.hip", "a.o")).assert_route("split");
        let other_kernel = "__global__ void more(int* p) { p[thread_id()] = block_id(); }\n";
        sandbox.write("two/b.hip", [other_kernel, KERNELS].concat());
        let report = sandbox.link(&compiler.compile("two/b.hip", "b.o").arg("-cuid=other"));
        report.assert_route("split").assert_lowered(1);
        assert_eq!(report.rest["targets"][0]["lowered_units"][0], "_Z4morePi");
    }
}

#[test]
fn an_option_that_only_the_back_end_reads_is_in_the_key() {
    let sandbox = cutting();
    sandbox.write(
        "a.hip",
        "__global__ void k(float* __restrict__ p, float* q) {
            for (int i = 0; i < 8; i++) p[i] = p[i] * q[i] + q[i + 1];
            { _Pragma(\"clang fp contract(off)\") q[99] = q[98] * q[97] + q[96]; }
        }",
    );
    let mut seen = Vec::new();
    for option in [
        "-O3",
        "-ffp-contract=fast",
        "-ffp-contract=off",
        "-mllvm=-unroll-full-max-count=1",
        "-fno-slp-vectorize",
    ] {
        assert_like_stock(&sandbox, &hip(19).compile("a.hip", "a.o").args([option, "-cuid=a"]), "a.o")
            .assert_route("split");
        let code = code_objects(&sandbox.path("a.o"));
        assert!(!seen.contains(&code), "{option} changed nothing");
        seen.push(code);
    }
}
