//! Every way into kiln, against real toolchains. Each case asserts its route.
#![allow(clippy::unwrap_used)]

mod budgets;
mod build_systems;
mod command_lines;
mod doctor;
mod failures;
mod fixture;
mod fortran;
mod head_start;
mod linker_wrapper;
mod old_driver;
mod options;
mod releases;
mod rocm;
mod stand_ins;
mod subcommands;
mod toolchains;
mod verifying;
mod wrap;
