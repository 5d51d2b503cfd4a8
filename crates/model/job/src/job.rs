//! A job: files in, a toolchain's work, files out. It is a pure function of its key.

use kiln_digest::{Digest, KeyBuilder};
use serde::{Deserialize, Serialize};

use crate::{Content, Identity, Tool};

/// The LLVM option that makes a back end list the registers that each function leaves changed.
pub const PRINT_CLOBBERS: &str = "-print-regusage";

/// Runs in an empty folder that holds only its inputs. File names are plain: no folders.
#[derive(Clone, Debug)]
pub struct Job {
    pub toolchain: Identity,
    pub action: Action,
    pub inputs: Vec<Input>,
    /// The files that a successful run leaves.
    pub outputs: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Action {
    /// Run each step in turn, stopping at the first that fails.
    Programs(Vec<Step>),
    /// Turn the one input into the one output with the toolchain's libLLVM.
    Library(LibraryTask),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Step {
    pub tool: Tool,
    pub args: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum LibraryTask {
    /// Bitcode to IR text.
    Disassemble,
    /// IR text to an object file, or to optimised IR text.
    Lower {
        cpu: String,
        features: String,
        /// A pass pipeline, as `opt -passes` takes it. Empty for none.
        passes: String,
        /// `None` stops after the passes, and gives IR text.
        codegen_level: Option<u8>,
        /// LLVM's own options, as `-mllvm` takes them. They last for the life of a process.
        options: Vec<String>,
    },
}

#[derive(Clone, Debug)]
pub struct Input {
    pub name: String,
    pub content: Content,
}

impl Step {
    pub fn new(tool: Tool, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { tool, args: args.into_iter().map(Into::into).collect() }
    }
}

impl Action {
    /// Covers as much of the toolchain as decides the result.
    pub fn tools_digest(&self, toolchain: &Identity) -> Digest {
        match self {
            Self::Programs(steps) => toolchain.digest_of(steps.iter().map(|step| step.tool)),
            Self::Library(_) => toolchain.digest_of([toolchain.linker()]),
        }
    }
}

impl Job {
    /// A job that turns one file into another.
    pub fn single(toolchain: &Identity, action: Action, input: &str, content: Content, output: &str) -> Self {
        Self {
            toolchain: toolchain.clone(),
            action,
            inputs: vec![Input { name: input.into(), content }],
            outputs: vec![output.into()],
        }
    }

    pub fn key(&self) -> Digest {
        let mut key = KeyBuilder::for_result("job");
        key.digest(self.action.tools_digest(&self.toolchain));
        match &self.action {
            Action::Programs(steps) => {
                key.text("programs").number(steps.len() as u64);
                for step in steps {
                    key.text(step.tool.program_name()).texts(&step.args);
                }
            }
            Action::Library(LibraryTask::Disassemble) => {
                key.text("disassemble");
            }
            Action::Library(LibraryTask::Lower { cpu, features, passes, codegen_level, options }) => {
                key.text("lower")
                    .texts(&[cpu, features, passes])
                    .bytes(codegen_level.as_slice())
                    .texts(options);
            }
        }
        key.number(self.inputs.len() as u64);
        for input in &self.inputs {
            key.text(&input.name).digest(input.content.identity());
        }
        key.texts(&self.outputs).finish()
    }
}
