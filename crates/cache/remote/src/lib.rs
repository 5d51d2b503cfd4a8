//! Two ways to make a fresh machine's cache warm, each a wrapper round a [`kiln_job::Cache`].
//!
//! A [`RemoteCache`] puts a shared store behind the local one. A [`BuildLog`] notes what a build
//! uses, and moves exactly that as one file. Both carry the same entries: a record with its blobs.
//!
//! # Invariants
//!
//! - A shared store that is slow, broken or damaged gives misses. It never fails a link.
//! - An entry depends on no other, so any may be deleted at any time.
//! - An entry is checked against its checksum before it reaches the local cache.

mod build_log;
mod cache;
mod entry;
mod export;
mod keys;
mod location;
mod patience;
mod store;

pub use build_log::BuildLog;
pub use cache::RemoteCache;
pub use export::{Transfer, export, import};
pub use location::{RemoteSettings, SettingsError};
pub use store::{RemoteCounters, RemoteStore};
