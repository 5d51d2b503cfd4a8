//! With `-g`, a unit's key doesn't depend on where its source stands, and the output tells the truth about that.

use std::fs;

use kiln_harness::{Compiler, Report, Sandbox, compare, sandbox, stderr};

use crate::source_view::{SourceView, assert_same_source};

const HEADER: &str = "namespace mesh {
    struct Cell {
      int mass;
      Cell* next;
      template <class T> __device__ T scaled(T by) const {
        return mass * by;
      }
    };
    }
    template <class F> __global__ void for_each(mesh::Cell* cells, F visit) {
      visit(cells[thread_id()]);
    }\n";

/// The stores in `merges` become one, on one line and on two. In `narrows` an expression converts a value.
const SOURCE: &str = r#"#include "mesh.h"
    #include <large.h>
    __device__ mesh::Cell origin = {5, nullptr};
    __device__ NOINLINE int heavy(int x) {
      return large<1>(x) + origin.scaled<unsigned>(x);
    }
    extern "C" __global__ void merges(int* p, int x) {
      if (x > 3) p[1] = x * p[7]; else p[1] = p[8] - 2;
      barrier();
      if (x > 5)
        p[2] = x * p[9];
      else
        #include "otherwise.h"
    }
    extern "C" __global__ void narrows(float* p) {
      int wide = *(int*)p + thread_id();
      short narrow = wide;
      p[wide] = origin.scaled(1.5f);
    }
    extern "C" __global__ void calls(int* p) { *p = heavy(p[1]); }
    extern "C" __global__ void calls_too(int* p) { p[1] = heavy(*p); }
    int main() {
      for_each<<<1, 1>>>(nullptr, [] __device__(mesh::Cell& cell) {
        cell.mass = cell.next->scaled(3);
      });
    }"#;

fn write_sources(sandbox: &Sandbox) {
    sandbox.write("mesh.h", HEADER);
    sandbox.write("otherwise.h", "p[2] = p[10] - 4;\n");
    sandbox.write("a.hip", SOURCE);
}

fn replace(sandbox: &Sandbox, file: &str, from: &str, to: &str) {
    let text = fs::read_to_string(sandbox.path(file)).unwrap();
    assert!(text.contains(from));
    sandbox.write(file, text.replacen(from, to, 1));
}

/// Links `stock` and `app`, which must agree.
fn link(sandbox: &Sandbox, compiler: &Compiler, objects: &[&str]) -> Report {
    let stock = sandbox.run(&compiler.link(objects, "stock"));
    let report = sandbox.link(&compiler.link(objects, "app"));
    assert_eq!(report.assert_route("split").reason, "");
    assert_eq!(report.stderr, stderr(&stock));
    report
}

fn assert_same_code_and_source(sandbox: &Sandbox) {
    let (stock, ours) = (sandbox.path("stock"), sandbox.path("app"));
    let (comparison, compared) = (compare(&stock, &ours), assert_same_source(&stock, &ours));
    assert!(comparison.kernels().all(|kernel| compared.contains(&kernel.name)), "only {compared:?}");
}

fn moving_lines_lowers_nothing(release: u32, flags: &[&str]) -> Sandbox {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(release).compile_flags(flags));
    write_sources(&sandbox);
    sandbox.compile(&hip, &["a.hip"]);
    // Five kernels, a function and the variables.
    sandbox.link(&hip.link(&["a.o"], "app")).assert_route("split").assert_lowered(7);

    // Far enough that a line needs more bytes, and that the source's lines pass the header's.
    replace(
        &sandbox,
        "a.hip",
        "__device__ mesh",
        &format!("{}__device__ mesh", "// A comment.\n".repeat(300)),
    );
    replace(&sandbox, "a.hip", "      barrier();", "\n\n      barrier();");
    replace(&sandbox, "mesh.h", "      Cell* next;", "      // Its neighbour.\n      Cell* next;");
    sandbox.compile(&hip, &["a.hip"]);
    link(&sandbox, &hip, &["a.o"]).assert_lowered(0);
    assert_same_code_and_source(&sandbox);
    sandbox
}

#[test]
fn moving_lines_lowers_nothing_with_dwarf_4() {
    let sandbox = moving_lines_lowers_nothing(19, &["-gdwarf-4", "-fdebug-compilation-dir=."]);
    assert!(assert_same_source(&sandbox.path("stock"), &sandbox.path("app")).contains("_Z5heavyi"));
}

#[test]
fn moving_lines_lowers_nothing_with_checksums_and_embedded_source() {
    let sandbox = moving_lines_lowers_nothing(22, &["-gdwarf-5", "-gembed-source"]);
    let dump = SourceView::of(&sandbox.path("app")).dump(&["--debug-info", "--debug-line"]);
    for wanted in
        ["md5_checksum", "Its neighbour", "(lambda at a.hip:325:", ") \"DW_ATE_unsigned_16\", DW_OP_"]
    {
        assert!(dump.contains(wanted), "no {wanted}");
    }
}

#[test]
fn an_edit_lowers_what_it_would_without_debug_information() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(19).compile_flags(&["-g"]));
    write_sources(&sandbox);
    sandbox.link(&hip.link(&sandbox.compile(&hip, &["a.hip"]), "app")).assert_route("split");
    replace(&sandbox, "a.hip", "      barrier();", "      p[20] = __LINE__;\n      barrier();");
    replace(&sandbox, "a.hip", "short narrow", "short renamed");
    sandbox.compile(&hip, &["a.hip"]);
    link(&sandbox, &hip, &["a.o"]).assert_lowered(1);
    assert_same_code_and_source(&sandbox);
}

#[test]
fn an_unoptimised_kernel_may_build_an_object_whose_methods_another_calls() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(22).flags(&["-O0", "-g"]));
    let source = "struct Shape { __device__ virtual int area() { return 4; } };
        __global__ void builds(long* p) { Shape shape; *p = *(long*)&shape; }
        __global__ void calls(Shape* shape, int* p) { *p = shape->area(); }
        __global__ void edited(int* p) { *p = 1; } int main() {}";
    for (value, lowered) in [("= 1", 3), ("= 2", 1)] {
        sandbox.write("a.hip", source.replace("= 1", value));
        sandbox.compile(&hip, &["a.hip"]);
        link(&sandbox, &hip, &["a.o"]).assert_lowered(lowered);
    }
    assert_same_code_and_source(&sandbox);
}

#[test]
fn a_file_that_gets_debug_information_leaves_the_others_cached() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(22));
    sandbox
        .write("a.hip", "__global__ void one(int* p) { *p = 1; } __global__ void two(int* p) { *p *= 3; }");
    sandbox.write("b.hip", "__global__ void debugged(int* p) { *p += 7; } int main() {}");
    sandbox.link(&hip.link(&sandbox.compile(&hip, &["a.hip", "b.hip"]), "app")).assert_route("split");
    sandbox.compile(&hip.clone().compile_flags(&["-g"]), &["b.hip"]);
    link(&sandbox, &hip, &["a.o", "b.o"]).assert_lowered(1);
    assert_same_code_and_source(&sandbox);
}

#[test]
fn a_type_that_many_kernels_share_is_described_once() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(22).compile_flags(&["-g"]));
    let each = |text: &str| (0..12).map(|n| text.replace('#', &n.to_string())).collect::<String>();
    let (fields, members) = (each("float field#; "), each("Part# *part#; "));
    let parts = each(&format!("struct Part# {{ Mesh* owner; {fields} }};\n"));
    let kernels = each("__global__ void kernel#(Mesh* mesh) { mesh->part#->field1 += #; }\n");
    sandbox.write(
        "a.hip",
        format!("struct Mesh;\n{parts}struct Mesh {{ {members} }};\n{kernels}int main() {{}}"),
    );
    // The same names, in the same cycle, for other types.
    let others = "struct Part0; struct Mesh { Part0* part0; }; struct Part0 { Mesh* owner; TYPE field0; };";
    for (file, field) in [("b.hip", "char"), ("c.hip", "double")] {
        let kernel = format!(
            "__global__ void of_{field}(void* p) {{ Mesh* mesh = (Mesh*)p; mesh->part0->field0++; }}"
        );
        sandbox.write(
            file,
            format!("#line 1 \"same.h\"\nnamespace {{ {} }}\n{kernel}", others.replace("TYPE", field)),
        );
    }
    sandbox.compile(&hip, &["a.hip", "b.hip", "c.hip"]);
    link(&sandbox, &hip, &["a.o", "b.o", "c.o"]).assert_lowered(15);
    assert_same_code_and_source(&sandbox);
    let [stock, ours] = ["stock", "app"].map(|name| SourceView::of(&sandbox.path(name)));
    let entries = ours.dump(&["--debug-info"]);
    let count = |name: &str| entries.matches(&format!("DW_AT_name\t(\"{name}\")")).count();
    assert_eq!(["Part5", "Part0", "Mesh"].map(count), [1, 3, 3]);
    assert!(ours.size() * 2 <= stock.size() * 3, "{} bytes, against {}", ours.size(), stock.size());
}

/// A file that `#line` names has no checksum, and then nor has any other in its unit's table.
#[test]
fn a_file_is_listed_once_though_only_one_unit_has_its_checksum() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(22).compile_flags(&["-g"]));
    sandbox.write("types.h", "struct First { int value; };\nstruct Second { int value; };");
    let kernel = |name: &str| format!("__global__ void set({name}* p) {{ p->value = 1; }}\n");
    let (first, second) = (kernel("First"), kernel("Second"));
    sandbox
        .write("a.hip", format!("#include \"types.h\"\n{first}#line 7 \"made.h\"\n{second}int main() {{}}"));
    sandbox.compile(&hip, &["a.hip"]);
    link(&sandbox, &hip, &["a.o"]).assert_lowered(3);
    assert_same_code_and_source(&sandbox);
}

#[test]
fn a_warning_from_the_cache_has_the_line_where_its_loop_now_stands() {
    let (sandbox, hip) = (sandbox!(), Compiler::hip(22).compile_flags(&["-g", "-w"]));
    let kernel = "__global__ void rolled(int* p) {
        #pragma clang loop unroll(full)
        for (int i = 0; p[i]; i += p[i]) p[i + 1] = i;
        } int main() {}";
    for (blank_lines, lowered) in [(10, 2), (20, 0)] {
        sandbox.write("a.hip", "\n".repeat(blank_lines) + kernel);
        sandbox.compile(&hip, &["a.hip"]);
        let report = link(&sandbox, &hip, &["a.o"]);
        assert!(
            report.assert_lowered(lowered).stderr.contains(&format!("a.hip:{}:", blank_lines + 3)),
            "{report:?}"
        );
    }
}

/// The planner knows of the tables of names. Only the join sees the ranges of addresses.
#[test]
fn debug_information_that_the_join_does_not_know_is_lowered_with_its_true_lines() {
    let names = Compiler::hip(22).compile_flags(&["-g", "-gpubnames"]);
    let ranges = ["-Xoffload-linker", "-plugin-opt=-generate-arange-section"];
    for (hip, section) in [
        (names, "--debug-names"),
        (Compiler::hip(22).compile_flags(&["-g"]).link_flags(&ranges), "--debug-aranges"),
    ] {
        let sandbox = sandbox!();
        let [_, moved] = [10, 20].map(|blank_lines| {
            sandbox.write(
                "a.hip",
                "\n".repeat(blank_lines) + "__global__ void one(int* p) { *p = 1; } int main() {}",
            );
            sandbox.compile(&hip, &["a.hip"]);
            sandbox.run(&hip.link(&["a.o"], "stock"));
            sandbox.link(&hip.link(&["a.o"], "app"))
        });
        let is_explained = moved.assert_route("split").assert_lowered(1).reason.contains("their true lines");
        assert_eq!(is_explained, section == "--debug-aranges", "{}", moved.reason);
        assert_same_code_and_source(&sandbox);
        assert!(SourceView::of(&sandbox.path("app")).dump(&[section]).contains("0x0"));
    }
}

#[test]
fn openmp_has_its_true_lines_in_its_code_and_its_debug_information() {
    let (sandbox, openmp) = (sandbox!(), Compiler::openmp("gfx90a").compile_flags(&["-g"]));
    let region = "#pragma omp target teams distribute parallel for is_device_ptr(p)\nfor (int i = 0; i < n; i++) p[i] += i;\n";
    sandbox
        .write("a.cpp", format!("\n\n\nvoid run(int* p, int n) {{\n{region}\n{region}}}\nint main() {{}}"));
    sandbox.compile(&openmp, &["a.cpp"]);
    link(&sandbox, &openmp, &["a.o"]).assert_lowered(3);
    assert_same_code_and_source(&sandbox);
}

#[test]
fn a_compile_that_is_cut_has_the_true_lines() {
    let (mut sandbox, hip) = (sandbox!(), Compiler::hip(22).compile_flags(&["-g", "-cuid=a"]));
    sandbox.set_env("KILN_COMPILES", "1");
    write_sources(&sandbox);
    let finished = hip.clone().without_rdc();
    sandbox.run(&finished.compile("a.hip", "stock.o"));
    sandbox.link(&finished.compile("a.hip", "ours.o")).assert_route("split");
    assert!(assert_same_source(&sandbox.path("stock.o"), &sandbox.path("ours.o")).contains("merges"));

    sandbox.run(&hip.compile("a.hip", "stock.o"));
    sandbox.link(&hip.compile("a.hip", "ours.o")).assert_route("split");
    ["stock", "ours"].into_iter().for_each(|name| _ = sandbox.run(&hip.link(&[format!("{name}.o")], name)));
    assert!(assert_same_source(&sandbox.path("stock"), &sandbox.path("ours")).contains("merges"));
}
