//! A program of two files, whose kernels call across them.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use kiln_harness::{
    Compiler, Line, Report, Sandbox, code_objects, compare, llvm_tool, sandbox, stdout, tool,
};

pub const MAIN: &str = r#"
    extern "C" int puts(const char*);
    int answer();
    __device__ int law(int);
    __global__ void first(int* p) { p[thread_id()] = law(*p); }
    int main() { puts(answer() == 42 ? "linked" : "wrong"); }
"#;
pub const PHYSICS: &str = "
    __device__ int law(int x) { return 3 * x; }
    __global__ void second(int* p) { p[thread_id()] = 7; }
    int answer() { return 42; }
";
pub const OBJECTS: [&str; 2] = ["main.o", "physics.o"];

pub fn sources() -> Sandbox {
    let sandbox = sandbox!();
    sandbox.write("main.hip", MAIN);
    sandbox.write("physics.hip", PHYSICS);
    sandbox
}

pub fn compiled(compiler: &Compiler) -> Sandbox {
    let sandbox = sources();
    sandbox.compile(compiler, &["main.hip", "physics.hip"]);
    sandbox
}

pub fn compiled_for_cuda(cuda: &Compiler) -> Sandbox {
    let sandbox = sandbox!();
    sandbox.write("main.cu", MAIN);
    sandbox.write("physics.cu", PHYSICS);
    sandbox.compile(cuda, &["main.cu", "physics.cu"]);
    sandbox
}

/// Links `stock` and `app` from the same inputs, and compares their device code.
#[track_caller]
pub fn link_both(sandbox: &Sandbox, compiler: &Compiler, inputs: &[impl AsRef<OsStr>]) -> Report {
    sandbox.run(&compiler.link(inputs, "stock"));
    let report = sandbox.link(&compiler.link(inputs, "app"));
    assert_same_kernels(sandbox);
    report
}

#[track_caller]
pub fn assert_same_kernels(sandbox: &Sandbox) {
    assert!(compare(&sandbox.path("stock"), &sandbox.path("app")).kernels().count() > 0);
}

#[track_caller]
pub fn assert_same_code_objects(sandbox: &Sandbox) {
    let [stock, ours] = ["stock", "app"].map(|name| code_objects(&sandbox.path(name)));
    assert!(!stock.is_empty() && stock == ours, "the code objects differ");
}

/// The program registers its kernels with the real runtime, which needs no GPU for that.
#[track_caller]
pub fn assert_runs(sandbox: &Sandbox, program: impl AsRef<Path>) {
    assert_eq!(stdout(&sandbox.run(&Line::new(sandbox.path(program)))), "linked\n");
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "no {part:?} in:\n{text}");
}

/// The route of a link that the user's own linker did, for a reason that has `why` in it.
#[track_caller]
pub fn assert_uncached(report: &Report, why: &str) {
    assert_has(&report.assert_route("whole").reason, why);
    assert_has(&report.reason, "uncached");
}

pub fn script(sandbox: &Sandbox, name: &str, body: &str) -> PathBuf {
    let path = sandbox.path(name);
    // A file that any thread of this process had open for writing may be busy when it is started.
    sandbox.write(format!("{name}.text"), format!("#!/bin/sh\n{body}\n"));
    sandbox.run(&Line::new("cp").arg(format!("{name}.text")).arg(name));
    fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
    path
}

/// Makes `bin/lld`, a mock that kiln takes for a build of lld, and so runs in jobs. It does the C
/// statement `quirk`, and then LLVM 19's link.
pub fn quirky_lld(sandbox: &Sandbox, quirk: &str) {
    let source = format!(
        r#"#include <stdlib.h>
        #include <unistd.h>
        const char message[] = "target emulation unknown: -m or at least one .o file required";
        int main(int count, char** words) {{ {quirk}; return execv("{}", words); }}"#,
        llvm_tool(19, "lld").display()
    );
    sandbox.write("bin/lld.c", source);
    sandbox.run(&line("gcc bin/lld.c -o bin/lld"));
}

/// Makes `rocm`, a layout whose programs a test may change. Its large library is shared.
pub fn copy_of_rocm(sandbox: &Sandbox, release: u32) {
    let model = tool(&format!("rocm-{release}/lib/llvm"));
    fs::create_dir_all(sandbox.path("rocm/llvm")).unwrap();
    fs::create_dir(sandbox.path("rocm/bin")).unwrap();
    sandbox.run(&line("cp -a").arg(model.join("bin")).arg("rocm/llvm"));
    symlink(model.join("lib"), sandbox.path("rocm/llvm/lib")).unwrap();
    symlink("../llvm/bin/amdclang++", sandbox.path("rocm/bin/amdclang++")).unwrap();
}

/// A line whose words hold no spaces.
pub fn line(text: &str) -> Line {
    let mut words = text.split(' ');
    Line::new(words.next().unwrap()).args(words)
}

pub fn text(sandbox: &Sandbox, name: &str) -> String {
    String::from_utf8_lossy(&sandbox.read(name)).into_owned()
}

/// The names of the programs that `kiln LINE` starts, and its report.
pub fn programs_started(sandbox: &Sandbox, link: &Line) -> (Vec<String>, Report) {
    let strace = line("strace -f -qq -z -e trace=execve -e signal=none -o execs");
    let report = sandbox.reported(&link.after(sandbox.kiln()).after(strace));
    let name = |call: &str| Some(call.split('"').nth(1)?.rsplit('/').next()?.to_owned());
    (text(sandbox, "execs").lines().skip(1).filter_map(name).collect(), report)
}
