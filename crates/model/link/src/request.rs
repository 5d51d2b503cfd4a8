//! What a front end asks for.

use std::collections::BTreeSet;

use kiln_digest::{Digest, KeyBuilder};
use kiln_job::{Converters, Identity, Method, Release, Tool, Trait};

use crate::argument::Argument;
use crate::command::LinkCommand;
use crate::target::Target;

/// One run of a device linker, with every file named by its content.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeviceLink {
    pub toolchain: Identity,
    /// `None` if the linker doesn't say, and from a client of release 0.1.
    pub release: Option<Release>,
    /// The programs that the toolchain has.
    pub tools: BTreeSet<Tool>,
    pub method: Method,
    pub target: Target,
    pub command: LinkCommand,
    pub split: Split,
    /// The absolute path of what the user is building. It ties a link to the one before it, for
    /// timings and explanations, and is not part of any result's key.
    pub output: String,
}

/// How finely a link may be cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Split {
    /// Not at all: the stock link's bytes.
    Never,
    Kernels,
    KernelsAndFunctions,
}

impl DeviceLink {
    pub fn release_has(&self, wanted: Trait) -> bool {
        self.release.is_some_and(|release| release.has(wanted))
    }

    pub fn converters(&self) -> Converters {
        Converters::among(&self.tools)
    }

    /// Covers everything that decides the code object's bytes.
    pub fn key(&self) -> Digest {
        let mut key = KeyBuilder::for_result("device link");
        key.digest(self.toolchain.id().0).number(self.method as u64).number(self.split as u64);
        key.number(self.release.map_or(0, |release| release.0.into()));
        key.texts(&[&self.target.triple, &self.target.id.0, self.command.linker().tool().program_name()]);
        for argument in self.command.arguments() {
            match argument {
                Argument::Word(word) => key.text("word").text(word),
                Argument::FileOption { prefix, .. } => key.text("file option").text(prefix),
                Argument::Input(_) => key.text("input"),
                Argument::Compile(steps) => key
                    .text("compile")
                    .texts(&steps.compiler)
                    .texts(&steps.assembler)
                    .number(steps.keeps_assembly.into()),
                Argument::Archive(members) => key.text("archive").number(members.len() as u64),
            };
            for file in argument.files() {
                key.digest(file.digest);
            }
        }
        key.finish()
    }
}
