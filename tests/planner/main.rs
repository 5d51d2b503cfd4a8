//! The index, the planner and the join, driven directly with a real toolchain.

#![allow(clippy::unwrap_used)]

mod generator;
mod host_programs;
mod index;
mod join_check;
mod workbench;
