//! Command lines as values, so that one link can be run by stock and by kiln.

use std::ffi::{OsStr, OsString};
use std::process::{Command, Output};

/// A program, its arguments and extra variables.
#[derive(Clone, Debug)]
pub struct Line {
    pub words: Vec<OsString>,
    pub variables: Vec<(OsString, OsString)>,
}

impl Line {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self { words: vec![program.as_ref().into()], variables: Vec::new() }
    }

    pub fn arg(self, word: impl AsRef<OsStr>) -> Self {
        self.args([word])
    }

    pub fn args(mut self, words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.words.extend(words.into_iter().map(|word| word.as_ref().into()));
        self
    }

    pub fn env(mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.variables.push((name.as_ref().into(), value.as_ref().into()));
        self
    }

    /// This line as the arguments of `launcher`.
    pub fn after(&self, mut launcher: Line) -> Self {
        launcher.variables.extend(self.variables.iter().cloned());
        launcher.args(&self.words)
    }
}

/// Runs `command` to its end, and fails the test unless it exits with 0.
#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    assert!(
        output.status.success(),
        "{command:?}: {}\n{}{}",
        output.status,
        stdout(&output),
        stderr(&output)
    );
    output
}

pub fn stdout(output: &Output) -> String {
    String::from_utf8_lossy(&output.stdout).into_owned()
}

pub fn stderr(output: &Output) -> String {
    String::from_utf8_lossy(&output.stderr).into_owned()
}

/// A temporary file, for a program that can't read `bytes` in any other way.
pub(crate) fn scratch_file(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().expect("a temporary file");
    std::fs::write(&file, bytes).expect("room for a temporary file");
    file
}
