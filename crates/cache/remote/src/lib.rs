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
//! - Nothing is created in a shared store before the first upload.
//! - No error repeats a URL, a header or a server's page, any of which may hold a secret.

mod build_log;
mod cache;
mod entry;
mod export;
mod folder;
mod keys;
mod line;
mod location;
mod objects;
mod probe;
mod s3;
mod store;
#[cfg(test)]
mod tests;
mod transport;
mod web;

pub use build_log::BuildLog;
pub use cache::RemoteCache;
pub use export::{Transfer, export, import};
pub use location::{RemoteSettings, SettingsError};
pub use store::{RemoteCounters, RemoteStore};
