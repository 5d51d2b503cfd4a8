//! Random C++ programs of several files, whose output depends on how their symbols are linked.
//!
//! Every function mixes its own constant and some shared state into its argument. So the wrong one
//! of two weak definitions, a second copy of a variable, a second address for a function or a
//! constructor run twice all show in what the kernels return.

use std::fmt::Write;

use fastrand::Rng;

pub const KERNELS: usize = 4;
const FILES: usize = 4;
const FUNCTIONS: usize = 10;
const VARIABLES: usize = 4;

/// The last files are archive members, which the link takes only if it needs them.
pub const FIRST_LAZY_FILE: usize = 2;

/// Marks a kernel, since the host has no calling convention for one.
pub const KERNEL_SECTION: &str = "kernel_code";

const HEADER: &str = r#"
typedef unsigned long word;
typedef word (*Step)(word);
struct Base { virtual word apply(word) const = 0; };
template <int N> struct Derived : Base { word apply(word x) const override { return x * 3 + N; } };
inline word& counter() { static word count = 7; return count; }
inline word inlined(word x) { return x + ++counter(); }
template <int N> struct Table { static const word values[3]; static word uses; };
template <int N> const word Table<N>::values[3] = {N, N * 5, N * 9};
template <int N> word Table<N>::uses = inlined(N);
extern Step slots[3];
extern const void* remembered;
extern const Base* object;
extern "C" __attribute__((weak)) word absent(word);
"#;

pub struct Generator {
    rng: Rng,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed) }
    }

    pub fn files(&mut self) -> Vec<String> {
        let mut header = HEADER.to_owned();
        (0..FUNCTIONS).for_each(|f| writeln!(header, "extern \"C\" word f{f}(word);").unwrap());
        (0..VARIABLES).for_each(|v| writeln!(header, "extern word v{v};").unwrap());
        let mut files: Vec<String> = (0..FILES).map(|_| header.clone() + &self.statics()).collect();
        files[0] += "Step slots[3] = {local, inlined, local};\nconst void* remembered;\n\
                     static const Derived<0> first{};\nconst Base* object = &first;\n";
        for variable in 0..VARIABLES {
            self.define(&mut files, |this| format!("word v{variable} = {};", this.constant()));
        }
        for function in 0..FUNCTIONS {
            if self.rng.usize(..5) == 0 {
                let file = self.rng.usize(..FILES);
                let body = self.body(function);
                writeln!(files[file], "extern \"C\" word real{function}(word x) {body}").unwrap();
                writeln!(
                    files[file],
                    "extern \"C\" word f{function}(word) __attribute__((alias(\"real{function}\")));"
                )
                .unwrap();
            } else {
                let attribute = ["", "__attribute__((noinline))", "__attribute__((visibility(\"default\")))"]
                    [self.rng.usize(..3)];
                self.define(&mut files, |this| {
                    format!("extern \"C\" {attribute} word f{function}(word x) {}", this.body(function))
                });
            }
        }
        for kernel in 0..KERNELS {
            let attributes =
                format!("__attribute__((section(\"{KERNEL_SECTION}\"), visibility(\"default\")))");
            let (file, body) = (self.rng.usize(..FIRST_LAZY_FILE), self.body(FUNCTIONS));
            writeln!(files[file], "extern \"C\" {attributes} word kernel{kernel}(word x) {body}").unwrap();
        }
        files
    }

    fn constant(&mut self) -> u32 {
        self.rng.u32(1..1000)
    }

    /// What every file has of its own, under the same names.
    fn statics(&mut self) -> String {
        let [a, b, c] = [self.constant(), self.constant(), self.constant()];
        let mut text = format!(
            "static word own = {a};\nstatic const word table[4] = {{{a}, {b}, {c}, 1}};\nstatic word unwritten = {b};\n\
             static const char* const label = \"label {c}\";\nstatic word local(word x) {{ return x ^ (own += {c}); }}\n"
        );
        if self.rng.bool() {
            let (priority, variable) = (self.rng.usize(101..104), self.rng.usize(..VARIABLES));
            writeln!(text, "__attribute__((constructor({priority}))) static void start() {{ v{variable} = v{variable} * 3 + {a}; }}").unwrap();
        }
        text
    }

    /// One strong definition or none, and weak ones in other files.
    fn define(&mut self, files: &mut [String], mut definition: impl FnMut(&mut Self) -> String) {
        let home = self.rng.usize(..FILES);
        for (index, file) in files.iter_mut().enumerate() {
            if index == home || self.rng.usize(..4) == 0 {
                let is_strong = index == home && self.rng.usize(..3) > 0;
                let text = definition(self);
                let weak = text.replacen("word ", "__attribute__((weak)) word ", 1);
                writeln!(file, "{}", if is_strong { text } else { weak }).unwrap();
            }
        }
    }

    /// Calls only functions numbered below `callable`, and stores only leaves, so it always ends.
    fn body(&mut self, callable: usize) -> String {
        let mut body = format!("{{\n  x += {};\n", self.constant());
        for _ in 0..self.rng.usize(2..5) {
            let (variable, slot, n) = (self.rng.usize(..VARIABLES), self.rng.usize(..3), self.rng.usize(..2));
            let leaf = ["local", "inlined", "f0"][self.rng.usize(..if callable > 0 { 3 } else { 2 })];
            let statement = match self.rng.usize(..16) {
                0 => format!("x += v{variable}; v{variable} += x % 11"),
                1 => "x = local(x) + unwritten + table[x % 4]".into(),
                2 => "x = inlined(x)".into(),
                3 => format!("x += Table<{n}>::values[x % 3] + Table<{n}>::uses++"),
                4 => format!("slots[{slot}] = {leaf}"),
                5 if callable > 0 => format!("x = slots[{slot}](x)"),
                6 => format!("x += slots[{slot}] == {leaf}"),
                7 => format!("remembered = {}", ["label", "table", "Table<0>::values", "&counter()"][self.rng.usize(..4)]),
                8 => "x += (remembered == label) + 2 * (remembered == table) + 4 * (remembered == Table<0>::values)".into(),
                9 => format!("{{ static const Derived<{}> it{{}}; object = &it; }}", n + 1),
                10 => "x = object->apply(x)".into(),
                11 => "x += absent ? absent(x) : remembered == &counter()".into(),
                _ if callable > 0 => format!("x = x * 5 + f{}(x % 1000)", self.rng.usize(..callable)),
                _ => "x *= 7".into(),
            };
            writeln!(body, "  {statement};").unwrap();
        }
        body + "  return x;\n}"
    }
}
