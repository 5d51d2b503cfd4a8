//! Shows that the device code that kiln makes is right, and that the cache never changes it.

#![allow(clippy::unwrap_used)]

mod caching;
mod cases;
mod constants;
mod debug_builds;
mod detection;
mod gpu_suite;
mod inspecting;
mod other_toolchains;
mod pinned;
mod random_edits;
mod source_view;
mod tables;
mod verifying;
mod warnings;
