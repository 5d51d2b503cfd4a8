//! Links that fail, kiln failing, and the user giving up.

use std::fs;
use std::os::unix::process::{CommandExt, ExitStatusExt};

use kiln_harness::{Compiler, Line, Report, Sandbox, stderr, wait_until};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::fixture::*;

/// Fails the link both ways, and compares all but the lines that name temporary files.
#[track_caller]
pub fn assert_fails_like_stock(sandbox: &Sandbox, link: &Line, message: &str) -> Report {
    let outcome = |line: &Line| {
        let output = sandbox.try_run(line);
        let text = stderr(&output);
        assert_eq!(text.matches(message).count(), 1, "{text}");
        let names_a_file = |line: &&str| line.starts_with(">>>") || line.contains("in function");
        (output.status.code(), text.lines().filter(|line| !names_a_file(line)).collect::<Vec<_>>().join("\n"))
    };
    let stock = outcome(link);
    assert_ne!(stock.0, Some(0));
    assert_eq!(outcome(&link.after(sandbox.kiln()).env("KILN_REPORT", "report.json")), stock);
    assert!(!sandbox.path("app").exists());
    let report = Report::read(&sandbox.path("report.json"));
    assert_eq!(report.rest["failed"], true);
    report
}

#[test]
fn a_device_link_error_is_the_toolchains() {
    for hip in [Compiler::hip(15), Compiler::hip(19), Compiler::hip(22)] {
        let hip = hip.targets(&["gfx90a", "gfx906"]);
        let sandbox = compiled(&hip);
        assert_fails_like_stock(&sandbox, &hip.link(&["main.o"], "app"), "undefined hidden symbol: law")
            .assert_route("whole");
    }
}

#[test]
fn a_host_link_error_is_the_toolchains_and_keeps_the_device_work() {
    let hip = Compiler::hip(19);
    let sandbox = sources();
    sandbox.write("physics.hip", PHYSICS.replace("answer", "question"));
    sandbox.compile(&hip, &["main.hip", "physics.hip"]);
    let link = hip.link(&OBJECTS, "app");
    assert_fails_like_stock(&sandbox, &link, "undefined reference to `answer()'").assert_route("split");
    assert_fails_like_stock(&sandbox, &link, "answer()").assert_lowered(0);
}

#[test]
fn a_compiler_crash_names_its_kernel_and_can_be_packed() {
    let (hip, sandbox) = (Compiler::hip(19), sources());
    // gfx90a has no instruction for this intrinsic.
    let crashing = r#"extern "C" __device__ int wave() __asm("llvm.amdgcn.s.get.waveid.in.workgroup");
        __global__ void crashes(int* p) { *p = wave(); }"#;
    sandbox.write("physics.hip", [PHYSICS, crashing].concat());
    sandbox.compile(&hip, &["main.hip", "physics.hip"]);
    let output =
        sandbox.try_run(&hip.link(&OBJECTS, "app").after(sandbox.kiln()).env("KILN_REPRO", "bug.tar"));
    let shown = stderr(&output);
    assert!(
        shown.contains("`crashes(int*)`") && shown.contains("amdgcn-link command failed due to signal"),
        "{shown}"
    );
    assert_eq!(output.status.code(), Some(1));

    sandbox.run(&line("tar xf bug.tar"));
    assert!(text(&sandbox, "kiln-repro/unit.ll").contains("waveid"));
}

#[test]
fn a_crash_under_the_daemon_alone_breaks_no_build() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    // A job has none of the build's variables.
    quirky_lld(&sandbox, r#"if (!getenv("ROOM")) abort()"#);
    let link = hip.link(&OBJECTS, "app").arg("-Bbin").env("ROOM", "1").env("KILN_STRICT", "0");
    assert_has(&sandbox.link(&link).assert_route("fallback").reason, "the linker failed under the daemon");
    assert_runs(&sandbox, "app");
}

#[test]
fn the_drivers_own_errors_are_its_own() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    assert_fails_like_stock(&sandbox, &hip.link(&["main.o", "missing.o"], "app"), "no such file");
    assert_fails_like_stock(&sandbox, &hip.link(&["main.o", "--no-such-flag"], "app"), "--no-such-flag");
}

#[test]
fn kilns_own_failure_is_one_line_and_a_stock_link() {
    for hip in [Compiler::hip(19).link_flags(&["-nogpulib"]), Compiler::hip_new_driver()] {
        let hip = hip.targets(&["gfx90a", "gfx906"]);
        let sandbox = compiled(&hip);
        let stock = stderr(&sandbox.run(&hip.link(&OBJECTS, "stock")));
        let link = hip.link(&OBJECTS, "app").env("KILN_DIR", sandbox.path("main.o/not a folder"));

        let strict = sandbox.try_run(&link.after(sandbox.kiln()));
        assert!(
            !strict.status.success()
                && stderr(&strict).contains("KILN_STRICT")
                && !sandbox.path("app").exists()
        );
        let report = sandbox.link(&link.env("KILN_STRICT", "0"));
        let line =
            format!("kiln: falling back to the stock link: {}\n", report.assert_route("fallback").reason);
        assert_eq!(report.stderr, line + &stock);
        assert_same_code_objects(&sandbox);
    }
}

#[test]
fn a_broken_setting_is_named_and_breaks_no_build() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    let report = sandbox.link(&hip.link(&OBJECTS, "app").env("KILN_STRICT", "0").env("KILN_JOBS", "many"));
    assert!(report.assert_route("fallback").stderr.contains("KILN_JOBS"));
    assert_runs(&sandbox, "app");
}

#[test]
fn a_damaged_input_is_named() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    sandbox.run(&line("ar rc libcut.a physics.o"));
    sandbox.write("cut.o", &sandbox.read("physics.o")[..2000]);
    sandbox.write("libcut.a", &sandbox.read("libcut.a")[..2000]);
    sandbox.write("bomb.o", [&b"CCOB\x03\0\x01\0\x20\0\0\0\0\0\0\0"[..], &[0x7f; 16]].concat());
    sandbox.write("loop", "@loop");
    for (input, message) in [
        ("cut.o", "cut.o: truncated or corrupt ELF object"),
        ("libcut.a", "libcut.a: truncated or corrupt archive"),
        ("bomb.o", "bomb.o: the size of a decompressed offload bundle is over the limit"),
        ("@loop", "loop: the nesting of response files is over the limit"),
    ] {
        let output = sandbox.try_run(&hip.link(&["main.o", input], "app").after(sandbox.kiln()));
        assert!(output.status.code() == Some(1) && stderr(&output).contains(message), "{}", stderr(&output));
    }
}

#[test]
fn an_interrupt_leaves_no_partial_output_and_no_temporary_files() {
    let hip = Compiler::hip(19);
    let mut sandbox = compiled(&hip);
    fs::create_dir(sandbox.path("tmp")).unwrap();
    let linker = script(&sandbox, "slow-ld", "echo half > app; exec sleep 600");
    // The daemon starts first, so that its own files are elsewhere.
    sandbox.link(&hip.link(&OBJECTS, "warm"));
    sandbox.set_env("TMPDIR", sandbox.path("tmp"));
    let link = hip.link(&OBJECTS, "app").arg(format!("--ld-path={}", linker.display())).after(sandbox.kiln());

    for signal in [Signal::INT, Signal::TERM] {
        // A test runner that was started in the background ignores SIGINT, and so would kiln.
        let mut kiln =
            sandbox.command(&link.after(line("env --default-signal"))).process_group(0).spawn().unwrap();
        wait_until("the host link", || sandbox.path("app").exists());
        let send = if signal == Signal::INT { kill_process_group } else { kill_process };
        send(Pid::from_child(&kiln), signal).unwrap();
        assert_eq!(kiln.wait().unwrap().signal(), Some(signal.as_raw()));
        assert!(!sandbox.path("app").exists());
        assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
    }
}
