//! Writes a program as source files.
//!
//! All arithmetic is unsigned. Every branch round a barrier and every choice of callee is the same in
//! all work-items, and those that share a place in memory write one value there.

use std::fmt::Write;

use crate::program::{FILES, Function, Kernel, Model, Program, Step, Table, VARIABLES};

const SHARED: &str = "typedef unsigned U;
typedef U (*Target)(U);
DEVICE U apply(Target, U), recurse(U, U), *tile0(), *tile1(), &mode1();
DEVICE bool switch0(), switch1();
DEVICE Target* operations();
DEVICE U *counter(), *inputs();
DEVICE inline U& mode0() { static U value; return value; }
DEVICE inline Target& hook() { static Target value; return value; }
template <U N> DEVICE U scaled(U x) { for (U i = 0; i < 20 * N; i++) x = (x >> 3 ^ x) * 77 + i; return x + N; }
";

const HIP: &str = "#define DEVICE __device__
#define UNIFORM __builtin_amdgcn_workgroup_id_x()
";
const HIP_ONLY: &str = "extern DEVICE Target exported[2];
struct Shape { DEVICE virtual U of(U x) const = 0; };
struct Round : Shape { DEVICE U of(U x) const override; };
struct Square : Shape { DEVICE U of(U x) const override; };
DEVICE U measure(const Shape&, U);
";
const OPENMP: &str = "#define DEVICE
#define NOINLINE __attribute__((noinline))
#pragma omp begin declare target
";

impl Program {
    /// The header comes first.
    pub fn sources(&self) -> Vec<(String, String)> {
        let is_hip = self.model != Model::OpenMp;
        let mut header = if is_hip { [HIP, SHARED, HIP_ONLY].concat() } else { [OPENMP, SHARED].concat() };
        let mut files: [String; FILES] = Default::default();
        let mut kernels: [String; FILES] = Default::default();
        for (number, function) in self.functions.iter().enumerate() {
            let signature = format!(
                "U f{number}(U x{})",
                if function.has_more_parameters { ", const U* p, U n" } else { "" }
            );
            writeln!(header, "DEVICE {signature};").unwrap();
            writeln!(files[function.file], "{}", self.function(&signature, function)).unwrap();
        }
        for (number, kernel) in self.kernels.iter().enumerate() {
            writeln!(kernels[kernel.file], "{}", self.kernel(number, kernel)).unwrap();
        }
        files[0] += &self.library();

        let (open, close, extension) = match self.model {
            Model::OpenMp => {
                ("#pragma omp begin declare target\n", "#pragma omp end declare target\n", "cpp")
            }
            Model::Hip { .. } => ("", "", "hip"),
        };
        let sources = files.iter().zip(kernels).enumerate().map(|(number, (functions, kernels))| {
            (
                format!("{number}.{extension}"),
                format!("#include \"all.h\"\n{open}{functions}{close}{kernels}"),
            )
        });
        [("all.h".to_owned(), header + close)].into_iter().chain(sources).collect()
    }

    fn library(&self) -> String {
        let mut text = format!("DEVICE U count, first_inputs[140] = {{{}}};\n", "1, 2, 3, 5, ".repeat(35));
        text += "DEVICE U* counter() { return &count; }
DEVICE U* inputs() { return first_inputs; }
DEVICE U apply(Target target, U x) { return target(x + 1); }
DEVICE U recurse(U x, U n) { return n ? recurse(x * 3, n - 1) ^ recurse(x + n, n / 2) : x; }
DEVICE U& mode1() { static U value = 2; return value; }
";
        for (number, is_on) in self.switches.iter().enumerate() {
            writeln!(text, "DEVICE bool switch{number}() {{ return {is_on}; }}").unwrap();
        }
        if self.model == Model::OpenMp {
            return text;
        }
        for number in 0..VARIABLES {
            writeln!(
                text,
                "DEVICE U* tile{number}() {{ __shared__ U words[{}]; return words; }}",
                64 << (5 * number)
            )
            .unwrap();
        }
        if format!("{:?}", self.steps().collect::<Vec<_>>()).contains("Exported") {
            text += "DEVICE Target exported[2] = {f0, f2};\n";
        }
        text + "DEVICE Target* operations() { static Target all[2] = {f1, f2}; return all; }
DEVICE U Round::of(U x) const { return f0(x) + 1; }
DEVICE U Square::of(U x) const { return f1(x) * 3; }
DEVICE U measure(const Shape& shape, U x) { return shape.of(x); }
"
    }

    fn function(&self, signature: &str, function: &Function) -> String {
        let attribute = if function.is_noinline { "NOINLINE " } else { "" };
        let start = if function.has_more_parameters {
            "  for (U i = 0; i < n % 4; i++) x = x * n + p[i];\n"
        } else {
            ""
        };
        format!("DEVICE {attribute}{signature} {{\n{start}{}  return x;\n}}", self.body(&function.steps))
    }

    fn kernel(&self, number: usize, kernel: &Kernel) -> String {
        let body = self.body(&kernel.steps);
        if self.model != Model::OpenMp {
            let bound = kernel.bound.map(|bound| format!("__launch_bounds__({bound}) ")).unwrap_or_default();
            return format!(
                "__global__ {bound}void k{number}(U* out) {{\n  U x = out[64 + thread_id()];\n{body}  out[thread_id()] = x + 100;\n}}"
            );
        }
        let each = format!("for (int i = 0; i < 150; i++) {{\n  U x = out[200 + i];\n{body}");
        let (store, target) = ("  out[i] = x + 100;\n}", "#pragma omp target");
        let region = match kernel.bound {
            Some(64) => format!(
                "{target} is_device_ptr(out)\n{{\nout[199] = 7;\n#pragma omp parallel for\n{each}{store}\n}}"
            ),
            Some(256) => format!(
                "{target} is_device_ptr(out)\n{{\nU sum = 0;\n#pragma omp parallel for reduction(+ : sum)\n{each}  sum += x;\n}}\nout[0] = sum + 100;\n}}"
            ),
            _ => format!("{target} teams distribute parallel for is_device_ptr(out)\n{each}{store}"),
        };
        format!("void k{number}(U* out) {{\n{region}\n}}")
    }

    fn body(&self, steps: &[Step]) -> String {
        steps.iter().map(|step| format!("  {{ {} }}\n", self.statement(step))).collect()
    }

    fn statement(&self, step: &Step) -> String {
        let exchange = |tile: &str| {
            format!("{tile}[thread_id()] = x; barrier(); x += {tile}[thread_id() ^ 1]; barrier();")
        };
        let unrolled = |count: &u32| format!("_Pragma(\"unroll\") for (U i = 0; i < {count}; i++)");
        match step {
            Step::Mix(salt) => format!("x = x * {} + (x >> 5);", 2 * salt + 1),
            Step::Churn(rounds) => format!("{} x = (x ^ x >> 7) * 1001 + i;", unrolled(rounds)),
            Step::Hungry(count) => format!(
                "U v[{count}]; {0} v[i] = ((volatile U*)inputs())[i]; {0} x = x * v[{count} - 1 - i] + v[i / 2] + x;",
                unrolled(count)
            ),
            Step::Frame(words) => {
                format!("volatile U a[{words}]; a[x % {words}] = x + 1; x += a[x % {words}];")
            }
            Step::PrivateArray => {
                "struct { U a, b; } own[3] = {{x, 1}, {2, x}, {x, x}}; own[x % 3].b++; x += own[x / 4 % 3].b;"
                    .into()
            }
            Step::Template(size) => format!("x = scaled<{size}>(x);"),
            Step::Constants { words } => {
                format!("const U table[{words}] = {{3, 1, 4, 1}}; x += table[x % {words}];")
            }
            Step::Count => "__atomic_fetch_add(counter(), x, __ATOMIC_RELAXED);".into(),
            Step::Call { function, literal } if self.functions[*function].has_more_parameters => {
                format!(
                    "x = f{function}(x, inputs(), {});",
                    literal.map_or("x".into(), |number| number.to_string())
                )
            }
            Step::Call { function, literal } => {
                format!("x += f{function}({});", literal.map_or("x".into(), |number| number.to_string()))
            }
            Step::Recurse => "x = recurse(x, inputs()[1]);".into(),
            Step::Callback(function) => format!("x = apply(f{function}, x);"),
            Step::Table(Table::Constant) => {
                "const Target table[2] = {f0, f1}; x = table[UNIFORM % 2](x);".into()
            }
            Step::Table(Table::Exported) => "x = exported[UNIFORM % 2](x);".into(),
            Step::Table(Table::BehindAccessor) => "x = operations()[1](x);".into(),
            Step::Virtual { is_known: true } => "x = measure(Round(), x);".into(),
            Step::Virtual { is_known: false } => {
                "Round a; Square b; x = measure(UNIFORM % 2 ? (Shape&)a : (Shape&)b, x);".into()
            }
            Step::OwnLds { words } => format!("__shared__ U own[{words}]; {}", exchange("own")),
            Step::SharedLds(number) => exchange(&format!("tile{number}()")),
            Step::Switched(number, step) => format!("if (switch{number}()) {{ {} }}", self.statement(step)),
            Step::SetMode(number) => format!("mode{number}() = 4;"),
            Step::UseMode(number) => format!("for (U i = 0; i < mode{number}(); i++) x = x * 5 + i;"),
            Step::SetHook => "hook() = f1;".into(),
            Step::CallHook => "if (hook()) x = hook()(x);".into(),
        }
    }
}
