//! `kiln inspect`, `kiln verify` and budgets.

use std::collections::BTreeMap;

use kiln_harness::{
    Case, Compiler, Line, Sandbox, code_objects, cuda_path, llvm_tool, sandbox, stderr, stdout,
};
use serde_json::{Value, json};

const PROGRAM: &str = r#"
extern "C" __device__ int printf(const char*, ...);
struct Pair { int a; double b; };
__constant__ int weights[3];
__device__ NOINLINE int helper(int x) { volatile int frame[20]; frame[x] = x; return frame[weights[x]]; }
__global__ __launch_bounds__(128) void step(int* out, Pair pair, char flag) {
  __shared__ int tile[64];
  tile[thread_id()] = pair.a + flag;
  barrier();
  *out = helper(tile[*out]);
}
__global__ void talks(int* out) { printf("cell %d\n", *out); }
int main() {}
"#;

fn inspect(sandbox: &Sandbox, arguments: &[&str]) -> Value {
    serde_json::from_slice(&sandbox.run(&sandbox.kiln().args(["inspect", "--json"]).args(arguments)).stdout)
        .unwrap()
}

fn kernel<'a>(target: &'a Value, prefix: &str) -> &'a Value {
    let mut kernels = target["kernels"].as_array().unwrap().iter();
    kernels.find(|kernel| kernel["demangled"].as_str().unwrap().starts_with(prefix)).unwrap()
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

fn link_stock(sandbox: &Sandbox, compiler: &Compiler, source: &str, output: &str) {
    sandbox.write("a.hip", source);
    sandbox.run(&compiler.link(&sandbox.compile(compiler, &["a.hip"]), output));
}

#[test]
fn both_vendors_kernels_are_described() {
    let sandbox = sandbox!();
    let amd = Compiler::hip(19).with_device_libraries();
    for (compiler, name) in [(amd, "gfx90a"), (Compiler::cuda().compile_flags(&["-xcuda"]), "sm_90")] {
        link_stock(&sandbox, &compiler, PROGRAM, "app");
        let target = &inspect(&sandbox, &["app"])["targets"][0];
        assert_eq!(target["target"], name);
        assert_eq!(target["printf_formats"], json!(["cell %d\n"]));
        assert_eq!(target["variables"], json!([{"name": "weights", "size": 12}]));
        let step = kernel(target, "step");
        assert_eq!(column(&step["arguments"], "offset"), json!([0, 8, 24]));
        assert_eq!(column(&step["arguments"], "size"), json!([8, 16, 1]));
        assert_eq!([&step["max_work_group_size"], &step["lds_bytes"]], [128, 256]);
        assert_eq!(step["calls"], json!(["_Z6helperi"]));
        assert!(step["scratch_bytes"].as_u64() >= Some(80) && step["vgprs"].as_u64() > Some(0), "{step}");

        let text = stdout(&sandbox.run(&sandbox.kiln().args(["inspect", "app"])));
        for expected in ["step(int*, Pair, char)", "calls helper(int)", r#"printf "cell %d\n""#] {
            assert!(text.contains(expected), "{text}");
        }
    }
}

#[test]
fn opencl_arguments_have_kinds_and_types() {
    let sandbox = sandbox!();
    sandbox.write("a.cl", "kernel void k(read_only image2d_t picture, sampler_t how, local float* tile) {}");
    let flags = [
        "--target=amdgcn-amd-amdhsa",
        "-mcpu=gfx1030",
        "-nogpulib",
        "-cl-kernel-arg-info",
        "a.cl",
        "-o",
        "k",
    ];
    sandbox.run(&Line::new(llvm_tool(19, "clang")).args(flags));
    let arguments = &inspect(&sandbox, &["k"])["targets"][0]["kernels"][0]["arguments"];
    assert_eq!(column(arguments, "kind"), json!(["image", "sampler", "dynamic_shared_pointer"]));
    assert_eq!(column(arguments, "type"), json!(["image2d_t", "sampler_t", "float*"]));
    assert_eq!(column(arguments, "name"), json!(["picture", "how", "tile"]));
    assert_eq!([&arguments[0]["access"], &arguments[2]["address_space"]], ["read_only", "local"]);
}

#[test]
fn occupancy_is_what_llvm_computes() {
    let sandbox = sandbox!();
    let mut source = String::new();
    for (n, (register, lds)) in
        [(3, 1), (40, 1), (70, 1), (100, 1), (130, 1), (250, 1), (3, 3000), (3, 9000)].iter().enumerate()
    {
        source += &format!(
            "kernel void k{n}() {{ volatile local int tile[{lds}]; tile[0] = 1; __asm volatile(\"\" ::: \"v{register}\"); }}\n"
        );
    }
    sandbox.write("a.cl", source);
    for target in [
        "gfx803", "gfx906", "gfx90a", "gfx942", "gfx950", "gfx1010", "gfx1030", "gfx1100", "gfx1102",
        "gfx1201",
    ] {
        let clang = Line::new(llvm_tool(22, "clang")).args([
            "--target=amdgcn-amd-amdhsa",
            "-nogpulib",
            "-O1",
            "a.cl",
        ]);
        let line = clang.args([&format!("-mcpu={target}"), "-Rpass-analysis=kernel-resource-usage", "-c"]);
        let remarks = stderr(&sandbox.run(&line));
        let figures = remarks
            .lines()
            .filter_map(|line| line.split_once("Occupancy [waves/SIMD]: ")?.1.split(' ').next());
        let expected: Value = figures.map(|figure| figure.parse::<u32>().unwrap()).collect();
        assert_eq!(
            column(&inspect(&sandbox, &["a.o"])["targets"][0]["kernels"], "occupancy"),
            expected,
            "{target}"
        );
    }
}

#[test]
fn code_is_found_in_every_container() {
    let sandbox = sandbox!();
    let count = |file: &str| {
        let mut kernels = BTreeMap::<String, usize>::new();
        for target in inspect(&sandbox, &[file])["targets"].as_array().unwrap() {
            *kernels.entry(target["target"].as_str().unwrap().into()).or_default() +=
                target["kernels"].as_array().unwrap().len();
        }
        json!(kernels)
    };
    sandbox.write("a.hip", "__global__ void a() {}");
    sandbox.write("b.hip", "__global__ void b() {}");
    for flags in [&["-fno-gpu-rdc", "-fPIC"][..], &["-fno-gpu-rdc", "-fPIC", "--offload-compress"]] {
        let hip = Compiler::hip(22).targets(&["gfx90a", "gfx1100"]).flags(flags);
        let objects = sandbox.compile(&hip, &["a.hip", "b.hip"]);
        sandbox.run(&hip.link(&objects, "lib.so").arg("-shared"));
        sandbox.run(&Line::new(llvm_tool(22, "llvm-ar")).args(["rc", "lib.a"]).args(&objects));
        sandbox.run(&hip.compile("a.hip", "a.hipfb").arg("--offload-device-only"));
        for (file, kernels) in [("a.o", 1), ("a.hipfb", 1), ("lib.so", 2), ("lib.a", 2)] {
            assert_eq!(count(file), json!({"gfx90a": kernels, "gfx1100": kernels}), "{file} with {flags:?}");
        }
    }

    link_stock(&sandbox, &Compiler::cuda().compile_flags(&["-xcuda"]), PROGRAM, "app");
    sandbox.write("a.cubin", code_objects(&sandbox.path("app")).remove(0));
    let options = ["-64", "--compress-all", "--create", "a.fatbin", "--image3=kind=elf,sm=90,file=a.cubin"];
    sandbox.run(&Line::new(cuda_path().join("bin/fatbinary")).args(options));
    assert!(sandbox.read("a.fatbin").len() < sandbox.read("a.cubin").len());
    assert_eq!([count("a.cubin"), count("a.fatbin")], [json!({"sm_90": 2}), json!({"sm_90": 2})]);
}

#[test]
fn a_file_without_kernels_gets_a_message_that_names_it() {
    let case = Case::new(sandbox!(), "cross_file_calls", "hip19");
    let sandbox = &case.sandbox;
    sandbox.run(&case.link_line("app"));
    sandbox.write("short", &code_objects(&sandbox.path("app"))[0][..900]);
    let messages = [
        ("kernels.o", "kernels.o holds bitcode"),
        ("case.toml", "case.toml holds no AMD or NVIDIA code object"),
        ("absent", "cannot read absent"),
        ("short", "short: damaged"),
    ];
    for (file, message) in messages {
        let output = sandbox.try_run(&sandbox.kiln().args(["inspect", file]));
        assert!(!output.status.success() && stderr(&output).contains(message), "{}", stderr(&output));
    }
}

#[test]
fn damaged_code_objects_cause_no_panic() {
    let mut rng = fastrand::Rng::with_seed(1);
    for variant in ["hip19", "cuda22"] {
        let case = Case::new(sandbox!(), "virtual_calls", variant);
        case.sandbox.run(&case.link_line("app"));
        let right = code_objects(&case.sandbox.path("app")).remove(0);
        let mut refused = 0;
        for _ in 0..1500 {
            let mut bytes = right.clone();
            for _ in 0..rng.usize(1..20) {
                let at = rng.usize(..bytes.len() - 8);
                bytes[at..at + rng.usize(1..=8)].fill([0, 0xff, rng.u8(..)][rng.usize(..3)]);
            }
            refused +=
                usize::from(kiln_harness::read_everything(&case.sandbox.write("damaged", bytes)).is_err());
        }
        assert!(
            (100..1400).contains(&refused),
            "{refused} were refused, so the damage is too light or too heavy"
        );
    }
}

#[test]
fn a_diff_shows_only_what_moved() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(19).with_device_libraries());
    link_stock(&sandbox, &hip, PROGRAM, "old");
    link_stock(&sandbox, &hip, &PROGRAM.replace("tile[64]", "tile[8000]"), "new");
    let step = kernel(&inspect(&sandbox, &["--diff", "old", "new"])["targets"][0], "step").clone();
    assert_eq!([&step["old"]["lds_bytes"], &step["new"]["lds_bytes"]], [256, 32000]);
    let text = stdout(&sandbox.run(&sandbox.kiln().args(["inspect", "--diff", "old", "new"])));
    assert!(
        text.contains("256 -> 32000") && text.contains("occupancy fell") && !text.contains("talks"),
        "{text}"
    );
}

#[test]
fn verify_passes_a_right_link_and_leaves_its_output_alone() {
    let case = Case::new(sandbox!(), "cross_file_calls", "hip19 gfx90a gfx906");
    let sandbox = &case.sandbox;
    let output = sandbox.run(&case.link_line("app").after(sandbox.kiln().args(["verify", "--json"])));
    let verdict: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        [&verdict["ok"], &verdict["route"], &verdict["faults"]],
        [&json!(true), &json!("split"), &json!([])]
    );
    assert_eq!(column(&verdict["targets"], "target"), json!(["gfx906", "gfx90a"]));
    assert_eq!(kernel(&verdict["targets"][0], "first")["identical_instructions"], true);
    assert!(!sandbox.path("app").exists());

    sandbox.write("host.c", "int main() {}");
    let output = sandbox.try_run(&sandbox.kiln().arg("verify").arg(llvm_tool(19, "clang")).arg("host.c"));
    assert!(!output.status.success() && stderr(&output).contains("nothing to verify"), "{}", stderr(&output));
}

/// Only the second link has `KILN_REPORT` set, and this source compiles differently under it.
#[test]
fn verify_fails_on_a_difference() {
    let sandbox = sandbox!();
    sandbox.write("a.hip", "__global__ __launch_bounds__(BOUND) void k() {} int main() {}");
    let script = format!(
        "#!/bin/sh\n[ -n \"$KILN_REPORT\" ] && bound=64 || bound=128\nexec {} \"$@\" -DBOUND=$bound\n",
        llvm_tool(19, "clang++").display()
    );
    sandbox.write("fickle", script);
    sandbox.run(&Line::new("chmod").args(["+x", "fickle"]));
    let hip = Compiler::hip(19);
    let mut link = hip.source_driver().arg("a.hip").args(&hip.link_flags);
    link.words[0] = sandbox.path("fickle").into();
    let output = sandbox.try_run(&link.after(sandbox.kiln().arg("verify")));
    assert_eq!(output.status.code(), Some(1), "{}", stderr(&output));
    assert!(stdout(&output).contains("`k()`: its largest work-group size changed"), "{}", stdout(&output));
}

#[test]
fn budgets_fail_a_link_even_when_it_is_cached() {
    let case = Case::new(sandbox!(), "dispatch_bounds", "hip19");
    let (sandbox, link) = (&case.sandbox, case.link_line("app"));
    sandbox.write("kiln.toml", "[[budget]]\nkernel = 'light'\nno_spills = true\nmin_occupancy = 8\n");
    sandbox.link(&link).assert_route("split");

    sandbox.write("kiln.toml", "[[budget]]\nkernel = 'w*'\nmin_occupancy = 8\n");
    let output = sandbox.try_run(&link.after(sandbox.kiln()));
    let message = stderr(&output);
    assert!(!output.status.success() && !message.contains("narrow"), "{message}");
    assert!(
        message.contains("`wide(int*)` for gfx90a has occupancy 4; the budget for `w*` asks for 8"),
        "{message}"
    );
}

#[test]
fn a_limit_that_stock_ignores_is_a_warning_until_a_budget_is_set() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(19));
    sandbox.write("a.hip", "struct Big { char bytes[5000]; }; __global__ void k(Big) {} int main() {}");
    let link = hip.link(&sandbox.compile(&hip, &["a.hip"]), "app");
    let message = "`k(Big)` for gfx90a has 5000 bytes of arguments; the limit is 4096";
    assert!(sandbox.link(&link).stderr.contains(message));

    sandbox.write("kiln.toml", "[[budget]]\nkernel = '*'\n");
    let output = sandbox.try_run(&link.after(sandbox.kiln()));
    assert!(!output.status.success() && stderr(&output).contains(message), "{}", stderr(&output));
}
