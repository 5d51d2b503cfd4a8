//! Tests of the shape of kiln's source: imports, layers, vendors' names and how each crate opens.
//!
//! # Invariants
//!
//! - It reads the source and depends on none of it, so it builds quickly, even when kiln doesn't.
//! - Each check also runs on a small made-up input that it must refuse.

#![cfg(test)]

mod circles;
mod layers;
mod module_tree;
mod openings;
mod resolve;
mod vendors;
mod workspace;
