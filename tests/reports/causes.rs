//! The cause that `explain` gives names what was edited.

use kiln_harness::Compiler;

use crate::fixture::{Project, assert_says};

const KERNELS: &str = r#"
    __device__ int law(int), label(int);
    extern __device__ const int weights[4];
    template <int N> __device__ __attribute__((noinline)) int power(int x) { return x * N + TEMPLATE; }
    __global__ void first(int* p) { *p = law(*p) + KERNEL; }
    __global__ void second(int* p) { *p = label(*p) * weights[p[1]]; }
    static __global__ void hidden(int* p) { *p = power<3>(*p) ^ STATIC; }
    __global__ __launch_bounds__(BOUND) void bounded(int* p) { *p = 7; }
    int main() { return (long)hidden == 0; }"#;
const LIBRARY: &str = r#"
    extern __device__ const int weights[4] = {1, 2, 3, VALUE};
    __device__ int law(int x) { return x * FUNCTION; }
    __device__ int label(int x) { return "textLITERAL"[x]; }"#;

/// Each kind of edit: the word that stands for a number in the sources, and what the cause must name.
const EDITS: [(&str, &str); 7] = [
    ("KERNEL", "`first(int*)` in kernels.o"),
    ("STATIC", "`hidden(int*)` in kernels.o"),
    ("TEMPLATE", "`int power<3>(int)` in kernels.o"),
    ("BOUND", "`bounded(int*)` in kernels.o"),
    ("FUNCTION", "`law(int)` in library.o"),
    ("LITERAL", "`label(int)` in library.o"),
    ("VALUE", "`weights` in library.o"),
];

fn filled(source: &str, numbers: [u32; EDITS.len()]) -> String {
    EDITS
        .iter()
        .zip(numbers)
        .fold(source.into(), |text, ((word, _), number)| text.replace(word, &number.to_string()))
}

fn project(compiler: Compiler) -> Project {
    let [kernels, library] = [KERNELS, LIBRARY].map(|source| filled(source, [64; EDITS.len()]));
    let project = Project::new(compiler, &[("kernels.hip", &kernels), ("library.hip", &library)]);
    assert_eq!(project.causes(), ["the first link of this output"]);
    project
}

#[test]
fn each_kind_of_seeded_edit_is_named() {
    let seeds = std::env::var("CAUSE_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let (mut rng, project) = (fastrand::Rng::with_seed(seed), project(Compiler::hip(19)));
        let (mut numbers, mut order) = ([64; EDITS.len()], Vec::from_iter(0..EDITS.len()));
        rng.shuffle(&mut order);
        for kind in order {
            numbers[kind] = rng.u32(65..1000);
            let (word, edited) = EDITS[kind];
            let (name, source) =
                if KERNELS.contains(word) { ("kernels.hip", KERNELS) } else { ("library.hip", LIBRARY) };
            project.save(name, &("\n".repeat(rng.usize(..4)) + &filled(source, numbers)));
            assert_eq!(project.causes(), [format!("{edited} changed")], "seed {seed}");
        }
    }
}

#[test]
fn a_flag_reads_differently_from_an_edit_and_a_return_is_no_change() {
    let source =
        "#ifndef GAIN\n#define GAIN 3\n#endif\n__global__ void k(int* p) { *p *= GAIN; } int main() {}";
    let other = "__global__ void other(int* p) { *p = 1; }";
    let project = Project::new(Compiler::hip(19), &[("a.hip", source), ("b.hip", other)]);
    project.link();
    project.compile_with("a.hip", &["-DGAIN=5"]);
    assert_eq!(project.causes(), ["`k(int*)` in a.o changed, probably by a flag of its compile"]);
    project.compile_with("a.hip", &["-O0", "-g"]);
    assert_eq!(project.causes(), ["`-O0 -g` was added in its compile"]);

    project.compile_with("a.hip", &[]);
    project.link().assert_lowered(0);
    project.save("a.hip", &source.replace("GAIN 3", "GAIN 7"));
    assert_eq!(project.causes(), ["`k(int*)` in a.o changed"]);
}

/// NVIDIA's keys hold their lines.
#[test]
fn a_comment_is_a_change_of_debug_information() {
    let source = "__global__ void k(int* p) { *p *= 3; }\nint main() {}";
    let project = Project::new(Compiler::cuda().compile_flags(&["-gline-tables-only"]), &[("a.cu", source)]);
    project.link();
    project.save("a.cu", &format!("// A comment.\n{source}"));
    assert_eq!(project.causes(), ["only debug information in a.o changed, such as line numbers"]);
}

/// With `-g` the runtime is told each region's line, in a string.
#[test]
fn a_region_that_moved_is_not_one_that_was_edited() {
    let source = "void step(int* p) {\n#pragma omp target parallel for map(p[:9])
        for (int i = 0; i < 9; i++) p[i] *= 3; } int main() {}";
    let project = Project::new(Compiler::openmp("gfx90a").compile_flags(&["-g"]), &[("a.cpp", source)]);
    project.link();
    project.save("a.cpp", &format!("\n{source}"));
    assert_eq!(project.causes(), ["only debug information in a.o changed, such as line numbers"]);
    project.save("a.cpp", &format!("\n{}", source.replace("*= 3", "*= 5")));
    assert_eq!(project.causes()[0], "`step(int*), line 3` in a.o changed");
}

#[test]
fn a_new_caller_is_named_for_what_it_shares() {
    let source = "__global__ void reads(int* p) { *p = twice(*p, 2); } int main() {}";
    let shared = "__device__ __attribute__((noinline)) int twice(int x, int n) { return x * n; }";
    let declared = format!("__device__ int twice(int, int); {source}");
    let project = Project::new(Compiler::hip(19), &[("a.hip", &declared), ("b.hip", shared)]);
    project.link();
    project.save("a.hip", &format!("{declared} __global__ void other(int* p) {{ *p = twice(*p, p[1]); }}"));
    let causes = project.causes();
    assert_eq!(
        causes,
        ["`other(int*)` in a.o changed, and shares code or data with it", "new since the last link"]
    );
}

/// AMD's keys don't hold their lines, but do hold their columns.
#[test]
fn lines_that_moved_are_not_blamed_for_what_an_edit_did() {
    let source =
        "__device__ int twice(int, int);\n__global__ void reads(int* p) { *p = twice(*p, 2); } int main() {}";
    let shared = "__device__ __attribute__((noinline)) int twice(int x, int n) { return x * n; }";
    let project =
        Project::new(Compiler::hip(19).compile_flags(&["-g"]), &[("a.hip", source), ("b.hip", shared)]);
    project.link();
    project
        .save("a.hip", &source.replace('\n', "\n__global__ void other(int* p) { *p = twice(*p, p[1]); }\n"));
    assert_eq!(project.causes()[0], "`other(int*)` in a.o changed, and shares code or data with it");
    project.save("a.hip", &source.replace("{ *p", "{  *p"));
    assert_eq!(project.causes(), ["only debug information in a.o changed, such as line numbers"]);
}

#[test]
fn a_whole_link_names_the_file() {
    let source = "__global__ void k(int* p) { *p = 1; } int main() {}";
    let project = Project::hip(source);
    let exact = project.link_line().env("KILN_EXACT", "1");
    project.sandbox.link(&exact);
    project.save("a.hip", &source.replace('1', "2"));
    project.sandbox.link(&exact).assert_route("whole").assert_lowered(1);
    assert_says(&project.says("explain"), &["Lowered (a.o changed)"]);
}
