//! A result is stored only under the true identity of what made it, and a crash is never stored.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;

use kiln_harness::{Line, Report, Sandbox, llvm_tool, program, sandbox};

use crate::hook::{Hooked, LIBLLVM, system_library};
use crate::rig::{Program, command_for, llvm, source};

const KERNELS: u32 = 3;
const UNITS: u32 = KERNELS + 1;
const OTHER_LIBLLVM: &str = "libLLVM.so.22.1";
const ALL_TOOLS: [&str; 4] = ["ld.lld", "llvm-as", "llvm-dis", "opt"];

fn kernels(sandbox: &Sandbox, bin: &Path, seed: u32) -> Program {
    Program::new(sandbox, bin, &source(seed, KERNELS, 0))
}

/// What a machine with an empty cache and the installed toolchain makes of it.
fn fresh_link(seed: u32) -> Vec<u8> {
    let fresh = sandbox!();
    fresh.reported(&command_for(&fresh, &kernels(&fresh, &llvm(), seed), "out")).assert_route("split");
    fresh.read("out")
}

#[track_caller]
fn assert_detour(report: &Report, route: &str, reason: &str) {
    assert!(report.assert_route(route).reason.contains(reason), "{}", report.reason);
}

#[track_caller]
fn assert_lowers_all_as_planned(report: &Report) {
    assert_eq!(report.assert_route("split").assert_lowered(UNITS).reason, "");
}

#[test]
fn a_wrapper_gives_no_stale_result_when_what_it_starts_changes() {
    let sandbox = sandbox!();
    let small = Program::small(&sandbox, &llvm(), 0);
    let started = sandbox.path("current/ld.lld");
    fs::create_dir(sandbox.path("current")).unwrap();

    let script = sandbox.write("script/ld.lld", format!("#!/bin/sh\nexec {started:?} \"$@\"\n"));
    fs::set_permissions(&script, PermissionsExt::from_mode(0o755)).unwrap();
    let shim = sandbox.path("shim/ld.lld");
    let main = format!("#include <unistd.h>\nint main(int n, char **words) {{ execv({started:?}, words); }}");
    sandbox
        .run(&Line::new(llvm_tool(19, "clang")).arg(sandbox.write("shim/main.c", main)).arg("-o").arg(&shim));

    for wrapper in [script, shim] {
        let outputs = [19, 22].map(|version| {
            symlink(llvm_tool(version, "ld.lld"), &started).unwrap();
            let report = sandbox.link(&small.line(&wrapper, "out"));
            assert_detour(report.assert_lowered(1), "whole", "is a script or starts another program");
            sandbox.run(&small.line(&started, "stock"));
            assert!(sandbox.read("out") == sandbox.read("stock"), "{wrapper:?}, LLVM {version}");
            fs::remove_file(&started).unwrap();
            sandbox.read("out")
        });
        assert!(outputs[0] != outputs[1]);
    }
}

#[test]
fn a_path_that_means_another_llvm_to_the_daemon_spoils_no_later_link() {
    let mut sandbox = sandbox!();
    sandbox.set_env("KILN_JOBS", "1");
    for (folder, library) in [("inside", LIBLLVM), ("lib", OTHER_LIBLLVM)] {
        fs::create_dir(sandbox.path(folder)).unwrap();
        symlink(system_library(library), sandbox.path(folder).join(LIBLLVM)).unwrap();
    }
    let container = Line::new(program("bwrap")).args(["--dev-bind", "/", "/", "--bind", "inside"]);
    let container = container
        .arg(sandbox.path("lib"))
        .arg("env")
        .arg(format!("LD_LIBRARY_PATH={}", sandbox.path("lib").display()));
    let link = |seed| command_for(&sandbox, &kernels(&sandbox, &llvm(), seed), "out");
    // It starts the daemon, whose working folder is another.
    sandbox.run(&sandbox.kiln().arg("stats"));

    let report = sandbox.reported(&link(0).env("LD_LIBRARY_PATH", "/proc/self/cwd/inside"));
    assert_detour(&report, "whole", "mean other files to the daemon");
    assert!(sandbox.read("out") == kernels(&sandbox, &llvm(), 0).stock(&sandbox));

    assert_lowers_all_as_planned(&sandbox.reported(&link(1)));
    assert!(sandbox.read("out") == fresh_link(1));

    // A container has a daemon of its own, to which its paths mean the same.
    sandbox.reported(&link(0).after(container)).assert_route("split").assert_lowered(KERNELS);
    assert!(sandbox.read("out") == fresh_link(0));
}

#[test]
fn a_resident_that_cannot_load_its_library_or_holds_another_llvm_is_passed_over_once() {
    type Trouble = fn(&Hooked);
    let troubles: [(Trouble, &str); 3] = [
        (|hooked| hooked.order("fail-kiln-worker"), "the compiler crashed"),
        (|hooked| hooked.order("crash-kiln-worker"), "the compiler crashed"),
        (|hooked| hooked.order_loading("kiln-worker", &system_library(OTHER_LIBLLVM)), "loaded another LLVM"),
    ];
    let expected = fresh_link(0);
    for (trouble, reason) in troubles {
        let sandbox = sandbox!();
        let hooked = Hooked::new(&sandbox, &ALL_TOOLS);
        let link = command_for(&sandbox, &kernels(&sandbox, &hooked.bin, 0), "out");
        trouble(&hooked);
        let report = sandbox.reported(&link);
        assert_detour(&report, "split", "libLLVM was given up");
        assert_detour(report.assert_lowered(UNITS), "split", reason);

        hooked.cancel_orders();
        assert_lowers_all_as_planned(&sandbox.reported(&link));
        assert!(sandbox.read("out") == expected);
    }
}

#[test]
fn the_whole_link_that_a_crash_forced_is_not_remembered() {
    for crashing in ["llvm-dis", "llvm-as"] {
        let sandbox = sandbox!();
        let hooked = Hooked::new(&sandbox, &ALL_TOOLS);
        let program = kernels(&sandbox, &hooked.bin, 0);
        let link = command_for(&sandbox, &program, "out").env("KILN_METHOD", "programs");
        hooked.order(&format!("crash-{crashing}"));
        assert_detour(&sandbox.reported(&link), "whole", "the compiler crashed");
        assert!(sandbox.read("out") == program.stock(&sandbox));

        hooked.cancel_orders();
        assert_lowers_all_as_planned(&sandbox.reported(&link));
    }
}

#[test]
fn installing_a_tool_keeps_the_results_of_jobs_that_do_not_use_it() {
    let sandbox = sandbox!();
    let hooked = Hooked::new(&sandbox, &["ld.lld"]);
    let before = kernels(&sandbox, &hooked.bin, 0);
    let split = command_for(&sandbox, &before, "out");
    let whole = split.clone().env("KILN_EXACT", "1");
    assert_lowers_all_as_planned(&sandbox.reported(&split));
    sandbox.reported(&whole).assert_route("whole").assert_lowered(1);

    hooked.install("llvm-as");
    assert_ne!(kernels(&sandbox, &hooked.bin, 0).toolchain.id(), before.toolchain.id());
    sandbox.reported(&split).assert_route("split").assert_lowered(0);
    sandbox.reported(&whole).assert_route("whole").assert_lowered(0);
}
