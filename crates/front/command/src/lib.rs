//! Reads the commands of a build: whether one can hold a device link or compile, and a device linker's own
//! command into a link that can be done anywhere.
//!
//! # Invariants
//!
//! - It starts no program but to identify a toolchain, and writes nothing.
//! - A word may hold any bytes, or none, and is never changed.
//! - What it can't show to be portable is left to the user's own linker, with a reason.

mod compile_triage;
mod device_link;
mod driver_options;
mod host_inputs;
mod identified;
mod input;
mod line;
mod outer;
mod triage;

pub use compile_triage::{Compile, CompileTriage, may_compile, triage_compile};
pub use device_link::{LoadedLink, Local, Portable, Reading, is_for_amd_gpu, read};
pub use driver_options::{plan_shows_everything, spelt_by_driver, unshown_option};
pub use host_inputs::{host_inputs, lacks_a_library};
pub use identified::{Identified, identified};
pub use input::{InputFile, Member};
pub use line::{CommandLine, Word, file_name, folders_in, programs_named};
pub use outer::Outer;
pub use triage::{Candidate, Triage, triage};
