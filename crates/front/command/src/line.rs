//! A command line, whose words may hold any bytes.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use kiln_offload::response_file;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CommandLine {
    pub program: OsString,
    pub arguments: Vec<OsString>,
}

impl CommandLine {
    pub fn new(program: impl Into<OsString>, arguments: Vec<OsString>) -> Self {
        Self { program: program.into(), arguments }
    }

    /// The program's file name.
    pub fn name(&self) -> &str {
        file_name(Path::new(&self.program))
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.arguments);
        command
    }

    /// The same command with its response files read.
    pub fn expanded(&self) -> Result<Self, response_file::ExpandError> {
        Ok(Self::new(&self.program, response_file::expand(&self.arguments)?))
    }

    /// The arguments, with those inside `-Wl,` and after `-Xlinker` as words of their own.
    pub fn with_linker_words(&self) -> Result<Self, response_file::ExpandError> {
        let mut words = Vec::new();
        for word in self.arguments.iter().filter(|word| *word != "-Xlinker") {
            match word.after("-Wl,") {
                Some(list) => words.extend(list.split_at_each(b',').map(OsString::from)),
                None => words.push(word.clone()),
            }
        }
        Self::new(&self.program, words).expanded()
    }

    pub fn has(&self, word: &str) -> bool {
        self.arguments.iter().any(|argument| argument == word)
    }

    /// Whether a linker's words, with their response files read, ask for an object and no program. GNU's
    /// linkers take a long option after one dash, or cut short.
    pub fn links_partially(&self) -> bool {
        let names = self.arguments.iter().filter_map(|word| word.to_str()?.strip_prefix('-'));
        let mut names = names.map(|name| name.trim_start_matches('-'));
        names
            .any(|name| ["r", "i", "Ur"].contains(&name) || name.len() > 3 && "relocatable".starts_with(name))
    }

    pub fn has_prefix(&self, prefix: &str) -> bool {
        self.joined(prefix).next().is_some()
    }

    /// What follows `prefix` in each word that starts with it.
    pub fn joined(&self, prefix: &str) -> impl Iterator<Item = &OsStr> {
        self.arguments.iter().filter_map(move |word| word.after(prefix))
    }

    /// The values of an option, given as `OPTION VALUE` or as `joined_prefix` and the value.
    pub fn values(&self, option: &str, joined_prefix: &str) -> Vec<&OsStr> {
        let (mut words, mut values) = (self.arguments.iter(), Vec::new());
        while let Some(word) = words.next() {
            values.extend(if word == option {
                words.next().map(AsRef::as_ref)
            } else {
                word.after(joined_prefix)
            });
        }
        values
    }

    pub fn output(&self) -> Option<&Path> {
        let (mut words, mut output) = (self.arguments.iter(), None);
        while let Some(word) = words.next() {
            let joined = || {
                word.after("-o")
                    .filter(|rest| !["bj", "pt-", "rphan"].iter().any(|long| rest.starts_with(long)))
            };
            output = match word.to_str() {
                Some("-o" | "--output") => words.next().map(AsRef::as_ref),
                _ => word.after("--output=").or_else(joined).or(output),
            };
        }
        output.map(Path::new)
    }
}

/// Text operations on words, which need not be UTF-8.
pub trait Word {
    fn after(&self, prefix: &str) -> Option<&OsStr>;
    fn split_at_each(&self, separator: u8) -> impl Iterator<Item = &OsStr>;

    fn starts_with(&self, prefix: &str) -> bool {
        self.after(prefix).is_some()
    }
}

impl Word for OsStr {
    fn after(&self, prefix: &str) -> Option<&OsStr> {
        self.as_bytes().strip_prefix(prefix.as_bytes()).map(OsStr::from_bytes)
    }

    fn split_at_each(&self, separator: u8) -> impl Iterator<Item = &OsStr> {
        self.as_bytes().split(move |&byte| byte == separator).map(OsStr::from_bytes)
    }
}

/// Empty if it is not UTF-8, which no name that kiln looks for is.
pub fn file_name(path: &Path) -> &str {
    path.file_name().and_then(OsStr::to_str).unwrap_or_default()
}

/// The folders in a variable such as `PATH`.
pub fn folders_in(variable: &str) -> Vec<PathBuf> {
    env::var_os(variable).map(|list| env::split_paths(&list).collect()).unwrap_or_default()
}

/// The files that a program's name can mean, in the order in which a shell tries them.
pub fn programs_named(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let folders = if name.as_bytes().contains(&b'/') { vec![PathBuf::new()] } else { folders_in("PATH") };
    let executable = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
    };
    folders.into_iter().map(move |folder| folder.join(name)).filter(executable)
}
