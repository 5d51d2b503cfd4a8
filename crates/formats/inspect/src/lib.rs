//! Shows, compares and judges the GPU code in linked files: `kiln inspect`, `kiln verify` and budgets.
//!
//! # Invariants
//!
//! - It judges from the files alone, and shares no code with the planner or the back ends.
//! - Text from a file is made printable before it reaches a terminal.

pub mod budget;
mod compare;
mod comparison_text;
mod fatbin;
mod find;
pub mod inspect;
mod listing;
mod text;
pub mod verify;

pub use compare::{Comparison, Figures, KernelComparison, TargetComparison, compare};
pub use find::{DeviceCode, Embedded, Found, find};
pub use text::demangle;
