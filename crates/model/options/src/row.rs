//! One row of a linker's table.

/// What an option does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    // It picks inputs.
    Library,
    LibraryFolder,
    /// Whether `-l` passes over shared libraries from here on.
    StaticOnly(bool),
    WholeArchive(bool),
    /// It opens or closes a run of objects that are linked only if they are needed.
    Lazy(bool),
    Group(bool),

    // It tunes each unit.
    Processor,
    Features,
    Level,
    CodegenLevel,
    Debug,
    /// Its value is one of LLVM's own options: see [`llvm_effect`](crate::llvm_effect).
    Llvm(Carrier),

    // It acts at the join, and changes nothing that LTO keeps or generates.
    Shared,
    /// Its value names the machine.
    Emulation,
    Join,

    /// It changes only the output and the diagnostics, but may need the whole program to do so.
    WholeProgram,
    /// The same, and its value is a file that the linker reads.
    Reads(Readable),

    // It names a place on the user's machine.
    Output,
    DependencyFile,
    CudaFolder,
    /// It names a plugin that other linkers need for LTO, and this one never opens.
    UnusedPlugin,

    /// It writes another file, prints a report or loads code.
    Outside,
    Unknown,
}

/// The option that hands another to LLVM. lld reads all those of one kind before the next.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Carrier {
    PluginOpt,
    Mllvm,
}

/// What a file must hold for its content to be all that matters of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Readable {
    Anything,
    /// Where a version has a name, the output's own name is written beside it.
    UnnamedVersion,
}

impl Readable {
    pub fn admits(self, content: &[u8]) -> bool {
        self == Self::Anything || content.trim_ascii_start().starts_with(b"{")
    }
}

/// Options that share an effect, parted by white space. Each is spelt as `--help` would:
///
/// | spelling | matches |
/// | --- | --- |
/// | `-shared` | the word, with one dash or two |
/// | `--no-pie` | the word, with two dashes |
/// | `-wrap=` | `-wrap=VALUE`, and `-wrap VALUE` |
/// | `-u_` | `-u VALUE` |
/// | `--lto-O*` | any word that starts so; the rest is the value |
///
/// A name of one letter takes one dash. The longest match wins, as it does in LLVM.
pub type Row<E = Effect> = (E, &'static str);
