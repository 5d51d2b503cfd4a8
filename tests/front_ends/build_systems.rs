//! CMake: under `kiln wrap`, and with kiln as the linker launcher and ccache as the compiler launcher.

use std::path::Path;

use kiln_harness::{Compiler, Line, Sandbox, device_libraries, llvm_tool, sandbox, stderr, stdout, tool};

use crate::fixture::*;

/// `launcher` is the option that brings kiln in, with `KILN` for its path.
fn builds_with(generator: &str, launcher: &str) {
    let hip = Compiler::hip(19);
    let mut sandbox = sandbox!();
    sandbox.set_env("CCACHE_DIR", sandbox.path("ccache"));
    let options =
        |line: Line| line.words[1..].iter().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
    let project = format!(
        "cmake_minimum_required(VERSION 3.21)
         project(app CXX)
         add_compile_options(-xhip {})
         add_link_options({} --hip-link)
         add_library(physics STATIC physics.cpp)
         add_executable(app main.cpp)
         target_link_libraries(app physics amdhip64)",
        options(hip.source_driver()),
        options(hip.driver()),
    );
    sandbox.write("CMakeLists.txt", project);
    let kiln = sandbox.kiln().words[0].display().to_string();
    sandbox.write("kiln.cmake", format!("set_property(GLOBAL PROPERTY RULE_LAUNCH_LINK {kiln})"));
    sandbox.write("main.cpp", MAIN);
    sandbox.write("physics.cpp", PHYSICS);
    sandbox.run(&line("cmake -B build -DCMAKE_CXX_COMPILER_LAUNCHER=ccache -G").arg(generator).args([
        format!("-DCMAKE_CXX_COMPILER={}", llvm_tool(19, "clang++").display()),
        launcher.replace("KILN", &kiln),
    ]));

    let cold = sandbox.reported(&line("cmake --build build -j2"));
    cold.assert_route("split").assert_lowered(cold.units);
    assert_runs(&sandbox, "build/app");
    sandbox.reported(&line("cmake --build build --clean-first")).assert_route("split").assert_lowered(0);
    assert!(stdout(&sandbox.run(&line("ccache --print-stats"))).contains("direct_cache_hit\t2"));

    sandbox.write("physics.cpp", PHYSICS.replace("3 * x", "5 * x"));
    sandbox.reported(&line("cmake --build build")).assert_route("split").assert_lowered(1);
}

#[test]
fn cmake_with_ninja() {
    builds_with("Ninja", "-DCMAKE_CXX_LINKER_LAUNCHER=KILN");
}

#[test]
fn cmake_with_make() {
    builds_with("Unix Makefiles", "-DCMAKE_CXX_LINKER_LAUNCHER=KILN");
}

#[test]
fn cmake_with_a_launcher_for_every_language() {
    builds_with("Ninja", "-DCMAKE_PROJECT_INCLUDE=kiln.cmake");
}

/// A project in CMake's HIP language, with one program that has no kernel. Returns the command that configures it.
fn hip_project(sandbox: &Sandbox, cmake: &Path) -> Line {
    sandbox.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)
         project(app CXX HIP)
         add_library(physics STATIC physics.hip)
         add_executable(app main.hip)
         target_link_libraries(app physics)
         add_executable(tool tool.hip)",
    );
    let header = "#define thread_id __builtin_amdgcn_workitem_id_x
        #include <hip/hip_runtime.h>\n";
    sandbox.write("main.hip", [header, MAIN].concat());
    sandbox.write("physics.hip", [header, PHYSICS].concat());
    sandbox.write("tool.hip", [header, "__device__ int unused() { return 1; } int main() {}"].concat());
    let flags =
        format!("-O2 -fgpu-rdc --rocm-path=/usr --rocm-device-lib-path={}", device_libraries().display());
    Line::new(cmake).args(["-B", "build", "-G", "Ninja", "-DCMAKE_HIP_ARCHITECTURES=gfx90a"]).args([
        format!("-DCMAKE_HIP_COMPILER={}", llvm_tool(19, "clang++").display()),
        format!("-DCMAKE_HIP_FLAGS={flags}"),
        "-DCMAKE_HIP_COMPILER_ROCM_ROOT=/usr".into(),
    ])
}

#[test]
fn the_hip_language_is_split_under_wrap_and_nothing_of_kiln_is_recorded() {
    let (sandbox, cmake) = (sandbox!(), tool("cmake-4/bin/cmake"));
    let wrapped = |line: Line| stderr(&sandbox.run(&line.after(sandbox.kiln().arg("wrap"))));
    wrapped(hip_project(&sandbox, &cmake));
    let build = || Line::new(&cmake).args(["--build", "build"]);
    assert_has(&wrapped(build()), "2 device links (2 split)");
    assert_runs(&sandbox, "build/app");
    sandbox.run(&line("rm build/app build/tool"));
    assert_has(&wrapped(line("ninja -C build")), "2 device links (2 split), 0 of");

    // CMake's log quotes whole commands, and nothing reads it.
    let mut search = line("grep -rlF --exclude=CMakeConfigureLog.yaml build");
    for place in
        [sandbox.kiln().words[0].clone().into(), sandbox.kiln_dir(), sandbox.kiln_dir().with_file_name("tmp")]
    {
        search = search.arg("-e").arg(place);
    }
    let found = sandbox.try_run(&search);
    assert_eq!((found.status.code(), &*stdout(&found)), (Some(1), ""));
}

#[test]
fn the_hip_language_takes_a_launcher_for_every_language_on_cmake_4() {
    let (sandbox, cmake) = (sandbox!(), tool("cmake-4/bin/cmake"));
    let kiln = sandbox.kiln().words[0].display().to_string();
    let include =
        sandbox.write("kiln.cmake", format!("set_property(GLOBAL PROPERTY RULE_LAUNCH_LINK {kiln})"));
    sandbox.run(&hip_project(&sandbox, &cmake).arg(format!("-DCMAKE_PROJECT_INCLUDE={}", include.display())));
    for target in ["app", "tool"] {
        sandbox
            .reported(&Line::new(&cmake).args(["--build", "build", "--target", target]))
            .assert_route("split");
    }
}
