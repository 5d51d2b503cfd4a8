//! The daemon and its workers, as real processes with a real toolchain.

#![allow(clippy::unwrap_used)]

mod access;
mod chaos;
mod daemon;
mod farm;
mod hook;
mod identity;
mod on_demand;
mod rig;
mod scene;
mod shared_home;
mod status;
mod terms;
mod waiting;
