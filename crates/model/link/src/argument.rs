//! The parts of the stock linker's command, with every file named by its content.

use kiln_digest::Digest;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Argument {
    /// One word of the command line, such as `-shared` or `--whole-archive`.
    Word(String),
    /// A word that ends in the path of a file that the linker reads: `prefix`, then the path.
    FileOption { prefix: String, file: File },
    /// Bitcode or an object.
    Input(File),
    /// An archive's members.
    Archive(Vec<File>),
    /// The one input is the IR text of a compile's front end, and these steps come before the linker's.
    Compile(CompileSteps),
}

/// Their options as the driver gave them, less those that name a file or act in the front end.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct CompileSteps {
    pub compiler: Vec<String>,
    /// Empty unless the compiler stops at assembly.
    pub assembler: Vec<String>,
    /// A step besides the assembler reads the assembly.
    pub keeps_assembly: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct File {
    /// What the user calls it, such as `physics.o` or `libm.a(sin.o)`. Not part of any key.
    pub name: String,
    pub digest: Digest,
}

impl Argument {
    pub fn files(&self) -> &[File] {
        match self {
            Self::Word(_) | Self::Compile(_) => &[],
            Self::FileOption { file, .. } | Self::Input(file) => std::slice::from_ref(file),
            Self::Archive(members) => members,
        }
    }
}
