//! What the end-to-end tests share. Everything here panics on failure, with what went wrong.
//!
//! ```ignore
//! let sandbox = kiln_harness::sandbox!();
//! let hip = Compiler::hip(19);
//! sandbox.write("a.hip", "__global__ void k(int* p) { *p = 1; } int main() {}");
//! let objects = sandbox.compile(&hip, &["a.hip"]);
//! sandbox.run(&hip.link(&objects, "stock"));
//! sandbox.link(&hip.link(&objects, "app")).assert_route("split");
//! kiln_harness::compare(&sandbox.path("stock"), &sandbox.path("app"));
//! ```
//!
//! # Invariants
//!
//! - A missing tool fails a test. Nothing is skipped.
//! - Each sandbox has a `KILN_DIR`, and so a daemon and a cache, of its own.

mod case;
mod case_compiles;
mod command;
mod compare;
mod compiler;
mod directives;
mod disassembly;
mod machine;
mod outside_readers;
mod references;
mod report;
mod reservations;
mod sandbox;
mod tools;
mod variant;
mod wait;

pub use case::{Case, Outcome, run_case, try_variant};
pub use case_compiles::Compiled;
pub use command::{Line, stderr, stdout, succeed};
pub use compare::{code_objects, compare, execute, execution_faults, faults, read_everything};
pub use compiler::Compiler;
pub use directives::{case_names, variants_on};
pub use machine::{Grid, Observation};
pub use report::Report;
pub use sandbox::Sandbox;
pub use tools::{cuda_path, device_libraries, llvm_tool, program, tool};
pub use variant::{Family, Model, Toolchain};
pub use wait::{wait_for, wait_until};

/// A [`Sandbox`] for the programs that Cargo built for this test.
#[macro_export]
macro_rules! sandbox {
    () => {
        $crate::Sandbox::new(env!("CARGO_BIN_EXE_kiln"))
    };
}
