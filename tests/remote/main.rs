//! Remote caches, export files, Remote Execution engines, `deploy/` and the packages, against real
//! servers on loopback.

#![allow(clippy::unwrap_used)]

mod deploy;
mod execution;
mod export;
mod packages;
mod project;
mod relay;
mod servers;
mod stores;
