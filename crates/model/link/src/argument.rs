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
            Self::Word(_) => &[],
            Self::FileOption { file, .. } | Self::Input(file) => std::slice::from_ref(file),
            Self::Archive(members) => members,
        }
    }
}
