//! The ways in which a command names its inputs, and commands that have no device link.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;

use kiln_harness::{Compiler, Line, llvm_tool, sandbox, stderr, stdout};

use crate::fixture::*;

#[test]
fn other_commands_run_untouched() {
    let (hip, sandbox) = (Compiler::hip(19), sources());
    sandbox.write("host.cpp", "int main() {}");
    let clang = || Line::new(llvm_tool(19, "clang++"));
    for (command, program) in [
        (hip.compile("main.hip", "main.o"), "clang++"),
        (clang().args(["-c", "host.cpp"]), "clang++"),
        (clang().args(["host.o", "-o", "host"]), "clang++"),
        (hip.link(&["host.o"], "host"), "clang++"),
        (clang().args(["--target=amdgcn-amd-amdhsa", "-print-resource-dir"]), "clang++"),
        (line("ar rc main.a main.o"), "ar"),
    ] {
        let (programs, report) = programs_started(&sandbox, &command);
        assert_eq!((report.assert_route("passthrough").units, &*programs[0]), (0, program));
        assert!(!programs[1..].iter().any(|started| started == program), "{programs:?}");
    }
    let kept = std::fs::read_dir(sandbox.kiln_dir()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(kept.collect::<Vec<_>>(), ["passed"], "a passthrough touched the cache");

    let through_kiln = |script: &str| sandbox.try_run(&sandbox.kiln().args(["sh", "-c", script]));
    assert_eq!(through_kiln("exit 7").status.code(), Some(7));
    assert_eq!(through_kiln("kill -PIPE $$").status.signal(), Some(13));
    assert_eq!(stdout(&through_kiln("env")), stdout(&sandbox.run(&line("sh -c env"))));
    let missing = sandbox.try_run(&sandbox.kiln().arg("no-such-compiler"));
    assert!(missing.status.code() == Some(127) && stderr(&missing).contains("no-such-compiler"));
}

#[test]
fn nvcc_passes_through() {
    let sandbox = sandbox!();
    sandbox.write("a.cu", "__global__ void k() {}");
    let nvcc = Line::new(kiln_harness::cuda_path().join("bin/nvcc")).args([
        "--dryrun",
        "-rdc=true",
        "-dlink",
        "a.cu",
        "-o",
        "a.o",
    ]);
    assert!(sandbox.link(&nvcc).assert_route("passthrough").reason.contains("nvcc"));
}

#[test]
fn nested_and_quoted_response_files_and_strange_paths() {
    let hip = Compiler::hip(19);
    let mut sandbox = compiled(&hip);
    let strange = OsStr::from_bytes(b"a \xff$b/ph\"ys'ics.o");
    sandbox.write(strange, sandbox.read("physics.o"));
    sandbox.write("inner list", b"\"a \xff$b/ph\\\"ys'ics.o\"\r\n");
    sandbox.write("outer", "\u{feff}main.o '@inner list' -Xlinker -E");
    fs::create_dir(sandbox.path("t m\"p")).unwrap();
    sandbox.set_env("TMPDIR", sandbox.path("t m\"p"));
    link_both(&sandbox, &hip, &["@outer"]).assert_route("split");

    let output = OsStr::from_bytes(b"a \xff$b/app");
    sandbox.link(&hip.link(&["main.o".as_ref(), strange], output)).assert_route("split").assert_lowered(0);
    assert_runs(&sandbox, output);
    assert_eq!(fs::read_dir(sandbox.path("t m\"p")).unwrap().count(), 0, "temporary files were left");
}

#[test]
fn a_command_too_long_for_the_system() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    sandbox.write("long", format!("-Wl,--defsym={}=1 ", "x".repeat(200_000)) + &OBJECTS.join(" "));
    link_both(&sandbox, &hip, &["@long"]).assert_route("split");
}

#[test]
fn every_way_to_name_an_archive() {
    let hip = Compiler::hip(22);
    let sandbox = compiled(&hip);
    sandbox.write("other/physics.hip", "__global__ void third(int* p) { *p = 9; }");
    sandbox.write("host.cpp", "int unused() { return 1; }");
    sandbox.compile(&hip, &["other/physics.hip"]);
    sandbox.run(&line("g++ -c host.cpp"));
    sandbox.run(&line("ar qc libmixed.a physics.o host.o other/physics.o"));
    sandbox.run(&line("ar qcT other/libthin.a physics.o host.o other/physics.o"));

    let ways: [&[&str]; 5] = [
        &["libmixed.a"],
        &["-L.", "-lmixed"],
        &["-L", ".", "-l:libmixed.a"],
        &["-Lother", "-lthin"],
        &["-Wl,--whole-archive", "libmixed.a", "-Wl,--no-whole-archive"],
    ];
    for (index, way) in ways.into_iter().enumerate() {
        let report = link_both(&sandbox, &hip, &[&["main.o"], way].concat());
        report.assert_route("split").assert_lowered(if index == 0 { report.units } else { 0 });
        assert_runs(&sandbox, "app");
    }

    // The thin archive's own bytes stay as they are.
    sandbox.write("other/physics.hip", "__global__ void third(int* p) { *p = 8; }");
    sandbox.compile(&hip, &["other/physics.hip"]);
    link_both(&sandbox, &hip, &["main.o", "other/libthin.a"]).assert_route("split").assert_lowered(1);
}

#[test]
fn llvm_15_takes_only_the_members_that_it_needs() {
    let hip = Compiler::hip(15);
    let sandbox = compiled(&hip);
    sandbox.write("spare.hip", "__global__ void spare(int* p) { *p = 9; }");
    sandbox.compile(&hip, &["spare.hip"]);
    sandbox.run(&line("ar rc libphysics.a spare.o physics.o"));
    link_both(&sandbox, &hip, &["main.o", "-L.", "-lphysics"]).assert_route("split");
}

#[test]
fn an_empty_word_takes_the_place_of_no_other() {
    for hip in [Compiler::hip(19), Compiler::hip_new_driver()] {
        let sandbox = compiled(&hip);
        sandbox.write("spare.hip", "__global__ void spare(int* p) { *p = 9; }");
        sandbox.compile(&hip, &["spare.hip"]);
        for option in ["-I", "-isystem"] {
            link_both(&sandbox, &hip, &["main.o", option, "", "spare.o", "physics.o"]).assert_route("split");
        }
    }
}
