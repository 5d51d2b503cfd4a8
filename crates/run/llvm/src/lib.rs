//! Runs [`LibraryTask`]s on a toolchain's own libLLVM, through its stable C interface.
//!
//! Starting one of LLVM's programs costs more than lowering a small kernel does, so a resident
//! process loads the library once. LLVM writes to standard error and may exit or abort at any
//! time: give it a process of its own.
//!
//! # Invariants
//!
//! - No result depends on what the process ran before. A target machine that a module may have marked
//!   is not used again, and a task whose [`Options`] don't suit is refused.
//! - All `unsafe` code is in `ffi.rs`.

#[allow(unsafe_code)]
mod ffi;
mod marks;
mod options;
mod rejected;

use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::path::Path;

use kiln_job::{LibraryTask, Trait};

use crate::ffi::{Api, Module, TargetMachine};
use crate::marks::marks_its_machine;
pub use crate::options::Options;
pub use crate::rejected::Rejected;
use crate::rejected::reject;

#[derive(Debug, thiserror::Error)]
#[error("cannot use this libLLVM: {0}")]
pub struct LoadError(#[from] libloading::Error);

pub struct Llvm {
    api: &'static Api,
    /// By triple, processor, features and level. Setting one up takes as long as a small kernel.
    machines: HashMap<(Vec<u8>, String, String, u8), TargetMachine>,
    options: Options,
}

impl Llvm {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        let api = Api::load(path)?;
        let switches = api.release.is_some_and(|release| release.has(Trait::TakesOptionsAgain));
        Ok(Self { api, machines: HashMap::new(), options: Options::new(switches) })
    }

    pub fn options(&self) -> &Options {
        &self.options
    }

    pub fn run(&mut self, task: &LibraryTask, input: &[u8]) -> Result<Vec<u8>, Rejected> {
        match task {
            LibraryTask::Disassemble => text(&self.api.context().read_bitcode(input)?),
            LibraryTask::Lower { cpu, features, passes, codegen_level, .. } => {
                self.set_options(task)?;
                let context = self.api.context();
                let module = context.read_text(input)?;

                let level = codegen_level.unwrap_or(2);
                let key = (!marks_its_machine(input, codegen_level.is_some()))
                    .then(|| (module.triple(), cpu.clone(), features.clone(), level));
                let known = key.as_ref().and_then(|key| self.machines.remove(key));
                let machine = known.map_or_else(|| module.target_machine(cpu, features, level), Ok)?;
                // Unbuffered, each register in these lists takes several system calls.
                let prints_lists = self.options.prints_clobbers();
                prints_lists.then(|| self.api.buffer_errors());
                module.run_passes(if passes.is_empty() { "verify" } else { passes }, &machine)?;
                let output = if codegen_level.is_some() { module.object(&machine)? } else { text(&module)? };
                prints_lists.then(|| self.api.buffer_errors());
                self.machines.extend(key.map(|key| (key, machine)));
                Ok(output)
            }
        }
    }

    fn set_options(&mut self, task: &LibraryTask) -> Result<(), Rejected> {
        if !self.options.suit(task) {
            return Err(reject("this process has already run with other LLVM options"));
        }
        self.options.adopt(task).map_or(Ok(()), |words| self.api.set_options(&words))
    }
}

fn text(module: &Module<'_>) -> Result<Vec<u8>, Rejected> {
    let print = || -> io::Result<Vec<u8>> {
        let (mut file, mut text) = (tempfile::tempfile()?, Vec::new());
        module.print(&file);
        file.rewind()?;
        file.read_to_end(&mut text)?;
        Ok(text)
    };
    print().map_err(|error| reject(&error.to_string()))
}
