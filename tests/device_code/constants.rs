//! A large constant exists once, however it is spelt.

use kiln_harness::{Compiler, code_objects, compare, sandbox};

/// Links two files of `kernels` kernels, which each do `body`, and gives both code objects' sizes.
fn sizes(compiler: &Compiler, extension: &str, kernels: usize, prelude: &str, body: &str) -> [usize; 2] {
    let (sandbox, files) = (sandbox!(), ["a", "b"].map(|stem| format!("{stem}.{extension}")));
    for (file, rest) in files.iter().zip(["int main() {}", ""]) {
        let kernel = |n| format!("__global__ void {}{n}(int* p) {{ p += {n}; {body} }}\n", &file[..1]);
        sandbox.write(file, format!("{prelude}\n{}{rest}", (0..kernels).map(kernel).collect::<String>()));
    }
    let objects = sandbox.compile(compiler, &files);
    sandbox.run(&compiler.link(&objects, "stock"));
    assert_eq!(sandbox.link(&compiler.link(&objects, "app")).assert_route("split").reason, "");
    compare(&sandbox.path("stock"), &sandbox.path("app"));
    ["stock", "app"].map(|name| code_objects(&sandbox.path(name))[0].len())
}

#[test]
fn a_megabyte_with_a_short_initializer_is_not_copied() {
    let state = "struct State { int cell[1 << 18]; };";
    for (declaration, body) in [
        ("static __device__ const State initial = {{1, 2, 3}};", "*(State*)p = initial;"),
        (
            "__device__ inline State& initial() { static State s = {{1, 2, 3}}; return s; }",
            "*p = initial().cell[p[1]];",
        ),
    ] {
        let [stock, ours] = sizes(&Compiler::hip(19), "hip", 4, &format!("{state}{declaration}"), body);
        assert!(stock > 1 << 20 && ours < stock + 100_000, "{declaration}: {stock} became {ours}");
    }
}

#[test]
fn copies_do_not_overflow_the_bank_of_constants() {
    let table = "static __device__ const int table[4000] = {3, 1, 4};";
    let body = "struct Row { int at[4000]; }; *(Row*)p = *(const Row*)table;";
    let [stock, ours] = sizes(&Compiler::cuda(), "cu", 3, table, body);
    assert!(ours < stock + 16_000, "{stock} became {ours}");
}
