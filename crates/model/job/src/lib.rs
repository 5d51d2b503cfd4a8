//! Jobs, and the two interfaces between the link pipeline and everything that does I/O for it:
//! an [`Executor`] runs jobs and a [`Cache`] remembers results.
//!
//! # Invariants
//!
//! - A job is a pure function of its key, which covers the tools that the job uses and no others.
//! - Nothing here names a path, so equal work has equal keys on every machine.
//! - A [`ToolchainId`] is computed in the same way by every release.

mod cache;
mod content;
mod converters;
mod executor;
mod identity;
mod job;
mod release;
mod toolchain;

pub use cache::{Cache, CacheError, Record, parts_key};
pub use content::Content;
pub use converters::Converters;
pub use executor::{
    ENGINE_WORKER, ExecuteError, Executor, Failure, Outcome, Request, Run, Source, Success, is_crash,
};
pub use identity::{Identity, Manifest, ProgramDigests, WrongManifest};
pub use job::{Action, Input, Job, LibraryTask, PRINT_CLOBBERS, Step};
pub use release::{Release, Trait};
pub use toolchain::{Method, Tool, ToolchainId};
