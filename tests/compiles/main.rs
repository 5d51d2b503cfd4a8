//! `KILN_COMPILES=1`: a compile through kiln is the stock compile, and an edit costs one kernel.

#![allow(clippy::unwrap_used)]

mod bitcode;
mod builds;
mod caching;
mod cases;
mod commands;
mod diagnostics;
mod fixture;
mod nvidia;
mod reports;
