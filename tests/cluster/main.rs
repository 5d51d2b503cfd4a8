//! Workers on demand, through a real Slurm and through plain launchers, and a worker's scratch folder.

#![allow(clippy::unwrap_used)]

#[allow(dead_code, reason = "the service tests use the rest")]
#[path = "../service/hook.rs"]
mod hook;
#[allow(dead_code, reason = "the service tests use the rest")]
#[path = "../service/rig.rs"]
mod rig;

mod launchers;
mod login;
mod on_slurm;
mod scratch;
mod slurm;
