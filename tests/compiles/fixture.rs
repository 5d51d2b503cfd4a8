//! What these tests share.

use std::process::Output;

use kiln_harness::{Compiler, Line, Report, Sandbox, compare, sandbox, stdout};

/// Three kernels, and a unit for the variables.
pub const KERNELS: &str = "__device__ int calls;
    template <int N> __device__ float power(float x) { return x * power<N - 1>(x) + N; }
    template <> __device__ inline float power<0>(float) { return 1; }
    template <int N> __global__ void raise(float* p) { p[thread_id()] = power<N>(p[thread_id()]); }
    template __global__ void raise<3>(float*);
    static __global__ void count(int* p) { *p = calls += 2; }
    __global__ void scale(float* p) { for (int i = 0; i < 8; i++) p[i] = 7 * p[i] + p[8]; }
    int main(int n, char**) { if (n > 9) count<<<1, 1>>>(nullptr); }\n";

pub const REGIONS: &str = "void one(float* p, int n) {
    #pragma omp target teams distribute parallel for map(p[:n])
    for (int i = 0; i < n; i++) p[i] = 7 * p[i];
    }
    void other(int* p, int n) {
    #pragma omp target teams distribute parallel for map(p[:n])
    for (int i = 0; i < n; i++) p[i] += i;
    }
    int main() {}\n";

pub fn cutting() -> Sandbox {
    let mut sandbox = sandbox!();
    sandbox.set_env("KILN_COMPILES", "1");
    sandbox
}

/// HIP without `-fgpu-rdc`.
pub fn hip(release: u32) -> Compiler {
    Compiler::hip(release).without_rdc()
}

pub fn cuda(release: u32) -> Compiler {
    Compiler::cuda().without_rdc().release(release).compile_flags(&["-xcuda", "-Wno-unknown-cuda-version"])
}

/// Runs `line` as it is and through kiln. Its `output` must have stock's kernels, and what it prints stock's words.
#[track_caller]
pub fn assert_like_stock(sandbox: &Sandbox, line: &Line, output: &str) -> Report {
    let said = kiln_harness::stderr(&sandbox.run(line));
    std::fs::rename(sandbox.path(output), sandbox.path("stock")).unwrap();
    let report = sandbox.link(line);
    assert_eq!(report.stderr, said);
    let comparison = compare(&sandbox.path("stock"), &sandbox.path(output));
    let differing: Vec<_> = comparison.kernels().filter(|kernel| !kernel.identical_instructions).collect();
    // A CUDA kernel has a variable's address in its code, where stock's reads it from a table.
    let is_expected =
        |name: &str| name.starts_with("count") && comparison.targets[0].target.starts_with("sm_");
    assert!(
        comparison.kernels().count() > 0 && differing.iter().all(|kernel| is_expected(&kernel.demangled)),
        "{line:?}"
    );
    report
}

pub fn through_kiln(sandbox: &Sandbox, line: &Line) -> Output {
    sandbox.try_run(&line.after(sandbox.kiln()))
}

pub fn kiln(sandbox: &Sandbox, words: &str) -> String {
    stdout(&sandbox.run(&sandbox.kiln().args(words.split(' '))))
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
