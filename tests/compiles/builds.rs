//! Compiles behind ccache, hipcc, CMake, make and `kiln wrap`.

use std::fs::{self, File};
use std::io::Write;
use std::thread;
use std::time::Duration;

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
        said.starts_with("kiln: 3 compiles (3 split), ")
            && said.contains("of 12 units lowered")
            && said.lines().count() == 1,
        "{said}"
    );
}

/// A host's compiler that starts early lives until the device code is done, so it can't be missed.
#[test]
fn steps_run_side_by_side_within_the_tokens() {
    for tokens in [0, 1] {
        let sandbox = cutting();
        sandbox.run(&Line::new("mkfifo").arg("tokens"));
        sandbox.write("a.hip", [WITH_HEADERS, KERNELS].concat());
        let mut jobserver = File::options().read(true).write(true).open(sandbox.path("tokens")).unwrap();
        jobserver.write_all(&b"+"[..tokens]).unwrap();
        let flags = format!("-j2 --jobserver-auth=fifo:{}", sandbox.path("tokens").display());
        let line = hip(19).with_headers().compile("a.hip", "a.o").after(sandbox.kiln());
        let mut compile =
            sandbox.command(&line.env("MAKEFLAGS", flags).env("KILN_JOBS", "4")).spawn().unwrap();

        let (children, mut most) = (format!("/proc/{0}/task/{0}/children", compile.id()), 0);
        let is_compiler = |id: &&str| {
            fs::read_to_string(format!("/proc/{id}/cmdline")).is_ok_and(|words| words.contains("-cc1"))
        };
        while compile.try_wait().unwrap().is_none() {
            most = most
                .max(fs::read_to_string(&children).unwrap().split_whitespace().filter(is_compiler).count());
            thread::sleep(Duration::from_millis(2));
        }
        assert!(compile.wait().unwrap().success());
        assert_eq!((most, rustix::io::ioctl_fionread(&jobserver)), (1 + tokens, Ok(tokens as u64)));
    }
}
