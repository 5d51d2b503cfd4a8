//! The cache never lies: after any edit, a warm link's bytes equal a cold link's.
//!
//! `EDIT_SEEDS=N` tries that many programs for each toolchain.

use std::env;
use std::fmt::Write;

use fastrand::Rng;
use kiln_harness::{Compiler, Grid, code_objects, compare, execute, execution_faults, sandbox};

use crate::source_view::assert_same_source;

const FILES: usize = 3;
const FUNCTIONS: usize = 5;
const KERNELS: usize = 5;
const STEPS: usize = 6;
const STEPS_WITH_LINES: usize = 2;
const EDITS_IN_A_STEP: usize = 2;

/// Each uses a fact about the whole program, or ends one that another uses.
const FACTS: [&str; 9] = [
    "out[4] = quiet();",
    "out[4] = quiet() + mode();",
    "quiet() = x;",
    "mode() = 4;",
    "mode() = x;",
    "out[4] = mode();",
    "hook() = f0;",
    "hook() = x & 1 ? f0 : f1;",
    "if (hook()) out[4] = hook()(x);",
];

/// A program is a list of choices, and an edit changes one. Each is something that a key must cover.
struct Program {
    choices: Vec<usize>,
    /// Lines that hold no code: each one's file, and the line that it stands before.
    comments: Vec<(usize, usize)>,
}

impl Program {
    fn new(rng: &mut Rng) -> Self {
        Self { choices: (0..200).map(|_| rng.usize(..1000)).collect(), comments: Vec::new() }
    }

    /// The sources in link order, and how many choices they used.
    fn sources(&self) -> (Vec<(String, String)>, usize) {
        let mut used = 0;
        let mut choose = |count: usize| {
            used += 1;
            self.choices[used - 1] % count
        };
        let mut header = String::from(
            "#include <large.h>\n__device__ int weak(), *tile(), &quiet(), &mode(), (*&hook())(int);\n",
        );
        header += "extern __device__ int total, (*table[2])(int);\nextern __constant__ int weight;\n";
        (0..FUNCTIONS).for_each(|n| writeln!(header, "__device__ int f{n}(int);").unwrap());
        let mut files = vec![header; FILES];
        for file in &mut files {
            let (own, constant, weak) = (choose(3), choose(3), choose(9));
            writeln!(file, "static __device__ int own = {own};").unwrap();
            writeln!(file, "static __device__ const int constants[2] = {{1, {constant}}};").unwrap();
            writeln!(file, "__device__ __attribute__((weak)) int weak() {{ return {weak}; }}").unwrap();
        }
        let (total, weight, alignment, words) = (choose(3), choose(3), 4 << choose(3), 8 << choose(3));
        files[0] += &format!(
            "alignas({alignment}) __device__ int total = {total};\n__constant__ int weight = {weight};\n\
             __device__ int (*table[2])(int) = {{f0, f{}}};\n\
             __device__ int* tile() {{ __shared__ int words[{words}]; return words; }}\nint main() {{}}\n\
             __device__ int& quiet() {{ static int value = 5; return value; }}\n\
             __device__ int& mode() {{ static int value; return value; }}\n\
             __device__ int (*&hook())(int) {{ static int (*value)(int); return value; }}\n",
            choose(2)
        );
        let terms = [
            "own++",
            "constants[x & 1]",
            "weak()",
            "(total += 3)",
            "weight",
            "(tile()[1] = x, barrier(), tile()[opaque(1)])",
            "large<11>(x)",
            "large<13>(x) + __builtin_amdgcn_workgroup_id_y()",
            "({ RESERVE_REGISTERS(); large<17>(x); })",
        ];
        for n in 0..FUNCTIONS {
            let (attribute, term) = (["", "NOINLINE"][choose(2)], terms[choose(terms.len())]);
            let callee = if n < 2 { "x".into() } else { format!("f{}(x)", choose(n)) };
            let body = format!("unsigned y = {term}; return y + {callee} * {}u;", choose(5));
            writeln!(files[choose(FILES)], "__device__ {attribute} int f{n}(int x) {{ {body} }}").unwrap();
        }
        for n in 0..KERNELS {
            let (bounds, name) = (64 << (2 * choose(3)), ["k", "kernel"][choose(2)]);
            let callee = Some(choose(FUNCTIONS + 1)).filter(|&n| n < FUNCTIONS);
            let callee = callee.map_or("table[x & 1]".into(), |n| format!("f{n}"));
            let body =
                format!("int x = out[1]; out[0] = {}; out[2] = {callee}(x); out[3] = 99;", terms[choose(6)]);
            let body = format!("{body} {}", FACTS[choose(FACTS.len())]);
            let file = &mut files[choose(FILES)];
            writeln!(file, "__global__ __launch_bounds__({bounds}) void {name}{n}(int* out) {{ {body} }}")
                .unwrap();
        }
        for &(file, line) in &self.comments {
            let starts: Vec<_> = files[file].match_indices('\n').map(|(end, _)| end + 1).collect();
            files[file].insert_str(starts[line % starts.len()], "// A comment.\n");
        }
        let mut sources: Vec<_> =
            files.into_iter().enumerate().map(|(n, text)| (format!("{n}.hip"), text)).collect();
        sources.rotate_left(choose(FILES));
        (sources, used)
    }

    fn move_lines(&mut self, rng: &mut Rng) {
        self.comments.push((rng.usize(..FILES), rng.usize(..1000)));
    }

    fn edit(&mut self, rng: &mut Rng) {
        let (before, used) = self.sources();
        while self.sources().0 == before {
            self.choices[rng.usize(..used)] = rng.usize(..1000);
        }
    }
}

/// With debug information every step moves lines, and every second one does nothing else.
fn warm_links_equal_cold_links(compiler: &Compiler, seed: u64) {
    let has_lines = compiler.compile_flags.iter().any(|flag| flag.starts_with("-g"));
    let only_moves_lines = |step: usize| has_lines && step % 2 == 1;
    let steps = if has_lines { STEPS_WITH_LINES } else { STEPS };
    let mut rng = Rng::with_seed(seed);
    let (mut program, warm) = (Program::new(&mut rng), sandbox!());
    let (mut compiled, mut reused) = (Vec::new(), 0);
    for step in 0..=steps {
        println!("seed {seed}, step {step}");
        let (sources, _) = program.sources();
        for (name, text) in sources.iter().filter(|source| !compiled.contains(*source)) {
            warm.write(name, text);
            warm.compile(compiler, &[name]);
        }
        let objects: Vec<_> = sources.iter().map(|(name, _)| warm.path(name).with_extension("o")).collect();
        let link = compiler.link(&objects, "app");
        let report = warm.link(&link);
        report.assert_route("split");
        if only_moves_lines(step) {
            report.assert_lowered(0);
        }
        if step > 0 {
            let cold = warm.sibling();
            reused += cold.link(&link).assert_route("split").lowered - report.lowered;
            assert!(code_objects(&warm.path("app")) == code_objects(&cold.path("app")), "the cache lied");
        }
        warm.run(&compiler.link(&objects, "stock"));
        compare(&warm.path("stock"), &warm.path("app"));
        assert_eq!(execution_faults(&warm.path("stock"), &warm.path("app"), Grid::LOPSIDED), None);
        if has_lines {
            assert_same_source(&warm.path("stock"), &warm.path("app"));
            (0..EDITS_IN_A_STEP).for_each(|_| program.move_lines(&mut rng));
        }
        if !only_moves_lines(step + 1) {
            (0..EDITS_IN_A_STEP).for_each(|_| program.edit(&mut rng));
        }
        compiled = sources;
    }
    assert!(reused > 0, "the cache was never used");
}

#[test]
fn an_edit_that_ends_a_fact_lowers_the_units_that_used_it() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(22));
    sandbox.write("state.hip", "__device__ int& quiet() { static int value = 105; return value; }");
    let readers = "__device__ int& quiet();
        __global__ void reads(int* out) { *out = quiet(); }
        __global__ void reads_too(int* out) { *out = quiet() + 1; }
        __global__ void stands_by(int* out) { *out = 99; }
        int main() {}";
    sandbox.write("readers.hip", readers);
    let link = hip.link(&["state.o", "readers.o", "first.o"], "app");
    sandbox.compile(&hip, &["state.hip", "readers.hip"]);
    // The writer and both readers come to share one unit.
    for (body, lowered, read) in
        [("*out = 90;", 5, 105), ("*out = 91;", 1, 105), ("quiet() = out[1] + 200;", 1, 202)]
    {
        sandbox.write(
            "first.hip",
            format!("__device__ int& quiet(); __global__ void first(int* out) {{ {body} }}"),
        );
        sandbox.compile(&hip, &["first.hip"]);
        sandbox.link(&link).assert_route("split").assert_lowered(lowered);
        assert_eq!(execute(&sandbox.path("app"), Grid::LOPSIDED, 1).unwrap()[1].written, [(0, read)]);
    }
}

fn try_seeds(compiler: Compiler, first: u64) {
    let count: u64 = env::var("EDIT_SEEDS").map_or(1, |count| count.parse().unwrap());
    (first..first + count).for_each(|seed| warm_links_equal_cold_links(&compiler, seed));
}

#[test]
fn on_llvm_19() {
    try_seeds(Compiler::hip(19), 19000);
}

#[test]
fn on_llvm_22() {
    try_seeds(Compiler::hip(22), 22000);
}

/// The warm link's forkers have run other jobs than the cold link's.
#[test]
fn without_libllvm() {
    try_seeds(Compiler::hip(22).as_rocm(), 22500);
}

#[test]
fn with_debug_information() {
    try_seeds(Compiler::hip(19).compile_flags(&["-g"]), 19000);
}

#[test]
fn with_line_tables() {
    try_seeds(Compiler::hip(22).compile_flags(&["-gline-tables-only"]), 22000);
}
