//! Compiles behind ccache, hipcc, CMake, make and `kiln wrap`.

use std::fs::File;
use std::io::Write;

use kiln_harness::{Line, device_libraries, llvm_tool, program, stderr, stdout};

use crate::fixture::*;

const WITH_HEADERS: &str = "#define thread_id __builtin_amdgcn_workitem_id_x\n#include <hip/hip_runtime.h>\n";

#[test]
fn ccache_gives_kiln_its_misses() {
    let mut sandbox = cutting();
    sandbox.set_env("CCACHE_DIR", sandbox.path("ccache"));
    let cached =
        hip(19).compile_flags(&["-x", "hip"]).compile("a.cpp", "a.o").after(Line::new(program("ccache")));
    let ways = [cached.clone().env("CCACHE_PREFIX", &sandbox.kiln().words[0]), cached.after(sandbox.kiln())];
    for (hits, (line, factor)) in ways.iter().zip(["7 *", "8 *"]).enumerate() {
        sandbox.write("a.cpp", KERNELS.replace("7 *", factor));
        let report = sandbox.reported(line);
        report.assert_route("split").assert_lowered(if hits == 0 { report.units } else { 1 });
        sandbox.run(line);
        let counters = stdout(&sandbox.run(&Line::new(program("ccache")).arg("--print-stats")));
        let count = |name: &str| {
            counters.lines().find_map(|line| line.strip_prefix(name)?.trim().parse::<usize>().ok())
        };
        assert_eq!(count("direct_cache_hit").unwrap() + count("preprocessed_cache_hit").unwrap(), hits + 1);
    }
    assert_has(&kiln(&sandbox, "stats"), "Compiles    2 (2 split");
}

#[test]
fn hipcc_is_seen_through() {
    let sandbox = cutting();
    sandbox.write("a.cpp", [WITH_HEADERS, KERNELS].concat());
    let line = Line::new(program("hipcc")).args(["--offload-arch=gfx90a", "-c", "a.cpp"]);
    assert_like_stock(&sandbox, &line.env("ROCM_PATH", "/usr").env("HIP_PLATFORM", "amd"), "a.o")
        .assert_route("split");
}

#[test]
fn cmake_takes_kiln_as_its_launcher_beside_another() {
    let mut sandbox = cutting();
    sandbox.set_env("CCACHE_DIR", sandbox.path("ccache"));
    let project =
        "cmake_minimum_required(VERSION 3.21)\nproject(app CXX HIP)\nadd_executable(app a.hip host.cpp)";
    sandbox.write("CMakeLists.txt", project);
    sandbox.write("a.hip", [WITH_HEADERS, KERNELS].concat());
    sandbox.write("host.cpp", "int host;");
    sandbox.run(
        &Line::new(kiln_harness::tool("cmake-4/bin/cmake")).args(["-B", "build", "-G", "Ninja"]).args([
            "-DCMAKE_HIP_ARCHITECTURES=gfx90a".into(),
            "-DCMAKE_BUILD_TYPE=Release".into(),
            "-DCMAKE_CXX_COMPILER_LAUNCHER=ccache".into(),
            format!("-DCMAKE_HIP_COMPILER={}", llvm_tool(19, "clang++").display()),
            format!("-DCMAKE_HIP_COMPILER_LAUNCHER={}", sandbox.kiln().words[0].display()),
            format!(
                "-DCMAKE_HIP_FLAGS=--rocm-path=/usr --rocm-device-lib-path={}",
                device_libraries().display()
            ),
        ]),
    );
    let build = Line::new(program("ninja")).args(["-C", "build"]);
    sandbox.reported(&build).assert_route("split");
    sandbox.write("a.hip", [WITH_HEADERS, &KERNELS.replace("7 *", "8 *")].concat());
    sandbox.reported(&build).assert_route("split").assert_lowered(1);
    assert_has(&stdout(&sandbox.run(&build)), "no work to do");
}

#[test]
fn a_wrapped_build_has_its_compiles_cut() {
    let sandbox = cutting();
    let words =
        hip(22).compile("$<", "$@").words.iter().map(|word| word.display().to_string()).collect::<Vec<_>>();
    sandbox.write("Makefile", format!("all: a.o b.o c.o\n%.o: %.hip\n\t+{}\n", words.join(" ")));
    for name in ["a.hip", "b.hip", "c.hip"] {
        sandbox.write(name, KERNELS);
    }
    // make complains of tokens that it does not get back.
    let said = stderr(&sandbox.run(&sandbox.kiln().args(["wrap", "make", "-s", "-j3"])));
    assert!(
        said.starts_with("kiln: 3 compiles (3 split), 4 of 12 units lowered") && said.lines().count() == 1,
        "{said}"
    );
}

/// Each front end includes a pipe, and so runs until the test has opened that for it.
#[test]
fn steps_run_side_by_side_within_the_tokens() {
    for tokens in [0, 1] {
        let sandbox = cutting();
        sandbox.run(&Line::new("mkfifo").args(["tokens", "device.h", "host.h"]));
        let gates = "#ifdef __AMDGCN__\n#include \"device.h\"\n#else\n#include \"host.h\"\n#endif\n";
        sandbox.write("a.hip", [gates, KERNELS].concat());
        let mut jobserver = File::options().read(true).write(true).open(sandbox.path("tokens")).unwrap();
        jobserver.write_all(&b"+"[..tokens]).unwrap();
        let flags = format!("-j2 --jobserver-auth=fifo:{}", sandbox.path("tokens").display());
        let line = hip(22)
            .compile("a.hip", "a.o")
            .after(sandbox.kiln())
            .env("MAKEFLAGS", flags)
            .env("KILN_JOBS", "4");
        let mut compile = sandbox.command(&line).spawn().unwrap();

        let open = |gate| File::options().write(true).open(sandbox.path(gate)).unwrap();
        let device = open("device.h");
        if tokens == 0 {
            let children =
                std::fs::read_to_string(format!("/proc/{0}/task/{0}/children", compile.id())).unwrap();
            let is_compiler = |id: &&str| {
                std::fs::read(format!("/proc/{id}/comm")).is_ok_and(|name| name.starts_with(b"clang"))
            };
            assert_eq!(children.split_whitespace().filter(is_compiler).count(), 1);
            drop(device);
            open("host.h");
        } else {
            open("host.h");
            drop(device);
        }
        assert!(compile.wait().unwrap().success());
        assert_eq!(rustix::io::ioctl_fionread(&jobserver), Ok(tokens as u64));
    }
}
