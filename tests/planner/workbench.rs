//! A scratch folder in which to run LLVM's programs, and jobs, without a daemon.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use kiln_harness::{llvm_tool, succeed};
use kiln_ir::Module;
use kiln_job::{Action, Content, Job};
use kiln_plan::InputModule;
use tempfile::TempDir;

pub struct Workbench {
    folder: TempDir,
    llvm: u32,
}

impl Workbench {
    pub fn new(llvm: u32) -> Self {
        Self { folder: TempDir::new().unwrap(), llvm }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Returns what the program printed, on both streams.
    pub fn run(&self, program: &str, args: impl IntoIterator<Item = impl AsRef<std::ffi::OsStr>>) -> Vec<u8> {
        let output =
            succeed(Command::new(llvm_tool(self.llvm, program)).args(args).current_dir(self.folder.path()));
        [output.stdout, output.stderr].concat()
    }

    /// Runs a job of [`kiln_job::Method::Programs`], and returns its output and its diagnostics.
    pub fn job(&self, job: &Job) -> (Vec<u8>, Vec<u8>) {
        let Action::Programs(steps) = &job.action else { panic!("{job:?} needs libLLVM") };
        for input in &job.inputs {
            let Content::InMemory { bytes, .. } = &input.content else { panic!("{input:?} is not at hand") };
            self.write(&input.name, bytes);
        }
        let diagnostics =
            steps.iter().flat_map(|step| self.run(step.tool.program_name(), &step.args)).collect();
        (self.read(&job.outputs[0]), diagnostics)
    }

    /// IR as a person might write it, put in the form in which LLVM prints it.
    pub fn printed(&self, text: &str) -> Vec<u8> {
        self.write("written.ll", text);
        self.run("opt", ["-S", "written.ll"])
    }
}

pub fn input(name: &str, printed: &[u8], lazy: bool) -> InputModule {
    InputModule { name: name.into(), module: Arc::new(Module::index(name, printed).unwrap()), lazy }
}

/// `KILN_TEST_SEEDS=N` runs N seeds in place of the few that CI does.
pub fn seeds(quick: u64) -> std::ops::Range<u64> {
    0..std::env::var("KILN_TEST_SEEDS").map_or(quick, |count| count.parse().unwrap())
}
