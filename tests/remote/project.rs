//! A small HIP program, and a machine that has never linked it.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Deref;

use kiln_harness::{Compiler, Line, Report, Sandbox, sandbox, stdout};
use serde_json::Value;

pub struct Machine {
    pub sandbox: Sandbox,
    compiler: Compiler,
}

impl Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Machine {
    pub fn new(variables: &[(&str, &str)]) -> Self {
        Self::with_compiler(Compiler::hip(19), variables)
    }

    pub fn with_compiler(compiler: Compiler, variables: &[(&str, &str)]) -> Self {
        let mut sandbox = sandbox!();
        // A loaded test machine is not a slow store.
        for (name, value) in [("KILN_REMOTE_TIMEOUT", "60s")].iter().chain(variables) {
            sandbox.set_env(name, value);
        }
        // clang would otherwise put a hash of the folder into a symbol's name.
        let machine = Self { sandbox, compiler: compiler.compile_flags(&["-cuid=main"]) };
        machine.edit("2");
        machine
    }

    /// Compiles the program with this factor in one of its three kernels.
    pub fn edit(&self, factor: &str) {
        let source = format!(
            "extern __device__ int absent();
             __global__ void scale(int* p) {{ p[thread_id()] *= {factor}; }}
             __global__ void shift(int* p) {{ p[thread_id()] += 7; }}
             __global__ void clear(int* p) {{ p[thread_id()] = 0; }}
             int main() {{}}"
        );
        self.write(self.source(), source);
        self.compile(&self.compiler, &[self.source()]);
    }

    fn source(&self) -> &'static str {
        if self.compiler.is_nvidia() { "main.cu" } else { "main.hip" }
    }

    pub fn link_line(&self) -> Line {
        self.compiler.link(&["main.o"], "app")
    }

    #[track_caller]
    pub fn build(&self) -> Report {
        let report = self.link(&self.link_line());
        report.assert_route("split");
        report
    }

    #[track_caller]
    pub fn build_from_nothing(&self) {
        let report = self.build();
        assert!(report.lowered >= 3 && report.reused == 0, "{report:?}");
    }

    /// A hash of the program's code objects, which is short enough to print.
    pub fn code(&self) -> u64 {
        let code_objects = kiln_harness::code_objects(&self.path("app"));
        assert!(!code_objects.is_empty());
        BuildHasherDefault::<DefaultHasher>::new().hash_one(code_objects)
    }

    /// A value of `kiln stats --json`, by its JSON pointer.
    #[track_caller]
    pub fn statistic(&self, pointer: &str) -> Value {
        let stats: Value =
            serde_json::from_str(&stdout(&self.run(&self.kiln().args(["stats", "--json"])))).unwrap();
        stats.pointer(pointer).cloned().unwrap_or_else(|| panic!("no {pointer} in {stats}"))
    }

    #[track_caller]
    pub fn counter(&self, pointer: &str) -> u64 {
        self.statistic(pointer).as_u64().unwrap()
    }
}
