//! The programs that kiln can stand in for.

use kiln_command::{CommandLine, Word};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Under the name `lld` or `ld.lld`.
    Lld,
    NvlinkWrapper,
    LinkerWrapper,
    Bundler,
    ClampLink,
}

impl Role {
    /// The programs to stand in for. `ld.lld` is not among these, since it may be the host's linker.
    pub const OF_OFFLOADING: &[&str] = &["lld", "clang-linker-wrapper", "clang-offload-bundler"];
    pub const OF_DEVICE_LINKS: &[&str] = &["lld"];
    pub const OF_DIRECT_LINKS: &[&str] = &["ld.lld", "clang-nvlink-wrapper"];

    pub fn named(name: &str) -> Option<Self> {
        match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-') {
            "lld" | "ld.lld" => Some(Self::Lld),
            "clang-nvlink-wrapper" => Some(Self::NvlinkWrapper),
            "clang-linker-wrapper" => Some(Self::LinkerWrapper),
            "clang-offload-bundler" => Some(Self::Bundler),
            "clamp-link" => Some(Self::ClampLink),
            _ => None,
        }
    }

    /// The role in which this process was started, if not as `kiln`.
    pub fn of(own: &CommandLine) -> Option<Self> {
        // `--ld-path=kiln` starts it under its own name, with a linker's options.
        let first = own.arguments.first();
        let as_linker =
            first.is_some_and(|word| word.starts_with("@") || word.starts_with("-") && own.has("-o"));
        Self::named(own.name()).or(as_linker.then_some(Self::Lld))
    }
}
