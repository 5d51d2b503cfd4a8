//! `KILN_VERIFY`, the signs of a slower kernel, and the way out.

use kiln_harness::{Compiler, Line, Report, Sandbox, code_objects, faults, sandbox, stderr, stdout};
use serde_json::Value;

const LIBRARY: &str = "#include <large.h>
    __device__ int law(int x, bool is_fine) { return is_fine ? large<1>(large<2>(large<3>(x))) : x; }";

/// The stock link inlines the cheap call, and then the other because it is the last. kiln can't tell.
const WORSE: &str = "__device__ int law(int, bool);
    __global__ void coarse(int* p) { *p = law(*p, false); }
    __global__ void fine(int* p) { *p = law(*p, true); }
    int main() {}";
const SAME: &str =
    "__global__ void coarse(int* p) { *p = 1; } __global__ void other(int* p) { *p = 2; } int main() {}";

fn program(main: &str) -> (Sandbox, Line) {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(19));
    sandbox.write("main.hip", main);
    sandbox.write("library.hip", LIBRARY);
    let objects = sandbox.compile(&hip, &["main.hip", "library.hip"]);
    sandbox.run(&hip.link(&objects, "stock"));
    (sandbox, hip.link(&objects, "app"))
}

fn has_stock_code(sandbox: &Sandbox) -> bool {
    code_objects(&sandbox.path("app")) == code_objects(&sandbox.path("stock"))
}

fn verified_kernels(sandbox: &Sandbox) -> [u64; 3] {
    let stats: Value =
        serde_json::from_slice(&sandbox.run(&sandbox.kiln().args(["stats", "--json"])).stdout).unwrap();
    ["compared", "identical", "worse"].map(|what| stats[format!("kernels_{what}")].as_u64().unwrap())
}

#[test]
fn a_link_that_agrees_is_kept_and_counted() {
    let (sandbox, link) = program(SAME);
    assert_eq!(sandbox.link(&link).rest["verified"], false);
    sandbox.write("kiln.toml", "verify = true\n");
    let report = sandbox.link(&link);
    assert_eq!(report.assert_route("split").rest["verified"], true);
    assert!(
        report.stderr.lines().count() == 1 && report.stderr.contains("2 kernels, 2 identical"),
        "{}",
        report.stderr
    );
    assert!(!has_stock_code(&sandbox));
    assert_eq!(verified_kernels(&sandbox), [2, 2, 0]);
    assert!(stdout(&sandbox.run(&sandbox.kiln().arg("stats"))).contains("2 kernels compared in 1 link"));
    sandbox.run(&Line::new(sandbox.path("app")));
}

#[test]
fn a_fault_keeps_the_stock_output_or_fails_a_strict_link() {
    let (sandbox, link) = program(WORSE);
    let link = link.env("KILN_VERIFY", "1");
    let report = sandbox.link(&link.clone().env("KILN_STRICT", "0"));
    assert_eq!(report.assert_route("fallback").rest["verified"], false);
    for part in ["1 worse", "`fine(int*)`: it calls `law(int, bool)`", "this was the stock link"] {
        assert!(report.stderr.contains(part), "{}", report.stderr);
    }
    assert!(has_stock_code(&sandbox));
    assert_eq!(verified_kernels(&sandbox), [2, 1, 1]);
    sandbox.run(&Line::new(sandbox.path("app")));

    let strict = sandbox.try_run(&link.after(sandbox.kiln()).env("KILN_REPORT", "report.json"));
    assert!(strict.status.code() == Some(1) && !sandbox.path("app").exists(), "{}", stderr(&strict));
    assert_eq!(Report::read(&sandbox.path("report.json")).rest["failed"], true);
}

#[test]
fn the_line_that_verify_prints_sends_only_that_link_whole() {
    let (sandbox, link) = program(WORSE);
    let verify = || sandbox.try_run(&link.after(sandbox.kiln().arg("verify")));
    let verdict = verify();
    let printed = stdout(&verdict);
    let line = printed.lines().find(|line| line.starts_with("exact_kernels"));
    assert_eq!((verdict.status.code(), line), (Some(1), Some("exact_kernels = [\"fine\"]")), "{printed}");

    sandbox.write("kiln.toml", line.unwrap());
    assert!(verify().status.success());
    let report = sandbox.link(&link);
    assert!(report.assert_route("whole").assert_lowered(0).reason.contains("names the kernel `_Z4finePi`"));
    assert!(has_stock_code(&sandbox));

    sandbox.write("main.hip", SAME);
    sandbox.compile(&Compiler::hip(19), &["main.hip"]);
    sandbox.link(&link).assert_route("split");
    sandbox.link(&link.env("KILN_EXACT_KERNELS", "oth*(int*)")).assert_route("whole");
}

#[test]
fn an_input_that_can_be_read_only_once_is_not_spent_on_the_stock_link() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(19));
    let source = std::fs::File::open(sandbox.write("main.hip", SAME)).unwrap();
    let link = hip.source_driver().args(["-xhip", "-", "--hip-link", "-lamdhip64", "-o", "app"]);
    let mut command = sandbox.command(&link.after(sandbox.kiln()).env("KILN_VERIFY", "1"));
    let said = stderr(&kiln_harness::succeed(command.stdin(source)));
    assert!(said.contains("- can be read only once"), "{said}");
    sandbox.run(&Line::new(sandbox.path("app")));
}

#[test]
fn an_image_that_cannot_be_read_is_named_and_left_to_the_stock_link() {
    let (sandbox, hip) = (
        sandbox!(),
        Compiler::hip(15).flags(&["-mcode-object-version=3", "-mllvm", "--amdhsa-code-object-version=3"]),
    );
    sandbox.write("main.hip", SAME);
    let link = hip.link(&sandbox.compile(&hip, &["main.hip"]), "app");
    let report = sandbox.link(&link.env("KILN_VERIFY", "1"));
    assert_eq!(report.assert_route("fallback").rest["verified"], false);
    assert!(report.stderr.contains("gfx90a: code object version 3"), "{}", report.stderr);
}

#[test]
fn spills_scratch_calls_and_much_more_code_are_told() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(22).link_flags(&["-flto-partitions=1"]));
    let build = |output: &str, body: &str| {
        let helpers =
            "__device__ NOINLINE int apart(int x) { return x * x; }\n__device__ int (*pointer)(int) = apart;";
        sandbox.write(
            "a.hip",
            format!("#include <large.h>\n{helpers}\n__global__ void k(int* p) {{ {body} }} int main() {{}}"),
        );
        sandbox.run(&hip.link(&sandbox.compile(&hip, &["a.hip"]), output));
    };
    build("old", "*p *= *p;");
    let hungry = "int v[200]; _Pragma(\"unroll\") for (int i = 0; i < 200; i++) v[i] = ((volatile int*)p)[i];
                  _Pragma(\"unroll\") for (int i = 200; i--;) ((volatile int*)p)[i] = v[i];";
    for (body, expected) in [
        (hungry, "spills of vector registers rose from 0"),
        ("volatile int a[9]; a[*p] = 1;", "bytes of scratch rose from 0"),
        ("*p = apart(*p);", "it calls `apart(int)`"),
        ("*p = pointer(*p);", "needs a dynamic stack"),
    ] {
        build("new", body);
        let found = faults(&sandbox.path("old"), &sandbox.path("new")).faults;
        assert!(found.iter().any(|fault| fault.contains(expected)), "{found:?}");
    }
    build("new", "*p = large<1>(*p);");
    let comparison = faults(&sandbox.path("old"), &sandbox.path("new"));
    assert!(comparison.faults.is_empty() && comparison.warnings[0].contains("grew from"), "{comparison:?}");
}
