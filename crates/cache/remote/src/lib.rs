//! Two ways to make a fresh machine's cache warm, each a wrapper round a [`kiln_job::Cache`].
//!
//! A [`RemoteCache`] puts a shared store behind the local one. A [`BuildLog`] notes what a build
//! uses, and moves exactly that as one file. Both carry the same entries: a record with its blobs.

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
pub use export::{Transfer, TransferError};
pub use location::{Settings, SettingsError};
pub use store::{Counters, RemoteStore};
