//! `kiln doctor` says what real links will get, because it does one.

use std::fs;

use kiln_harness::{Line, Sandbox, cuda_path, llvm_tool, sandbox, stdout, tool};

use crate::fixture::*;

fn doctor(sandbox: &Sandbox, compiler: impl AsRef<std::ffi::OsStr>) -> Line {
    sandbox.kiln().arg("doctor").arg(compiler)
}

#[track_caller]
fn assert_fails(sandbox: &Sandbox, doctor: &Line, parts: &[&str]) {
    let output = sandbox.try_run(doctor);
    assert_eq!(output.status.code(), Some(1), "{}", stdout(&output));
    parts.iter().chain(&["To mend it: "]).for_each(|part| assert_has(&stdout(&output), part));
}

#[test]
fn each_language_gets_its_route_and_method() {
    let sandbox = sandbox!();
    let shown = stdout(&sandbox.run(&doctor(&sandbox, "clang++-22").env("CUDA_PATH", cuda_path())));
    for (language, method) in [("HIP", "libLLVM"), ("OpenMP", "libLLVM"), ("CUDA", "programs")] {
        assert_has(
            &shown,
            &format!("ok    toolchain     clang++-22, {language}: route split, lowers with its {method}"),
        );
    }
    let shown = stdout(&sandbox.run(&doctor(&sandbox, tool("rocm-19/bin/amdclang++"))));
    assert_has(&shown, "amdclang++, HIP: route split, lowers with its programs");
    assert_has(&shown, "TheRock");
    // The project's budgets are for its own kernels.
    sandbox.write("kiln.toml", "[[budget]]\nkernel = \"*\"\nmin_occupancy = 99\n");
    let shown = stdout(&sandbox.run(&doctor(&sandbox, "clang++-19").env("CUDA_PATH", cuda_path())));
    assert_eq!(shown.matches("route split").count(), 3, "{shown}");
    let shown = stdout(&sandbox.run(&doctor(&sandbox, tool("flang/bin/flang"))));
    assert_has(&shown, "OpenMP in Fortran: route split");

    let stats = stdout(&sandbox.run(&sandbox.kiln().args(["stats", "--json"])));
    assert_eq!(serde_json::from_str::<serde_json::Value>(&stats).unwrap()["links"], 0, "{stats}");
}

#[test]
fn a_language_that_would_go_whole_is_not_called_well() {
    let sandbox = sandbox!();
    let shown = stdout(&sandbox.run(&doctor(&sandbox, llvm_tool(18, "clang"))));
    let mark_of = |language| shown.lines().find(|line| line.contains(language)).unwrap().split(' ').next();
    assert_eq!([mark_of(", HIP: route split"), mark_of(", OpenMP: route whole")], [Some("ok"), Some("warn")]);
    assert_has(&shown, "use LLVM 19 or later");
}

#[test]
fn a_missing_program_is_named_with_its_package() {
    let sandbox = sandbox!();
    copy_of_rocm(&sandbox, 19);
    fs::remove_file(sandbox.path("rocm/llvm/bin/opt")).unwrap();
    let parts = ["FAIL  toolchain", "route whole: the toolchain has no opt", "install the package rocm-llvm"];
    assert_fails(&sandbox, &doctor(&sandbox, "rocm/bin/amdclang++"), &parts);

    // Unnamed, it is found in ROCm's folder.
    fs::create_dir(sandbox.path("bin")).unwrap();
    std::os::unix::fs::symlink("/usr/bin/ld", sandbox.path("bin/ld")).unwrap();
    let unnamed =
        sandbox.kiln().arg("doctor").env("PATH", sandbox.path("bin")).env("ROCM_PATH", sandbox.path("rocm"));
    assert_fails(&sandbox, &unnamed, &["has no opt", "no compiler that was found has its links split"]);
}

#[test]
fn other_faults_say_how_to_mend() {
    let sandbox = sandbox!();
    let closed_port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    assert_fails(&sandbox, &doctor(&sandbox, "no-such-clang"), &["FAIL  toolchain"]);
    assert_fails(&sandbox, &doctor(&sandbox, "gcc"), &["FAIL  toolchain", "can't build a small program"]);
    assert_fails(&sandbox, &doctor(&sandbox, "clang-19").env("KILN_JOBS", "0"), &["FAIL  settings"]);
    let without_server = doctor(&sandbox, "clang-19").env("KILN_SERVER", format!("http://{closed_port}"));
    assert_fails(&sandbox, &without_server, &["FAIL  server"]);
}
