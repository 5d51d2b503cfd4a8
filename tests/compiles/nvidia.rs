//! CUDA: what `ptxas` and the fat binary must have, as they do in the stock compile.

use std::collections::BTreeSet;

use kiln_harness::{Compiler, stdout};
use object::{Object, ObjectSection};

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

/// `ptxas` leaves no relocation for these, so a kernel's code holds the place that it assumed.
#[test]
fn kernels_look_for_each_constant_in_its_own_place() {
    let sandbox = cutting();
    let declarations = "__constant__ int first[40] = {1}, second[40] = {2}, for_the_host[4] = {3};
        static __device__ const int third[40] = {4, 5}, small[2] = {6, 7};
        __shared__ volatile int shared[2];\n";
    let kernel = |name: &str, table: &str| {
        format!("extern \"C\" __global__ void {name}(int* p) {{ *p = {table}[thread_id() % 2]; }}\n")
    };
    let tables = ["first", "second", "third", "third", "small", "shared"];
    let kernels: String = tables.iter().zip(0..).map(|(table, n)| kernel(&format!("k{n}"), table)).collect();
    sandbox.write("a.cu", [declarations, &kernels].concat());
    for release in [19, 22] {
        let line = cuda(release).compile("a.cu", "a.o").args(["-Xcuda-fatbinary", "--compress=false"]);
        sandbox.link(&line).assert_route("split");
        assert_has(&kiln(&sandbox, "explain"), "5 kernels");

        let object = sandbox.read("a.o");
        let start = object.windows(4).rposition(|bytes| bytes == b"\x7fELF").unwrap();
        let cubin = object::File::parse(&object[start..]).unwrap();
        let code = |n| cubin.section_by_name(&format!(".text.k{n}")).unwrap().data().unwrap();
        // Each alone would take its table to be the first.
        assert_eq!([0, 1, 2, 4].map(code).into_iter().collect::<BTreeSet<_>>().len(), 4, "LLVM {release}");
        assert!(code(2) == code(3));
    }
}
