//! Jobs, and the two interfaces between the link pipeline and everything that does I/O for it:
//! an [`Executor`] runs jobs and a [`Cache`] remembers results.

mod cache;
mod content;
mod executor;
mod job;
mod toolchain;

pub use cache::{Cache, CacheError, Record, parts_key};
pub use content::Content;
pub use executor::{ExecuteError, Executor, Failure, Outcome, Request, Run, Source, Success};
pub use job::{Action, Input, Job, LibraryTask, PRINT_CLOBBERS, Step};
pub use toolchain::{Method, Tool, ToolchainId};
