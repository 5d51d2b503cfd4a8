//! Which commands are cut, and that each leaves what the stock command does.

use kiln_harness::{Compiler, Line, Toolchain, llvm_tool, sandbox, stdout};

use crate::fixture::*;

#[test]
fn a_compile_passes_through_unless_it_is_asked_for() {
    let sandbox = sandbox!();
    sandbox.write("a.hip", KERNELS);
    let compile = hip(22).compile("a.hip", "a.o");
    sandbox.link(&compile).assert_route("passthrough");
    sandbox.write("kiln.toml", "compiles = true");
    sandbox.link(&compile).assert_route("split");
    sandbox.write("host.cpp", "int main() {}");
    sandbox.link(&Line::new(llvm_tool(22, "clang++")).args(["-c", "host.cpp"])).assert_route("passthrough");
    sandbox.link(&compile.clone().arg("-E")).assert_route("passthrough");
}

#[test]
fn every_tested_release_gives_the_stock_kernels_and_symbols() {
    let sandbox = cutting();
    sandbox.write("a.hip", KERNELS);
    let symbols = |file| stdout(&sandbox.run(&Line::new(llvm_tool(22, "llvm-nm")).args(["-j", file])));
    for name in
        ["hip15", "hip17", "hip18", "hip19", "hip20", "hip21", "hip22", "new22", "rocm-hip19", "cuda20"]
    {
        let compiler = Toolchain::named(name).compiler().without_rdc().compile_flags(&["-w", "-DA=1", "-I."]);
        assert_like_stock(&sandbox, &compiler.compile("a.hip", "a.o"), "a.o").assert_route("split");
        assert_eq!(symbols("a.o"), symbols("stock"), "{name}");
    }
    let newer = Toolchain::named("hip23").compiler().without_rdc().compile("a.hip", "a.o");
    assert_eq!(
        assert_like_stock(&sandbox, &newer, "a.o").assert_route("whole").reason_kind(),
        "ReleaseNotCut"
    );
}

#[test]
fn common_options_are_cut() {
    let sandbox = cutting();
    sandbox.write("a.hip", KERNELS);
    let amd = [
        "--offload-arch=gfx1030 --offload-arch=gfx908:xnack-",
        "-O2 -g -fPIC -std=gnu++17 -Wall -Wextra -pthread -fvisibility=hidden",
        "-ffast-math -munsafe-fp-atomics -fgpu-flush-denormals-to-zero -fno-strict-aliasing -fno-exceptions",
        "-mllvm -amdgpu-early-inline-all=true -mllvm -amdgpu-function-calls=false -ffunction-sections",
        "--offload-compress -gline-tables-only -fno-omit-frame-pointer -fstack-protector-strong -march=x86-64",
    ];
    let nvidia =
        ["--offload-arch=sm_80 --cuda-include-ptx=all", "-ffast-math -g -Xcuda-ptxas -maxrregcount=40"];
    for release in [19, 22] {
        for (compiler, options) in
            amd.map(|line| (hip(release), line)).into_iter().chain(nvidia.map(|line| (cuda(release), line)))
        {
            let line = compiler.compile("a.hip", "a.o").args(options.split(' '));
            assert_like_stock(&sandbox, &line, "a.o").assert_route("split");
        }
    }
}

#[test]
fn what_is_not_known_to_be_safe_is_left_to_the_compiler() {
    let sandbox = cutting();
    sandbox.write("a.hip", KERNELS);
    for (option, kind) in [
        ("-O0", "LevelNotCut"),
        ("-Os", "LevelNotCut"),
        ("-fno-unroll-loops", "UnknownOption"),
        ("-mllvm=-enable-newgvn", "UnknownOption"),
        ("-Rpass=inline", "UnknownOption"),
        ("-MJa.json", "UnknownOption"),
        ("-save-temps", "UnknownOption"),
    ] {
        let report = assert_like_stock(&sandbox, &hip(22).compile("a.hip", "a.o").arg(option), "a.o");
        assert_eq!(report.assert_route("whole").reason_kind(), kind, "{option}");
        assert!(sandbox.read("a.o") == sandbox.read("stock"), "{option}");
    }
    for (name, value, kind) in
        [("KILN_EXACT", "1", "ExactBytes"), ("KILN_EXACT_KERNELS", "scale", "ExactKernel")]
    {
        let report = assert_like_stock(&sandbox, &hip(22).compile("a.hip", "a.o").env(name, value), "a.o");
        assert_eq!(report.assert_route("whole").reason_kind(), kind);
        assert!(sandbox.read("a.o") == sandbox.read("stock"), "{name}");
    }
}

#[test]
fn the_dependency_file_is_stocks() {
    let sandbox = cutting();
    let includes = "#if defined(__HIP_DEVICE_COMPILE__) || defined(_OPENMP) && defined(__AMDGCN__)\n#include \"device.h\"\n#else\n#include \"a host.h\"\n#endif\n";
    sandbox.write("device.h", "");
    sandbox.write("a host.h", "");
    sandbox.write("a,b.hip", [includes, KERNELS].concat());
    sandbox.write("a.cpp", [includes, REGIONS].concat());
    let sources = [
        (hip(19), "a,b.hip"),
        (hip(22), "a,b.hip"),
        (Compiler::hip(19), "a,b.hip"),
        (Compiler::openmp("gfx90a"), "a.cpp"),
    ];
    for (compiler, source) in sources {
        let line = compiler.compile(source, "a.o").args(["-MD", "-MP"]);
        sandbox.run(&line);
        let stock = sandbox.read("a.d");
        std::fs::remove_file(sandbox.path("a.d")).unwrap();
        sandbox.link(&line).assert_route("split");
        assert_eq!(String::from_utf8(sandbox.read("a.d")), String::from_utf8(stock));
    }
}

#[test]
fn a_command_may_compile_and_link() {
    let sandbox = cutting();
    let other = "__global__ void other(int* p) { *p = 5; }";
    for (name, text) in
        [("a.hip", KERNELS), ("b.hip", other), ("a.cu", KERNELS), ("b.cu", other), ("a.cpp", REGIONS)]
    {
        sandbox.write(name, text);
    }
    // Relocatable code has a device link beside each file's compile.
    for (compiler, sources, reports) in [
        (hip(19), &["a.hip", "b.hip"][..], 2),
        (Compiler::hip(19), &["a.hip", "b.hip"], 3),
        (Compiler::hip(22), &["a.hip", "b.hip"], 3),
        (Compiler::hip_new_driver(), &["a.hip", "b.hip"], 3),
        (cuda(22), &["a.cu", "b.cu"], 2),
        (Compiler::openmp("gfx90a"), &["a.cpp"], 2),
    ] {
        let line = compiler.source_driver().args(sources).args(&compiler.link_flags).args(["-o", "app"]);
        let report = assert_like_stock(&sandbox, &line, "app");
        assert_eq!(
            report.assert_route("split").rest["targets"].as_array().unwrap().len(),
            reports,
            "{line:?}"
        );
        sandbox.link(&line).assert_lowered(0);
    }
}

#[test]
fn several_sources_and_no_output_give_an_object_each() {
    let sandbox = cutting();
    sandbox.write("src/a.hip", KERNELS);
    sandbox.write("b.hip", "int no_kernel() { return 1; }");
    sandbox.write("words", "-c src/a.hip b.hip");
    assert_like_stock(&sandbox, &hip(22).source_driver().arg("@words"), "a.o").assert_route("split");
    let ours = sandbox.read("b.o");
    sandbox.run(&hip(22).source_driver().arg("@words"));
    assert!(ours == sandbox.read("b.o"));
}
