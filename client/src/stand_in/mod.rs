//! kiln in the place of one of the driver's own programs.
//!
//! clang looks for its programs in `COMPILER_PATH` first. kiln puts a folder there whose `lld`,
//! `clang-linker-wrapper` and so on are links to itself. That reaches the driver through any
//! wrapper script, which runs once and as it always does. Each stand-in asks the driver that started
//! it for the real program, does that program's job, and leaves its account for the outer kiln.
//!
//! A user can make such a link too, and name it as the device linker. There is then no outer kiln.

mod folder;
pub mod linker_wrapper;
mod real_program;
mod role;
mod serve;
mod wrapper_abilities;
mod wrapper_lto;

pub use folder::StandIns;
pub use real_program::is_kiln;
pub use role::Role;
pub use serve::{serve, serve_for};
