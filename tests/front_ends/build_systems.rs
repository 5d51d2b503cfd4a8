//! CMake, with kiln as the linker launcher and ccache as the compiler launcher.

use kiln_harness::{Compiler, Line, llvm_tool, sandbox, stdout};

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
