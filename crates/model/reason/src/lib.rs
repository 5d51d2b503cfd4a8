//! Why a link took a plainer route than the best one.
//!
//! Whoever decides that makes a [`Reason`], and it stays that type through the daemon, the cache and
//! the protocol, up to the report.
//!
//! # Invariants
//!
//! - Nothing reads a reason's text but a person. Counters and scripts know it by its kind.
//! - A reason of a kind that this release doesn't know keeps its text.

mod detour;
mod reason;
mod table;

pub use detour::{Detour, Detours, GivenUp};
pub use reason::{Parts, Reason};
pub use table::Symbol;
