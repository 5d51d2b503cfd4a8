//! Remote caches, export files, Remote Execution engines, `deploy/` and the packages, against real
//! servers on loopback.

#![allow(clippy::unwrap_used)]

mod deploy;
mod entries;
mod execution;
mod export;
mod folders;
mod lines;
mod packages;
mod project;
mod relay;
mod s3;
mod servers;
mod stores;
mod web;
