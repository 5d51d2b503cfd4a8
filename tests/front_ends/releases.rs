//! LLVM 23, and releases that kiln has never met.

use std::fs;

use kiln_harness::{Compiler, Line, Sandbox, Toolchain, llvm_tool, sandbox, stdout};

use crate::fixture::*;

/// AMD's layout of LLVM 22, whose linkers say that they are of release 99.
fn from_the_future(compiler: Compiler) -> (Sandbox, Compiler) {
    let sandbox = if compiler.is_nvidia() { compiled_for_cuda(&compiler) } else { compiled(&compiler) };
    copy_of_rocm(&sandbox, 22);
    sandbox.run(
        &line("sed -i")
            .arg(r"s/LLD 22\./LLD 99./; s/n 22\.1\./n 99.1./g")
            .args(["rocm/llvm/bin/lld", "rocm/llvm/bin/clang-nvlink-wrapper"])
            .env("LC_ALL", "C"),
    );
    let program = sandbox.path("rocm/bin/amdclang++");
    (sandbox, compiler.started_as(program))
}

fn jobs_run(sandbox: &Sandbox) -> u64 {
    let stats = stdout(&sandbox.run(&sandbox.kiln().args(["stats", "--json"])));
    serde_json::from_str::<serde_json::Value>(&stats).unwrap()["jobs_run"].as_u64().unwrap()
}

#[test]
fn a_new_release_is_split_once_it_has_passed_the_trial() {
    let known = Compiler::hip(22).as_rocm();
    let without_trial = compiled(&known);
    without_trial.link(&known.link(&OBJECTS, "app")).assert_route("split");

    let (sandbox, hip) = from_the_future(Compiler::hip(22));
    let report = link_both(&sandbox, &hip, &OBJECTS);
    assert_eq!((&*report.assert_route("split").reason, &*report.stderr), ("", ""));
    assert!(jobs_run(&sandbox) > jobs_run(&without_trial), "there was no trial");
    assert_has(&stdout(&sandbox.run(&sandbox.kiln().arg("explain"))), "the first link of this output");

    // With nothing in the cache, another trial would run its jobs again.
    sandbox.run(&sandbox.kiln().args(["cache", "clear"]));
    sandbox.run(&sandbox.kiln().args(["stats", "--zero"]));
    sandbox.link(&hip.link(&OBJECTS, "app")).assert_route("split");
    assert!(jobs_run(&sandbox) <= jobs_run(&without_trial), "there was another trial");
}

#[test]
fn a_new_release_that_lowers_units_otherwise_goes_whole() {
    let hip = Compiler::hip(19).link_flags(&["-Bbin"]);
    let sandbox = compiled(&hip);
    let quirk = r#"
        extern int puts(const char*), strcmp(const char*, const char*);
        if (!strcmp(words[1], "--version")) return !puts("LLD 99.0.0git");
        for (int i = 1; i < count; i++) if (!strcmp(words[1], "-r") && !strcmp(words[i], "-plugin-opt=O3")) words[i] = "--lto-CGO0""#;
    quirky_lld(&sandbox, quirk);
    std::os::unix::fs::symlink(llvm_tool(19, "opt"), sandbox.path("bin/opt")).unwrap();

    let first = link_both(&sandbox, &hip, &OBJECTS);
    assert_has(&first.assert_route("whole").reason, "not tested with LLVM 99, and a trial");
    assert_has(&first.stderr, "so its links go whole");
    assert_same_code_objects(&sandbox);
    let second = sandbox.link(&hip.link(&OBJECTS, "app"));
    assert_eq!(
        (&second.assert_route("whole").assert_lowered(0).reason, &*second.stderr),
        (&first.reason, "")
    );

    fs::remove_file(sandbox.path("bin/opt")).unwrap();
    assert_has(&sandbox.link(&hip.link(&OBJECTS, "app")).assert_route("whole").reason, "has no opt");
}

#[test]
fn the_trial_passes_on_other_targets() {
    let targets = Compiler::hip(22).targets(&["gfx906", "gfx942:xnack+", "gfx1100"]);
    let (sandbox, hip) = from_the_future(targets);
    assert_eq!(link_both(&sandbox, &hip, &OBJECTS).assert_route("split").reason, "");
}

#[test]
fn nvidia_has_a_trial_too() {
    let (sandbox, cuda) = from_the_future(Compiler::cuda());
    let report = link_both(&sandbox, &cuda, &OBJECTS);
    assert_eq!(report.assert_route("split").reason, "");
    // A job for each unit and file, and the join, are the link's own.
    assert!(jobs_run(&sandbox) > u64::from(report.units) + 3, "there was no trial");
}

const TILED: &str = "
    static __device__ __attribute__((noinline)) int scaled(int x) { static int calls; return x * calls++; }
    __global__ void tiled(int* p) { __shared__ int tile[64]; tile[thread_id()] = *p; *p = tile[p[1]]; }
    __global__ void counted(int* p) { *p = scaled(*p); }
    int main() {}
";

/// Its `!guid` of a local symbol is a hash of the source's path.
#[test]
fn llvm_23_reuses_units_from_another_folder_and_names_its_target() {
    let (sandbox, hip) = (sandbox!(), Toolchain::named("hip23").compiler().compile_flags(&["-cuid=a"]));
    let reports = ["here", "there"].map(|folder| {
        let objects = sandbox.compile(&hip, &[sandbox.write(format!("{folder}/a.hip"), TILED)]);
        link_both(&sandbox, &hip, &objects)
    });
    reports[0].assert_route("split").assert_lowered(reports[0].units);
    reports[1].assert_route("split").assert_lowered(0);
    assert_has(&stdout(&sandbox.run(&sandbox.kiln().args(["inspect", "app"]))), "gfx90a");
}

#[test]
fn a_triple_may_carry_the_processor() {
    let sandbox = sandbox!();
    sandbox.write(
        "a.cl",
        "kernel void one(global int* p) { *p = 1; } kernel void two(global int* p) { *p *= 2; }",
    );
    let compile = "-cc1 -triple amdgpu9.0a-amd-amdhsa -O2 -flto=full -emit-llvm-bc a.cl -o a.bc";
    sandbox.run(&Line::new(llvm_tool(23, "clang")).args(compile.split(' ')));
    let link = |output| {
        Line::new(llvm_tool(23, "ld.lld")).args(["-shared", "-plugin-opt=mcpu=gfx90a", "a.bc", "-o", output])
    };
    sandbox.run(&link("stock"));
    sandbox.link(&link("app")).assert_route("split");
    assert_same_kernels(&sandbox);
    assert_has(&stdout(&sandbox.run(&sandbox.kiln().args(["inspect", "app"]))), "gfx90a");
}
