//! Links in which the driver runs, and kiln takes the place of the device linker.

use std::os::unix::fs::symlink;

use kiln_harness::{Compiler, Line, Sandbox, llvm_tool, sandbox, stderr, stdout};

use crate::failures::assert_fails_like_stock;
use crate::fixture::*;

#[test]
fn compile_and_link_in_one_command() {
    // The IDs that clang gives to files depend on the whole command, unless they are given.
    for hip in [Compiler::hip(19), Compiler::hip_new_driver()] {
        let sandbox = compiled(&hip);
        let link = |output| {
            hip.source_driver().args([
                "main.hip",
                "physics.o",
                "-cuid=1",
                "--hip-link",
                "-lamdhip64",
                "-o",
                output,
            ])
        };
        sandbox.run(&link("stock"));
        sandbox.link(&link("app")).assert_route("split");
        assert_same_kernels(&sandbox);
        assert_runs(&sandbox, "app");
    }
}

#[test]
fn hipcc() {
    let sandbox = compiled(&Compiler::hip(15));
    sandbox.run(&line("ar rc libphysics.a physics.o"));
    let link = |output| line("hipcc -fgpu-rdc --offload-arch=gfx90a main.o libphysics.a -o").arg(output);
    sandbox.run(&link("stock"));
    sandbox.link(&link("app")).assert_route("split");
    assert_same_kernels(&sandbox);
    assert_runs(&sandbox, "app");
    sandbox.link(&link("app")).assert_route("split").assert_lowered(0);
}

#[test]
fn a_link_of_the_device_code_alone() {
    let hip = Compiler::hip(22);
    let sandbox = compiled(&hip);
    let link =
        |output| hip.driver().args(OBJECTS).args(["--hip-link", "--offload-device-only", "-o", output]);
    sandbox.run(&link("stock"));
    sandbox.link(&link("app")).assert_route("split");
    assert_same_kernels(&sandbox);
}

#[test]
fn a_response_file_that_is_a_pipe_is_read_every_time() {
    let hip = Compiler::hip(22);
    let sandbox = compiled(&hip);
    sandbox.write("other.hip", PHYSICS.replace("second", "third"));
    sandbox.compile(&hip, &["other.hip"]);
    for object in ["physics.o", "physics.o", "other.o"] {
        let feed = Line::new(script(&sandbox, "feed", &format!("echo {object} | \"$@\"")));
        let link = hip.link(&["main.o", "@/dev/stdin"], "app");
        sandbox.reported(&link.after(sandbox.kiln()).after(feed)).assert_route("split");
    }
    sandbox.run(&hip.link(&["main.o", "other.o"], "stock"));
    assert_same_kernels(&sandbox);
}

#[test]
fn a_bundler_step_that_cannot_write_leaves_the_object_whole() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    let object = sandbox.read("main.o");
    // A file may have 512 bytes, and past that a write fails.
    let cramped = Line::new(script(&sandbox, "cramped", "trap '' XFSZ; ulimit -f 1; exec \"$@\""));
    let output = sandbox.try_run(&hip.link(&OBJECTS, "app").after(cramped).after(sandbox.kiln()));
    assert!(!output.status.success() && sandbox.read("main.o") == object, "{}", stderr(&output));
}

#[test]
fn a_wrapper_script_runs_once_and_to_its_end() {
    let hip = Compiler::hip(22);
    let sandbox = compiled(&hip);
    let clang = llvm_tool(22, "clang++");
    let flags = "-O3 -fgpu-rdc --hip-link --rocm-path=/usr --offload-arch=gfx90a";
    let body =
        format!("echo before >> log; {} {flags} \"$@\" -lamdhip64 && echo after >> log", clang.display());
    let link = Line::new(script(&sandbox, "mpicxx", &body)).args(OBJECTS).args([
        "-Wl,--dependency-file=app.d",
        "-o",
        "app",
    ]);
    sandbox.run(&hip.link(&OBJECTS, "stock"));
    sandbox.link(&link).assert_route("split");
    assert_eq!(text(&sandbox, "log"), "before\nafter\n");
    assert_same_kernels(&sandbox);
    assert_runs(&sandbox, "app");
    sandbox.write("Makefile", "app:\n\tfalse\ninclude app.d\n");
    sandbox.run(&line("make -q app"));
    assert!(!sandbox.try_run(&line("make -q -W physics.o app")).status.success());

    // ROCm's amdclang++ is another name for its clang.
    symlink(&clang, sandbox.path("amdclang++")).unwrap();
    let mut link = hip.link(&OBJECTS, "app");
    link.words[0] = "./amdclang++".into();
    for launcher in [line("ccache"), line("env"), sandbox.kiln()] {
        sandbox.link(&link.after(launcher)).assert_route("split").assert_lowered(0);
    }
}

#[test]
fn a_stand_in_that_never_ran_shows_in_the_report() {
    let hip = Compiler::hip(19);
    let sandbox = compiled(&hip);
    let link = hip.link(&OBJECTS, "app").after(line("env -u COMPILER_PATH"));
    let strict = sandbox.try_run(&link.after(sandbox.kiln()));
    assert!(
        !strict.status.success() && stderr(&strict).contains("never ran") && !sandbox.path("app").exists()
    );

    let report = sandbox.link(&link.env("KILN_STRICT", "0"));
    assert!(
        report.assert_route("fallback").reason.contains("never ran") && report.stderr.lines().count() == 1
    );
    let stats = stdout(&sandbox.run(&sandbox.kiln().arg("stats")));
    assert!(stats.contains(&format!("Reasons for fallback:\n     2  {}\n", report.reason)), "{stats}");
    assert_runs(&sandbox, "app");
}

fn direct(version: u32) -> Line {
    Line::new(llvm_tool(version, "clang")).args([
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx90a",
        "-flto",
        "-O2",
        "-nogpulib",
    ])
}

/// A program as LLVM's GPU libc has them. Its archive has a member that must stay out.
fn freestanding(version: u32) -> Sandbox {
    let sandbox = sandbox!();
    let kernel = "__attribute__((amdgpu_kernel, visibility(\"protected\")))";
    sandbox.write("main.c", format!("int law(int); {kernel} void _start(int* p) {{ *p = law(*p); }} {kernel} void _end(int* p) {{ *p = 0; }}"));
    sandbox.write("law.c", "int law(int x) { return 3 * x; }");
    sandbox.write("spare.c", format!("void absent(void); {kernel} void spare(void) {{ absent(); }}"));
    sandbox.run(&direct(version).args(["-fvisibility=hidden", "-c", "main.c", "law.c", "spare.c"]));
    sandbox.run(&Line::new(llvm_tool(version, "llvm-ar")).args(["rc", "liblaw.a", "spare.o", "law.o"]));
    sandbox
}

#[test]
fn a_direct_link_for_the_gpu() {
    for version in [19, 22] {
        let sandbox = freestanding(version);
        let link = |output| direct(version).args(["main.o", "-L.", "-llaw", "-o", output]);
        assert_fails_like_stock(&sandbox, &direct(version).args(["main.o", "-o", "app"]), "symbol: law");
        sandbox.run(&link("stock").arg("-Wl,--dependency-file=stock.d"));
        sandbox.link(&link("app").arg("-Wl,--dependency-file=app.d")).assert_route("split");
        assert_same_kernels(&sandbox);
        assert_eq!(text(&sandbox, "app.d"), text(&sandbox, "stock.d").replacen("stock", "app", 1));
    }
}

#[test]
fn kiln_named_as_the_device_linker() {
    let sandbox = freestanding(22);
    let kiln = sandbox.kiln().words.remove(0);
    std::fs::create_dir(sandbox.path("bin")).unwrap();
    symlink(&kiln, sandbox.path("bin/ld.lld")).unwrap();
    let link = |output| direct(22).args(["main.o", "liblaw.a", "-o", output]);
    let by_hand = |lld: Line| {
        lld.args(
            "--no-undefined -shared -plugin-opt=mcpu=gfx90a -plugin-opt=O2 --lto-CGO2 main.o liblaw.a -o app"
                .split(' '),
        )
    };
    sandbox.run(&link("stock"));
    for way in [
        link("app").arg("-Bbin"),
        link("app").arg("--ld-path=bin/ld.lld"),
        link("app").arg(format!("--ld-path={}", kiln.display())),
        by_hand(line("bin/ld.lld")).env("KILN_LLVM", "/usr/lib/llvm-22/bin"),
        by_hand(line("ld.lld")).env("PATH", "bin:/usr/lib/llvm-22/bin"),
        by_hand(sandbox.kiln().arg("ld.lld-22")),
    ] {
        sandbox.reported(&way).assert_route("split");
        assert_same_kernels(&sandbox);
        std::fs::remove_file(sandbox.path("app")).unwrap();
    }

    sandbox.write("host.c", "int puts(const char*); int main() { puts(\"linked\"); }");
    let host = Line::new(llvm_tool(22, "clang")).args(["host.c", "-Bbin", "-fuse-ld=lld", "-o", "host"]);
    sandbox.reported(&host).assert_route("passthrough");
    assert_runs(&sandbox, "host");
}

fn device_linker() -> Line {
    Line::new(llvm_tool(19, "ld.lld")).args(["-m", "elf64_amdgpu", "-shared", "-plugin-opt=mcpu=gfx90a"])
}

#[test]
fn route_whole_keeps_archives_and_groups_as_they_were() {
    let sandbox = freestanding(19);
    sandbox.run(&line("ar rc libmain.a main.o"));
    let words = "--start-group liblaw.a libmain.a --end-group -u _start -o".split(' ');
    let link = device_linker().args(words);
    sandbox.run(&link.clone().arg("stock"));
    for lowered in [1, 0] {
        sandbox.link(&link.clone().arg("app")).assert_route("whole").assert_lowered(lowered);
        assert_same_code_objects(&sandbox);
    }
}

#[test]
fn assembly_that_includes_a_file_is_never_cached() {
    let sandbox = freestanding(19);
    // One path means the same file in a job's folder, and the other means none.
    for path in [sandbox.path("table.bin"), "table.bin".into()] {
        let assembly =
            format!(r#".section .rodata\n.globl table\ntable: .incbin \"{}\"\n.text"#, path.display());
        sandbox.write("table.c", format!("__asm__(\"{assembly}\");"));
        sandbox.write("table.bin", "");
        sandbox.run(&direct(19).args(["-c", "table.c"]));
        for content in ["first edition", "second edition"] {
            sandbox.write("table.bin", content);
            let link = device_linker().args(["main.o", "law.o", "table.o", "-o", "app"]);
            assert_uncached(&sandbox.link(&link), ".incbin");
            assert_has(&text(&sandbox, "app"), content);
        }
    }
}
