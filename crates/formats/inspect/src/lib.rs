//! Shows, compares and judges the GPU code in linked files: `kiln inspect`, `kiln verify` and budgets.
//!
//! # Invariants
//!
//! - It judges from the files alone, and shares no code with the planner or the back ends.
//! - Text from a file is made printable before it reaches a terminal.

pub mod budget;
mod compare;
mod compare_kernel;
mod comparison_text;
mod fatbin;
mod find;
mod finding;
pub mod inspect;
mod kernel_name;
mod listing;
mod matching;
mod screen;
mod text;
pub mod verify;

pub use compare::{Comparison, TargetComparison, compare, compare_files, compare_files_by};
pub use compare_kernel::{Figures, KernelComparison};
pub use find::{DeviceCode, Embedded, Found, find};
pub use kiln_names::demangle;
pub use matching::Matching;
pub use screen::Screen;
