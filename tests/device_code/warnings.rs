//! A split link says what the stock link says, as often, cold and from the cache.

use kiln_harness::{Compiler, Report, sandbox, stderr};

const METHODS: [(u32, &str); 3] = [(19, "library"), (22, "programs"), (22, "library")];

fn sorted_lines(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

/// Links `library` and `kernels` by each method, and hands the cold link's report to `check`.
fn link(flags: &[&str], library: &str, kernels: &str, check: impl Fn(&Report)) {
    for (version, method) in METHODS {
        let (mut sandbox, compiler) = (sandbox!(), Compiler::hip(version).compile_flags(flags));
        let compiler = compiler.link_flags(if version >= 22 { &["-flto-partitions=1"] } else { &[] });
        sandbox.set_env("KILN_METHOD", method);
        sandbox.write("library.hip", format!("#include <large.h>\n{library}"));
        sandbox.write("kernels.hip", kernels);
        let line = compiler.link(&sandbox.compile(&compiler, &["library.hip", "kernels.hip"]), "app");
        let stock = stderr(&sandbox.run(&line));
        let (cold, warm) = (sandbox.link(&line), sandbox.link(&line));
        assert!(warm.lowered == 0 || warm.reason.ends_with("uncached"), "{warm:?}");
        for report in [&cold, &warm] {
            assert_eq!(sorted_lines(&report.stderr), sorted_lines(&stock), "LLVM {version} by {method}");
        }
        check(&cold);
    }
}

fn three_kernels(declarations: &str, body: &str) -> String {
    let kernel = |n| format!("__global__ void kernel{n}(int* p) {{ p += {n}; {body} }}\n");
    format!("{declarations}\n{}int main() {{}}", (0..3).map(kernel).collect::<String>())
}

fn count(report: &Report, text: &str) -> usize {
    report.stderr.matches(text).count()
}

#[test]
fn a_large_frame_is_blamed_on_its_own_function_once() {
    let frame = "volatile int a[1000]; a[x] = x; return a[x ^ 1]";
    let library = format!(
        "__device__ NOINLINE int deep(int x) {{ {frame} + large<1>(x); }}
         __device__ NOINLINE int middle(int x) {{ return large<2>(deep(x + 1)); }}
         __device__ NOINLINE int copied(int x) {{ {frame}; }}"
    );
    let kernels =
        three_kernels("__device__ int middle(int), copied(int);", "*p = middle(p[1]) + copied(p[2]);");
    link(&["-Wframe-larger-than=1024"], &library, &kernels, |report| {
        assert_eq!(report.assert_route("split").reason, "");
        assert_eq!(["deep", "copied", "middle"].map(|name| count(report, name)), [1, 1, 0]);
    });
}

#[test]
fn a_warning_that_the_stock_link_repeats_for_each_partition_comes_once() {
    for rest in ["", "+ large<1>(x)"] {
        let (sandbox, compiler) =
            (sandbox!(), Compiler::hip(22).compile_flags(&["-Wframe-larger-than=1024"]));
        let deep = format!(
            "#include <large.h>
            __device__ NOINLINE int deep(int x) {{ volatile int a[1000]; a[x] = x; return a[x ^ 1] {rest}; }}"
        );
        sandbox.write("a.hip", three_kernels(&deep, "*p = deep(p[1]);"));
        let line = compiler.link(&sandbox.compile(&compiler, &["a.hip"]), "app");
        let report = sandbox.link(&line);
        assert_eq!(report.stderr.repeat(3), stderr(&sandbox.run(&line)));
        assert_eq!(count(report.assert_route("split"), "exceeds limit"), 1);
    }
}

#[test]
fn a_frame_that_the_hardware_cannot_hold_fails_as_it_does_in_the_stock_link() {
    let (sandbox, compiler) = (sandbox!(), Compiler::hip(22));
    let deep = "#include <large.h>
        __device__ NOINLINE int deep(int x) { volatile int a[40000]; a[x] = large<1>(x); return a[x ^ 1]; }";
    sandbox.write("a.hip", three_kernels(deep, "*p = deep(p[1]);"));
    let line = compiler.link(&sandbox.compile(&compiler, &["a.hip"]), "app");
    let [stock, ours] = [line.clone(), line.after(sandbox.kiln())].map(|line| sandbox.try_run(&line));
    assert!(!stock.status.success() && stderr(&stock).contains("exceeds limit"));
    assert_eq!((ours.status, sorted_lines(&stderr(&ours))), (stock.status, sorted_lines(&stderr(&stock))));
}

#[test]
fn each_call_to_a_marked_function_warns_with_its_name() {
    let marked = "namespace solver { [[gnu::warning(\"is slow\")]] __device__ NOINLINE int slow(int x)";
    let library = format!("{marked} {{ return large<1>(x); }} }}");
    link(&[], &library, &three_kernels(&format!("{marked}; }}"), "*p = solver::slow(p[1]);"), |report| {
        assert_eq!(count(report.assert_route("split"), "solver::slow(int)"), 3);
    });
}

#[test]
fn a_warning_that_may_lie_in_a_copied_function_sends_the_link_whole() {
    let library =
        "[[gnu::warning(\"is slow\")]] __device__ NOINLINE int slow(int* p) { return p[thread_id()]; }
        __device__ NOINLINE int caller(int* p) { return slow(p) + 1; }";
    link(&[], library, &three_kernels("__device__ int caller(int*);", "*p = caller(p);"), |report| {
        assert!(report.assert_route("whole").reason.contains("may copy `_Z6callerPi`"), "{}", report.reason);
        assert_eq!(count(report, "is slow"), 1);
    });
}

#[test]
fn a_loop_that_stays_rolled_warns_in_each_kernel() {
    let body = "_Pragma(\"clang loop unroll(full)\") for (int i = 0; p[i]; i += p[i]) p[i + 1] = twice(i);";
    let kernels = three_kernels("__device__ int twice(int);", body);
    link(&["-w"], "__device__ int twice(int x) { return 2 * x; }", &kernels, |report| {
        assert!(count(report.assert_route("split"), "loop not unrolled") >= 3, "{}", report.stderr);
    });
}

#[test]
fn the_remark_on_a_loop_that_cannot_be_vectorised_keeps_the_link_split() {
    let body = "int sum = 0; _Pragma(\"clang loop vectorize(enable)\") for (int i = 0; i < *p; i++) sum = sum * p[i] + i; p[1] = sum;";
    link(&["-w"], "", &three_kernels("", body), |report| {
        assert_eq!(report.assert_route("split").reason, "");
        assert!(count(report, "loop not vectorized") >= 3, "{}", report.stderr);
    });
}

#[test]
fn a_warning_that_kiln_does_not_know_sends_the_link_whole() {
    link(&["-w"], "", &three_kernels("", "asm volatile(\"s_nop 0\" ::: \"exec\");"), |report| {
        assert!(report.assert_route("whole").reason.contains("eserved registers"), "{}", report.reason);
    });
}

#[test]
fn a_probe_that_misses_its_occupancy_is_not_the_users_concern() {
    let library =
        "__device__ NOINLINE int hungry(int x) { asm volatile(\"\" ::: \"v120\"); return large<1>(x); }";
    let kernels = "__device__ int hungry(int);
        __global__ __launch_bounds__(64) __attribute__((amdgpu_waves_per_eu(8, 8))) void one(int* p) { *p = hungry(*p); }
        __global__ __launch_bounds__(64) void two(int* p) { *p = hungry(p[1]); }
        int main() {}";
    link(&["-w"], library, kernels, |report| {
        assert_eq!((count(report, "occupancy target"), report.assert_route("split").units), (1, 4));
    });
}

#[test]
fn a_linker_wrapper_that_does_its_own_lto_signs_the_warnings() {
    for target in ["gfx90a", "sm_90"] {
        let (sandbox, openmp) = (sandbox!(), Compiler::openmp(target).compile_flags(&["-w"]));
        let region = "#pragma omp target is_device_ptr(p)\n#pragma clang loop unroll(full)\nfor (int i = 0; p[i]; i += p[i]) p[i + 1] = i;\n";
        sandbox.write("a.cpp", format!("int main() {{ int* p = nullptr;\n{region}{region}}}"));
        let line = openmp.link(&sandbox.compile(&openmp, &["a.cpp"]), "app");
        let (stock, report) = (stderr(&sandbox.run(&line)), sandbox.link(&line));
        assert!(stock.contains("clang-linker-wrapper: warning: "), "{stock}");
        assert_eq!(report.assert_route("split").stderr, stock);
    }
}
