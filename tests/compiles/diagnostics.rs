//! Warnings, errors and the exit status are the stock command's.

use kiln_harness::{Compiler, Line, Sandbox, stderr, stdout};

use crate::fixture::*;

const UNUSED: &str = "__global__ void idle(int* p) { int unused; } void host() { int spare; }\n";
const NOT_UNROLLED: &str = "__global__ void search(int* p) {
    #pragma clang loop unroll(full)
    for (int i = 0, n = p[0]; i < n; i++) { barrier(); p[i]++; }
    }\n";

#[track_caller]
fn assert_fails_like_stock(sandbox: &Sandbox, line: &Line, part: &str) {
    sandbox.write("a.o", "old");
    let stock = sandbox.try_run(line);
    let is_left = sandbox.path("a.o").exists();
    sandbox.write("a.o", "old");
    let ours = through_kiln(sandbox, line);
    assert_has(&stderr(&stock), part);
    assert_eq!((ours.status.code(), stderr(&ours)), (stock.status.code(), stderr(&stock)));
    assert!(!ours.status.success() && sandbox.path("a.o").exists() == is_left);
    assert!(!is_left || sandbox.read("a.o") == b"old");
}

#[test]
fn the_front_ends_warn_in_the_stock_order() {
    let sandbox = cutting();
    sandbox.write("a.hip", [KERNELS, UNUSED].concat());
    for compiler in
        [hip(19).targets(&["gfx90a", "gfx906"]), hip(22).flags(&["--offload-new-driver"]), cuda(22)]
    {
        // The driver has a warning of its own for the library.
        let line = compiler.compile("a.hip", "a.o").args(["-Wall", "-lm"]);
        for _cold_and_warm in 0..2 {
            assert_has(&assert_like_stock(&sandbox, &line, "a.o").assert_route("split").stderr, "'spare'");
        }
        assert_fails_like_stock(
            &sandbox,
            &compiler.compile("a.hip", "a.o").args(["-Wall", "-Werror"]),
            "error: unused",
        );
    }
}

#[test]
fn a_warning_of_the_back_end_has_its_place_in_the_source() {
    let sandbox = cutting();
    sandbox.write("a.hip", [KERNELS, NOT_UNROLLED, UNUSED].concat());
    let line = hip(22).compile("a.hip", "a.o").arg("-Wall");
    for _cold_and_warm in 0..2 {
        let report = assert_like_stock(&sandbox, &line, "a.o");
        assert_eq!(report.assert_route("whole").reason_kind(), "BackEndWarns");
        assert_has(&report.stderr, "loop not unrolled");
    }
    for silencer in ["-w", "-Wno-pass-failed"] {
        assert_like_stock(&sandbox, &line.clone().arg(silencer), "a.o").assert_route("split");
    }
    assert_fails_like_stock(
        &sandbox,
        &line.args(["-Wno-pass-failed", "-Werror=pass-failed"]),
        "error: loop not",
    );
}

#[test]
fn an_error_of_any_step_is_the_stock_commands() {
    let sandbox = cutting();
    let undefined = "__device__ int missing(); __global__ void k(int* p) { *p = missing(); }";
    let unreached = "__device__ void never() { asm volatile(\"nonsense;\"); }";
    let unreached_call = "__device__ int missing(); __device__ int never() { return missing(); }";
    for (compiler, text, part) in [
        (hip(22), "__global__ void k() { oops; }", "undeclared identifier"),
        (hip(22), "#ifndef __HIP_DEVICE_COMPILE__\n#error host\n#endif", "error: host"),
        (hip(22), "__global__ void k() { asm(\"nonsense\"); }", "invalid instruction"),
        (
            hip(22),
            "__global__ void k(int* p) { __shared__ int a[99999]; a[*p] = 1; barrier(); *p = a[1]; }",
            "exceeds limit",
        ),
        (hip(19).compile_flags(&["-fno-color-diagnostics"]), undefined, "undefined hidden symbol"),
        (cuda(22), undefined, "Unresolved extern function"),
        (cuda(22), unreached, "nonsense"),
        (cuda(22), unreached_call, "Unresolved extern function"),
    ] {
        sandbox.write("a.hip", [KERNELS, text].concat());
        let line = compiler.compile("a.hip", "a.o");
        // These messages name a temporary file.
        if [undefined, unreached, unreached_call].contains(&text) {
            let (stock, ours) = (sandbox.try_run(&line), through_kiln(&sandbox, &line));
            assert!(!ours.status.success() && ours.status.code() == stock.status.code(), "{text}");
            assert_eq!(stderr(&ours).lines().count(), stderr(&stock).lines().count());
            assert_has(&stderr(&ours), part);
        } else {
            assert_fails_like_stock(&sandbox, &line, part);
        }
    }
    sandbox.write("a.hip", KERNELS);
    for compiler in [hip(22), Compiler::hip(22)] {
        let ours = through_kiln(&sandbox, &compiler.compile("a.hip", "no/folder/a.o"));
        assert!(!ours.status.success() && !stderr(&ours).contains("kiln:"), "{}", stderr(&ours));
    }
}

/// With no kernel to register, the host's compiler ends without waiting for the device code.
#[test]
fn a_failure_for_the_device_leaves_no_object_of_the_hosts() {
    let sandbox = cutting();
    let slow = "constexpr long spin(long n) { long x = 0; while (n--) x += n; return x; }
        static_assert(spin(200000) + spin(200001) + spin(200002) < 0);";
    sandbox.write("a.hip", format!("#ifdef __HIP_DEVICE_COMPILE__\n{slow}\n#endif\nint host;"));
    let line = hip(22).compile("a.hip", "a.o").arg("-fconstexpr-steps=99999999").env("KILN_JOBS", "2");
    assert_fails_like_stock(&sandbox, &line, "static assertion failed");
}

#[test]
fn a_terminal_gets_its_colours() {
    let sandbox = cutting();
    sandbox.write("a.hip", [KERNELS, UNUSED].concat());
    let in_terminal =
        Line::new("python3").args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).env("TERM", "xterm");
    let line = hip(22).compile("a.hip", "a.o").args(["-Wall", "-lm"]);
    let stock = stdout(&sandbox.run(&line.after(in_terminal.clone())));
    let ours = line.after(sandbox.kiln()).after(in_terminal);
    sandbox.reported(&ours).assert_route("split");
    assert_has(&stock, "\x1b[0;1;35mwarning");
    assert_eq!(stdout(&sandbox.run(&ours)), stock);
}
