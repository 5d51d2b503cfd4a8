//! A large initialiser has the stock link's bytes, and goes through IR text only where it must.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use kiln_digest::Digest;
use kiln_harness::{Compiler, Line, Report, Sandbox, code_objects, compare, llvm_tool, sandbox, tool};
use object::{Object, ObjectSection, ObjectSymbol};

/// Just enough for a table, unless they are bytes.
const ELEMENTS: usize = 44_000;

/// An array with its type.
fn array(count: usize, element: &str, mut value: impl FnMut(usize) -> String) -> String {
    let values: Vec<_> = (0..count).map(|index| format!("{element} {}", value(index))).collect();
    format!("[{count} x {element}] [{}]", values.join(", "))
}

fn numbers(count: usize, element: &str, seed: u64) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    array(count, element, |_| match element {
        "half" => format!("0xH{:04X}", random.u16(..)),
        "bfloat" => format!("0xR{:04X}", random.u16(..)),
        "float" => format!("{}.5", random.i16(..)),
        "double" => format!("0x{:016X}", random.u64(..)),
        _ => (random.i64(..) >> (64 - element[1..].parse::<u32>().unwrap())).to_string(),
    })
}

fn string(letters: &str, end: &str) -> String {
    let count = (270_000 / letters.len()) * letters.len();
    format!("[{} x i8] c\"{}{end}\"", count + end.len() / 3, letters.repeat(count / letters.len()))
}

fn without_type(array: &str) -> String {
    array.split_once("] ").unwrap().1.into()
}

/// It reads each of `tables` at an index that only the host knows.
fn kernel(name: &str, tables: &[&str], addend: u32) -> String {
    let read = |table: &&str| {
        format!(
            "  %at.{table} = getelementptr i8, ptr addrspace(1) @{table}, i64 %index
  %{table} = load i8, ptr addrspace(1) %at.{table}
  %sum.{table} = add i8 %{table}, {addend}
  store volatile i8 %sum.{table}, ptr addrspace(1) %out\n"
        )
    };
    let reads: String = tables.iter().map(read).collect();
    format!(
        "define protected amdgpu_kernel void @{name}(ptr addrspace(1) %out, i64 %index) {{\n{reads}  ret void\n}}\n"
    )
}

/// Each variable's section and bytes. Its address must be as aligned as any here asks.
fn variables(path: &Path) -> BTreeMap<String, (String, Digest)> {
    let bytes = code_objects(path).remove(0);
    let file = object::File::parse(&bytes[..]).unwrap();
    let variable = |symbol: object::Symbol<'_, '_>| {
        let section = file.section_by_index(symbol.section_index().unwrap()).unwrap();
        let (name, address) = (symbol.name().unwrap(), symbol.address());
        assert_eq!(address % if name == "aligned" { 4096 } else { 16 }, 0, "{name}");
        let bytes = section.data_range(address, symbol.size()).unwrap().unwrap();
        (name.into(), (section.name().unwrap().into(), Digest::of(bytes)))
    };
    file.symbols().filter(|symbol| symbol.size() > 40_000).map(variable).collect()
}

fn blobs(sandbox: &Sandbox) -> impl Iterator<Item = PathBuf> {
    let entries =
        |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path());
    entries(sandbox.kiln_dir().join("store/v1/blobs")).flat_map(entries)
}

/// How many modules have been printed with a large initialiser.
fn long_texts(sandbox: &Sandbox) -> usize {
    let is_long = |text: &String| text.len() > 256 << 10 && text.contains("target triple");
    blobs(sandbox).filter_map(|path| fs::read_to_string(path).ok()).filter(is_long).count()
}

struct Scene {
    sandbox: Sandbox,
    release: u32,
    linker: Line,
}

impl Scene {
    fn new(release: u32, linker: PathBuf, method: &str) -> Self {
        let options = ["-m", "elf64_amdgpu", "-shared", "-plugin-opt=mcpu=gfx90a", "-plugin-opt=O3"];
        let linker = Line::new(linker).args(options).args(["a.o", "b.o"]).env("KILN_METHOD", method);
        Self { sandbox: sandbox!(), release, linker }
    }

    fn assemble(&self, object: &str, text: &str) {
        self.sandbox.write("module.ll", format!("target triple = \"amdgcn-amd-amdhsa\"\n{text}"));
        self.sandbox.run(&Line::new(llvm_tool(self.release, "opt")).args(["module.ll", "-o", object]));
    }

    /// Both links must have the same `count` large variables, and the same instructions.
    #[track_caller]
    fn link(&self, count: usize) -> Report {
        let [stock, ours] = ["stock", "ours"].map(|name| self.sandbox.path(name));
        self.sandbox.run(&self.linker.clone().args(["-o", "stock"]));
        let report = self.sandbox.link(&self.linker.clone().args(["-o", "ours"]));
        assert_eq!(report.assert_route("split").reason, "");
        assert_eq!(variables(&ours), variables(&stock));
        assert_eq!(variables(&ours).len(), count);
        assert!(compare(&stock, &ours).kernels().all(|kernel| kernel.identical_instructions));
        report
    }
}

#[test]
fn every_kind_of_table_has_the_stock_links_bytes_and_is_never_printed() {
    let row = |seed: usize| match seed % 50 {
        7 => "zeroinitializer".into(),
        8 => "undef".into(),
        _ => without_type(&numbers(1100, "float", seed as u64 % 40)),
    };
    let extremes = [i64::MIN, i64::MAX, -1, 0];
    let record = |index: usize| {
        format!(
            "{{ i8 {}, i64 {}, <2 x half> <half 1.0, half 2.0>, float 0.5 }}",
            index as i8,
            extremes[index % 4]
        )
    };
    let mixed = format!(
        "{{ i8, [{ELEMENTS} x double], <{{ i8, i32 }}>, [9 x i16] }} {{ i8 -3, {}, <{{ i8, i32 }}> <{{ i8 1, i32 -2 }}>, \
         [9 x i16] zeroinitializer }}",
        numbers(ELEMENTS, "double", 9)
    );
    let tables = [
        ("bytes", "protected addrspace(1) global", string("__kiln_0_ ", "\\FF")),
        ("text", "internal unnamed_addr addrspace(1) constant", string("abc", "\\00")),
        ("shorts", "hidden addrspace(1) constant", numbers(ELEMENTS, "i16", 1)),
        ("twin", "protected addrspace(1) externally_initialized global", numbers(ELEMENTS, "i16", 1)),
        ("words", "weak_odr protected addrspace(1) global", numbers(ELEMENTS, "i32", 2)),
        ("aligned", "protected addrspace(1) constant", numbers(ELEMENTS, "i64", 3)),
        ("halves", "internal addrspace(1) constant", numbers(ELEMENTS, "half", 4)),
        ("brains", "internal addrspace(1) constant", numbers(ELEMENTS, "bfloat", 5)),
        ("rows", "internal addrspace(1) constant", array(44, "[1100 x float]", row)),
        ("records", "hidden addrspace(1) constant", array(ELEMENTS / 4, "%record", record)),
        ("mixed", "protected addrspace(1) constant", mixed),
    ];
    let mut module = "%record = type { i8, i64, <2 x half>, float }
        @alias = protected alias [44000 x i32], ptr addrspace(1) @twin
        @pointer = protected addrspace(1) global ptr addrspace(1) @mixed, align 8\n"
        .to_owned();
    for (name, kind, value) in &tables {
        module +=
            &format!("@{name} = {kind} {value}, align {}\n", if *name == "aligned" { 4096 } else { 16 });
    }
    module += &kernel("all", &tables.each_ref().map(|table| table.0), 1);
    for scene in [
        Scene::new(19, llvm_tool(19, "ld.lld"), "library"),
        Scene::new(22, tool("rocm-22/lib/llvm/bin/ld.lld"), "programs"),
    ] {
        scene.assemble("a.o", &module);
        scene.assemble("b.o", "");
        scene.link(tables.len() + 1).assert_lowered(2);
        assert_eq!(long_texts(&scene.sandbox), 0);
    }
}

#[test]
fn an_edit_lowers_its_kernel_and_a_changed_table_only_the_variables() {
    let scene = Scene::new(19, llvm_tool(19, "ld.lld"), "programs");
    let own = |seed, addend| {
        let table = numbers(ELEMENTS, "double", seed);
        let kernel = kernel("near", &["table"], addend);
        scene.assemble("a.o", &format!("@table = hidden addrspace(1) constant {table}, align 16\n{kernel}"));
    };
    let other = |addend| {
        let table = "@table = external hidden addrspace(1) constant [0 x double], align 16";
        scene.assemble("b.o", &format!("{table}\n{}", kernel("far", &["table"], addend)));
    };
    let lowered = |name: &str| {
        scene.link(1).assert_lowered(1);
        let explained = kiln_harness::stdout(&scene.sandbox.run(&scene.sandbox.kiln().arg("explain")));
        assert!(explained.contains(name), "{explained}");
    };
    own(1, 1);
    other(2);
    scene.link(1).assert_lowered(3);
    own(1, 3);
    lowered("`near`");
    own(2, 3);
    lowered("`table`");

    // The daemon still has the index that names it.
    let digest = variables(&scene.sandbox.path("ours"))["table"].1.to_string();
    fs::remove_file(blobs(&scene.sandbox).find(|path| path.ends_with(&digest)).unwrap()).unwrap();
    other(4);
    lowered("`far`");
    assert_eq!(long_texts(&scene.sandbox), 0);
}

#[test]
fn a_table_that_the_optimiser_may_look_into_goes_through_text() {
    let scene = Scene::new(22, llvm_tool(22, "ld.lld"), "library");
    let rows = array(172, "[256 x i32]", |row| without_type(&numbers(256, "i32", row as u64)));
    let shares_a_row = format!(
        "define protected amdgpu_kernel void @copy(ptr addrspace(1) %out) {{
          store {}, ptr addrspace(1) %out
          ret void
        }}",
        numbers(256, "i32", 5)
    );
    let constructs = "@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }]
            [{ i32, ptr, ptr } { i32 1, ptr @set, ptr null }]
        @first = protected addrspace(1) global i32 0, align 4
        define internal void @set() {
          %value = load i32, ptr addrspace(1) @table
          store i32 %value, ptr addrspace(1) @first
          ret void
        }";
    let points_inside = "@middle = protected addrspace(1) global ptr addrspace(1)
        getelementptr inbounds (i8, ptr addrspace(1) @table, i64 90000), align 8";
    scene.assemble("b.o", "");
    for (printed, rest) in
        ["", &shares_a_row, constructs, points_inside, ", section \".mine\""].iter().enumerate()
    {
        let kernel = kernel("k", &["table"], 1);
        scene.assemble(
            "a.o",
            &format!("@table = protected addrspace(1) constant {rows}, align 16\n{rest}\n{kernel}"),
        );
        scene.link(1);
        assert_eq!(long_texts(&scene.sandbox), printed, "{rest:.80}");
    }

    // A large variable with a short initialiser is no table: the kernel has the value that it loads.
    let (kind, first) = ("{ [9000 x i32], [900000 x i32] }", numbers(9000, "i32", 1));
    let value = format!("{kind} {{ {first}, [900000 x i32] zeroinitializer }}");
    scene.assemble("a.o", &format!("@table = protected addrspace(1) constant {value}, align 16"));
    let user = kernel("k", &["table"], 1).replace("i64 %index\n", "i64 77\n");
    scene.assemble(
        "b.o",
        &format!("@table = external protected addrspace(1) constant {kind}, align 16\n{user}"),
    );
    scene.link(1);
}

#[test]
fn debug_information_finds_a_table_of_a_hip_program() {
    let (sandbox, compiler) = (sandbox!(), Compiler::hip(22).flags(&["-g"]));
    let letters = "table".repeat(54_000);
    let kernel = "__global__ void k(int* p) { *p = table[*p]; } int main() {}";
    sandbox.write("a.hip", format!("alignas(16) __device__ char table[] = \"{letters}\";\n{kernel}"));
    let objects = sandbox.compile(&compiler, &["a.hip"]);
    sandbox.run(&compiler.link(&objects, "stock"));
    assert_eq!(sandbox.link(&compiler.link(&objects, "app")).assert_route("split").reason, "");
    let [stock, ours] = ["stock", "app"].map(|name| sandbox.path(name));
    compare(&stock, &ours);
    assert_eq!(variables(&ours), variables(&stock));
    assert_eq!(long_texts(&sandbox), 0);

    let bytes = code_objects(&ours).remove(0);
    let address = object::File::parse(&bytes[..]).unwrap().symbol_by_name("table").unwrap().address();
    sandbox.write("code", bytes);
    let addresses = sandbox.run(&Line::new(llvm_tool(22, "llvm-dwarfdump")).args(["--debug-addr", "code"]));
    assert!(kiln_harness::stdout(&addresses).contains(&format!("{address:#018x}")));
}
