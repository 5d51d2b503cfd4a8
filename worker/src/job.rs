//! A job as the worker holds it, and the toolchain's verdict on it, told from this machine's troubles.

use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use bytes::Bytes;
use kiln_job::{Action, ToolchainId};
use rustix::process::Signal;

use crate::child;

/// As LLVM, C++, the C library, the loader and Rust put it.
const OUT_OF_MEMORY: [&str; 6] = [
    "out of memory",
    "bad_alloc",
    "Cannot allocate memory",
    "cannot map zero-fill",
    "failed to map segment",
    "memory allocation of",
];

/// A job with the bytes of all its inputs.
pub struct FetchedJob {
    pub toolchain: ToolchainId,
    pub action: Action,
    pub inputs: Vec<(String, Bytes)>,
    pub outputs: Vec<String>,
}

/// What the toolchain made of a job.
pub struct Verdict {
    pub outputs: Result<Vec<Bytes>, ExitStatus>,
    pub diagnostics: Vec<u8>,
}

/// Why there is no verdict.
#[derive(Debug)]
pub enum Stop {
    Refused(String),
    Lost(String),
}

impl Stop {
    pub fn toolchain_changed() -> Self {
        Self::Lost("the toolchain's files changed".into())
    }
}

impl<E: std::error::Error> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Lost(error.to_string())
    }
}

impl Verdict {
    /// As for any crash, the link goes on by a plainer way, and does not remember that it had to.
    pub fn crash(diagnostics: Vec<u8>) -> Self {
        Self { outputs: Err(ExitStatus::from_raw(Signal::ABORT.as_raw())), diagnostics }
    }

    fn failed_saying(&self, phrases: &[&str]) -> Option<String> {
        let text = String::from_utf8_lossy(self.outputs.as_ref().err().map(|_| &self.diagnostics)?);
        text.lines().find(|line| phrases.iter().any(|phrase| line.contains(phrase))).map(Into::into)
    }

    /// The kernel kills such a process without a word.
    pub fn ran_out_of_memory(&self) -> bool {
        self.outputs.as_ref().is_err_and(|status| status.signal() == Some(Signal::KILL.as_raw()))
            || self.failed_saying(&OUT_OF_MEMORY).is_some()
    }

    /// A failure that another machine would not have.
    pub fn machine_fault(&self) -> Option<Stop> {
        let phrases = [
            child::FAULT,
            "error while loading shared libraries",
            "No space left on device",
            "Disk quota exceeded",
        ];
        let forbidden = || self.failed_saying(&["Permission denied", "Could not find incbin file"]);
        self.failed_saying(&phrases).map(Stop::Lost).or_else(|| forbidden().map(Stop::Refused))
    }
}
