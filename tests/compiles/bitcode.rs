//! The module that is rejoined from a file's slices, as other files and a linker see it.

use kiln_harness::{Compiler, Grid, Line, Sandbox, execute, llvm_tool, stdout};

use crate::fixture::*;

/// Its kernels share one of each kind of symbol.
const SHARED: &str = "
    struct Base { __device__ virtual int get() const { return 1; } };
    struct Widget : Base { __device__ Widget(int); int x; __device__ int get() const override { return x; } };
    __device__ Widget::Widget(int x) : x(x) {}
    inline __device__ NOINLINE int shared_inline(int x) { static int total; return total += x; }
    static __device__ NOINLINE int shared_static(int x) { return x * x + 3; }
    static __device__ int local_state;
    static __device__ const int local_table[4] = {2, 3, 5, 7}, equal_table[4] = {2, 3, 5, 7};
    __device__ __attribute__((weak)) int hook(int x) { return x; }
    __device__ NOINLINE __attribute__((section(\".text.own\"))) inline int placed(int x) { return x + 9; }
    __device__ NOINLINE int exported(int x) { return shared_static(x) + placed(x); }
    static __device__ __attribute__((used)) int kept(int x) { return x; }
    __device__ const void* seen[2];
    __device__ int aligned[4];
    __global__ void a_first(int* p) {
        seen[0] = local_table, seen[1] = (void*)shared_static, local_state = 40;
        p[0] = shared_inline(p[1]) + shared_static(p[2]) + exported(p[3]) + hook(2) + equal_table[p[0] & 3];
    }
    __global__ void b_second(int* p) {
        Widget widget(p[4]);
        p[0] = 100 + (seen[0] == local_table) + 2 * (seen[1] == shared_static) + 4 * (seen[0] == equal_table);
        p[1] = shared_inline(1) + shared_static(p[2]) + exported(p[3]) + opaque<Base*>(&widget)->get() + 100;
    }
    __global__ void c_third(int* p) { p[0] = 100 + local_state; for (int i = 0; i < 4; i++) aligned[i] += 1; }
    int main() {}";

/// The lines of the device's module that open a global or a comdat, less what only numbers them.
fn outline(sandbox: &Sandbox, release: u32) -> Vec<String> {
    let unbundle =
        ["--unbundle", "--type=o", "--targets=hip-amdgcn-amd-amdhsa--gfx90a", "--input=a.o", "--output=a.bc"];
    sandbox.run(&Line::new(llvm_tool(release, "clang-offload-bundler")).args(unbundle));
    let text = stdout(&sandbox.run(&Line::new(llvm_tool(release, "llvm-dis")).args(["a.bc", "-o", "-"])));
    let is_head =
        |line: &&str| ["define", "@", "$", "source_filename"].iter().any(|start| line.starts_with(start));
    let is_plain = |word: &&str| !word.starts_with(['#', '%']);
    let mut lines: Vec<String> = text
        .lines()
        .filter(is_head)
        .map(|line| line.split(' ').filter(is_plain).collect::<Vec<_>>().join(" "))
        .collect();
    // The order of a list's entries means nothing.
    for line in lines.iter_mut().filter(|line| line.starts_with("@llvm.")) {
        let mut names: Vec<_> = line.split([' ', ',', ']']).filter(|word| word.starts_with('@')).collect();
        names.sort_unstable();
        *line = [line.split('[').next().unwrap(), &names.join(" ")].concat();
    }
    lines.sort();
    lines
}

#[test]
fn it_has_the_stock_modules_symbols_and_one_address_for_each() {
    for release in [19, 22] {
        let (sandbox, compiler) = (cutting(), Compiler::hip(release));
        sandbox.write("a.hip", SHARED);
        let compile = compiler.compile("a.hip", "a.o");
        sandbox.run(&compile);
        let stock = outline(&sandbox, release);
        assert!(sandbox.link(&compile).assert_route("split").units > 5);
        assert_eq!(outline(&sandbox, release), stock);

        sandbox.run(&compiler.link(&["a.o"], "app"));
        let launches = execute(&sandbox.path("app"), Grid::LOPSIDED, 1).unwrap();
        assert_eq!([launches[1].written[0], launches[2].written[0]], [(0, 103), (0, 140)]);
    }
}

#[test]
fn kernels_that_share_a_local_variable_share_a_unit() {
    let sandbox = cutting();
    sandbox.write("a.hip", SHARED);
    sandbox.link(&hip(22).compile("a.hip", "a.o")).assert_route("split");
    assert_has(&kiln(&sandbox, "explain"), "`local_state` keeps 2 kernels in the unit of a_first(int*)");
    let launches = execute(&sandbox.path("a.o"), Grid::LOPSIDED, 1).unwrap();
    assert_eq!([launches[1].written[0], launches[2].written[0]], [(0, 103), (0, 140)]);
}

/// `install` and `calls` share a unit for `hook`. Only then is `get` in it, and with that `value`.
#[test]
fn a_variable_that_a_joined_slice_comes_to_see_is_not_folded() {
    let (sandbox, compiler) = (cutting(), Compiler::hip(22));
    let text = "static __device__ int value = 107, (*hook)();
        __device__ int get() { return value; }
        __global__ void a_sets(int* p) { value = p[1] + 200; }
        __global__ void b_install(int*) { hook = get; }
        __global__ void c_calls(int* p) { *p = hook(); }
        int main() {}";
    sandbox.write("a.hip", text);
    sandbox.link(&compiler.compile("a.hip", "a.o")).assert_route("split");
    sandbox.run(&compiler.link(&["a.o"], "app"));
    assert_eq!(execute(&sandbox.path("app"), Grid::LOPSIDED, 1).unwrap()[2].written, [(0, 202)]);
}

#[test]
fn it_links_with_the_stock_compilers_objects() {
    let (sandbox, compiler) = (cutting(), Compiler::hip(22).compile_flags(&["-fgpu-allow-device-init"]));
    for (name, kernel) in [("a.hip", "int main() {} __global__ void a"), ("b.hip", "__global__ void b")] {
        let text =
            "namespace { struct Set { int x; __device__ Set() { x = opaque(7); } }; __device__ Set set; }
            static __device__ __attribute__((used, retain)) int kept() { return 1; }\n";
        sandbox.write(name, format!("{text}{kernel}(int* p) {{ *p = set.x; }}"));
    }
    sandbox.link(&compiler.compile("a.hip", "a.o")).assert_route("split");
    sandbox.compile(&compiler, &["b.hip"]);
    sandbox.run(&compiler.link(&["a.o", "b.o"], "app"));
}

#[test]
fn what_a_file_cannot_settle_is_left_to_the_compiler() {
    let sandbox = cutting();
    for (text, part) in [
        ("extern inline __device__ __attribute__((gnu_inline)) int f() { return 1; }", "only for inlining"),
        ("__device__ __attribute__((annotate(\"a\"))) int f() { return 1; }", "annotates"),
        (
            "extern \"C\" __device__ int g() { return 1; }\n__device__ int f() __attribute__((weak, alias(\"g\")));",
            "is an alias",
        ),
    ] {
        sandbox.write("a.hip", format!("{text}\n__global__ void k(int* p) {{ *p = f(); }}"));
        let compile = Compiler::hip(22).compile("a.hip", "a.o").arg("-w");
        sandbox.run(&compile);
        let stock = sandbox.read("a.o");
        assert_has(&sandbox.link(&compile).assert_route("whole").reason, part);
        assert!(stock == sandbox.read("a.o"));
    }
}
