//! CUDA: what `ptxas` and the fat binary must have, as they do in the stock compile.

use kiln_harness::{Compiler, stdout};

use crate::fixture::*;

/// The lines of the PTX in an object's fat binary that hold one of `parts`.
fn ptx_lines(object: &[u8], parts: &[&str]) -> Vec<String> {
    let text = String::from_utf8_lossy(object);
    text.lines().filter(|line| parts.iter().any(|part| line.contains(part))).map(String::from).collect()
}

#[test]
fn the_fat_binary_keeps_its_ptx_and_hidden_kernels_stay() {
    let sandbox = cutting();
    sandbox.write("a.cu", [KERNELS, "__constant__ int only_for_the_host[4];"].concat());
    for (release, visibility) in [(19, "default"), (19, "hidden"), (22, "hidden")] {
        let options = ["-Xcuda-fatbinary", "--compress=false", "--cuda-include-ptx=all"];
        let line =
            cuda(release).compile("a.cu", "a.o").args(options).arg(format!("-fvisibility={visibility}"));
        assert_like_stock(&sandbox, &line, "a.o").assert_route("split");
        let [ours, stock] =
            ["a.o", "stock"].map(|file| ptx_lines(&sandbox.read(file), &[".entry", "fma.rn", ".visible ."]));
        assert_eq!(ours, stock);
        assert!(ours.len() > 4, "{release}, {visibility}: {ours:?}");
    }
}

#[test]
fn verify_takes_printf_and_relocatable_code() {
    let sandbox = cutting();
    let prints = "extern \"C\" __device__ int printf(const char*, ...);
        __global__ void prints(int n) { printf(\"%d\", n); }";
    sandbox.write("a.cu", [KERNELS, prints].concat());
    for compiler in [cuda(22), Compiler::cuda()] {
        let said = stdout(&sandbox.run(&compiler.compile("a.cu", "a.o").after(sandbox.kiln().arg("verify"))));
        assert_has(&said, "sm_90: 4 kernels");
        assert_has(&said, "route split: the same interface");
    }
}
