//! An [`Executor`](kiln_job::Executor) for Buildbarn, BuildGrid, NativeLink, BuildBuddy and any other
//! engine that speaks the Remote Execution API v2.
//!
//! Each step of a job is one action. The toolchain is among the action's inputs, so the engine's
//! workers need nothing installed, and cannot run any other toolchain than the job's.
//!
//! # Invariants
//!
//! - It runs only jobs that are made of programs, and only on toolchains that it has been offered.
//! - A program's verdict is an outcome, and the engine's own trouble is an error, so that the caller
//!   can run the job elsewhere.

mod blob;
mod engine;
mod executor;
mod operation;
mod settings;
mod step;
mod storage;
#[cfg(test)]
mod tests;
mod toolchain;

pub use executor::RemoteExecutor;
pub use settings::{EngineSettings, SettingsError};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
