//! The layout of AMD's package, which has only `lld` and `opt` to read, write and lower with.

use std::os::unix::fs::symlink;

use kiln_harness::{Compiler, Report, code_objects, stdout, tool};

use crate::fixture::*;

#[track_caller]
fn assert_split_by_programs(report: &Report) {
    report.assert_route("split");
    assert_eq!((&*report.reason, report.rest["targets"][0]["method"].as_str()), ("", Some("programs")));
}

#[test]
fn amdclang_is_followed_through_amdllvm() {
    let hip = Compiler::hip(19).as_rocm();
    let sandbox = compiled(&hip);
    assert_split_by_programs(&link_both(&sandbox, &hip, &OBJECTS));
    assert_runs(&sandbox, "app");
    sandbox.link(&hip.link(&OBJECTS, "app")).assert_lowered(0);
    assert_eq!(programs_started(&sandbox, &hip.link(&OBJECTS, "app")).0, ["ld"]);

    sandbox.write("physics.hip", PHYSICS.replace("= 7", "= 8"));
    sandbox.compile(&hip, &["physics.hip"]);
    link_both(&sandbox, &hip, &OBJECTS).assert_route("split").assert_lowered(1);
}

#[test]
fn opt_gives_the_bytes_that_llvm_as_and_llvm_dis_do() {
    let debian = Compiler::hip(22).flags(&["-g"]);
    let sandbox = compiled(&debian);
    assert_split_by_programs(&sandbox.link(&debian.link(&OBJECTS, "one").env("KILN_METHOD", "programs")));
    let report = sandbox.link(&debian.as_rocm().link(&OBJECTS, "other"));
    assert_split_by_programs(report.assert_lowered(report.units));
    assert!(code_objects(&sandbox.path("one")) == code_objects(&sandbox.path("other")));
}

#[test]
fn hipcc_is_followed_with_a_prefix_and_under_wrap() {
    let sandbox = compiled(&Compiler::hip(19));
    let hipcc = line("hipcc -fgpu-rdc --offload-arch=gfx90a -nogpulib main.o physics.o -o app")
        .arg("-L/usr/lib/llvm-19/lib/clang/19/lib/linux");
    // Debian's asks for its clang by number.
    copy_of_rocm(&sandbox, 19);
    for name in ["clang-15", "clang++-15"] {
        symlink("clang", sandbox.path("rocm/llvm/bin").join(name)).unwrap();
    }
    let hipcc = hipcc.env("HIP_CLANG_PATH", sandbox.path("rocm/llvm/bin"));
    assert_split_by_programs(&sandbox.link(&hipcc));
    let wrapped = sandbox.reported(&hipcc.after(sandbox.kiln().arg("wrap")));
    assert_split_by_programs(wrapped.assert_lowered(0));
    assert_runs(&sandbox, "app");
}

#[test]
fn bitcode_from_any_compiler_is_linked_too() {
    let sandbox = sources();
    sandbox.write(
        "a.ll",
        "target triple = \"amdgcn-amd-amdhsa\"\ndefine amdgpu_kernel void @k() {\n ret void\n}\n",
    );
    let link = sandbox.kiln().args(["device-link", "a.ll", "--arch", "gfx90a", "-o", "out"]);
    assert_split_by_programs(&sandbox.reported(&link.env("KILN_LLVM", tool("rocm-19/llvm/bin"))));
    assert_has(&stdout(&sandbox.run(&sandbox.kiln().args(["inspect", "out"]))), "gfx90a");
}
