//! The daemon and its workers, as real processes with a real toolchain.

#![allow(clippy::unwrap_used)]

mod access;
mod browser;
mod chaos;
mod daemon;
mod farm;
mod hook;
mod identity;
mod on_demand;
mod page;
mod rig;
mod scene;
mod shared_home;
mod small_jobs;
mod status;
mod terms;
mod traffic;
mod waiting;
mod waiting_processes;
