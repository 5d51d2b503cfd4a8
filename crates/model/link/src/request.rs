//! What a front end asks for.

use std::collections::BTreeSet;
use std::fmt;

use kiln_digest::{Digest, KeyBuilder};
use kiln_job::{Identity, Method, Tool};
use serde::{Deserialize, Serialize};

/// One run of a device linker, with every file named by its content.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeviceLink {
    pub toolchain: Identity,
    /// The programs that the toolchain has.
    pub tools: BTreeSet<Tool>,
    pub method: Method,
    pub target: Target,
    /// [`Tool::Lld`] or [`Tool::NvlinkWrapper`].
    pub linker: Tool,
    /// The stock linker's arguments in order, less the output and anything that names a path.
    pub arguments: Vec<Argument>,
    pub split: Split,
    /// The absolute path of what the user is building. It ties a link to the one before it, for
    /// timings and explanations, and is not part of any result's key.
    pub output: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Argument {
    /// One word of the command line, such as `-shared` or `--whole-archive`.
    Word(String),
    /// A word that ends in the path of a file that the linker reads: `prefix`, then the path.
    FileOption { prefix: String, file: File },
    /// Bitcode or an object.
    Input(File),
    /// An archive's members. `--whole-archive` words around it keep their meaning.
    Archive(Vec<File>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct File {
    /// What the user calls it, such as `physics.o` or `libm.a(sin.o)`. Not part of any key.
    pub name: String,
    pub digest: Digest,
}

/// How finely a link may be cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Split {
    /// Not at all: the stock link's bytes.
    Never,
    Kernels,
    KernelsAndFunctions,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub triple: String,
    pub id: TargetId,
}

/// A processor and its features, such as `gfx90a:xnack+` or `sm_90`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TargetId(pub String);

impl TargetId {
    pub fn processor(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(processor, _)| processor)
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Argument {
    pub fn files(&self) -> &[File] {
        match self {
            Self::Word(_) => &[],
            Self::FileOption { file, .. } | Self::Input(file) => std::slice::from_ref(file),
            Self::Archive(members) => members,
        }
    }
}

impl DeviceLink {
    pub fn files(&self) -> impl Iterator<Item = &File> {
        self.arguments.iter().flat_map(Argument::files)
    }

    /// Covers everything that decides the code object's bytes.
    pub fn key(&self) -> Digest {
        let mut key = KeyBuilder::for_result("device link");
        key.digest(self.toolchain.id().0).number(self.method as u64).number(self.split as u64);
        key.texts(&[&self.target.triple, &self.target.id.0, self.linker.program_name()]);
        for argument in &self.arguments {
            match argument {
                Argument::Word(word) => key.text("word").text(word),
                Argument::FileOption { prefix, .. } => key.text("file option").text(prefix),
                Argument::Input(_) => key.text("input"),
                Argument::Archive(members) => key.text("archive").number(members.len() as u64),
            };
            for file in argument.files() {
                key.digest(file.digest);
            }
        }
        key.finish()
    }
}
