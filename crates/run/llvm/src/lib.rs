//! Runs [`LibraryTask`]s on a toolchain's own libLLVM, through its stable C interface.
//!
//! Starting one of LLVM's programs costs more than lowering a small kernel does, so a resident
//! process loads the library once. LLVM writes to standard error and may exit or abort at any
//! time: give it a process of its own.
//!
//! # Invariants
//!
//! - No result depends on what the process ran before. A target machine that a module may have marked
//!   is not used again, and a task with other options than the first is refused.
//! - All `unsafe` code is in `ffi.rs`.

#[allow(unsafe_code)]
mod ffi;
mod marks;
mod rejected;

use std::collections::HashMap;
use std::io::{self, Read, Seek};
use std::path::Path;

use kiln_job::{LibraryTask, PRINT_CLOBBERS};

use crate::ffi::{Api, Module, TargetMachine};
use crate::marks::marks_its_machine;
pub use crate::rejected::Rejected;
use crate::rejected::reject;

#[derive(Debug, thiserror::Error)]
#[error("cannot use this libLLVM: {0}")]
pub struct LoadError(#[from] libloading::Error);

pub struct Llvm {
    api: &'static Api,
    /// By triple, processor, features and level. Setting one up takes as long as a small kernel.
    machines: HashMap<(Vec<u8>, String, String, u8), TargetMachine>,
    /// LLVM's options are global, and can be set only once.
    options: Option<Vec<String>>,
}

impl Llvm {
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        Ok(Self { api: Api::load(path)?, machines: HashMap::new(), options: None })
    }

    pub fn run(&mut self, task: &LibraryTask, input: &[u8]) -> Result<Vec<u8>, Rejected> {
        match task {
            LibraryTask::Disassemble => text(&self.api.context().read_bitcode(input)?),
            LibraryTask::Lower { cpu, features, passes, codegen_level, options } => {
                self.set_options(options)?;
                let context = self.api.context();
                let module = context.read_text(input)?;

                let level = codegen_level.unwrap_or(2);
                let key = (!marks_its_machine(input))
                    .then(|| (module.triple(), cpu.clone(), features.clone(), level));
                let known = key.as_ref().and_then(|key| self.machines.remove(key));
                let machine = known.map_or_else(|| module.target_machine(cpu, features, level), Ok)?;
                // Unbuffered, each register in these lists takes several system calls.
                let prints_lists = options.iter().any(|option| option == PRINT_CLOBBERS);
                prints_lists.then(|| self.api.buffer_errors());
                module.run_passes(if passes.is_empty() { "verify" } else { passes }, &machine)?;
                let output = if codegen_level.is_some() { module.object(&machine)? } else { text(&module)? };
                prints_lists.then(|| self.api.buffer_errors());
                self.machines.extend(key.map(|key| (key, machine)));
                Ok(output)
            }
        }
    }

    fn set_options(&mut self, options: &[String]) -> Result<(), Rejected> {
        match &self.options {
            Some(set) if set == options => Ok(()),
            Some(_) => Err(reject("this process has already run with other LLVM options")),
            None => {
                self.options = Some(options.to_vec());
                self.api.set_options(options)
            }
        }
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
