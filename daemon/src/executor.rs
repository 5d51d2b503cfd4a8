//! Each of these adds one thing to the executor that it wraps. A job passes through [`Merging`],
//! [`Caching`], [`EngineFirst`] if there is an engine, and [`Retry`], and then reaches the scheduler.

mod caching;
mod engine;
mod merging;
mod retry;

pub use caching::Caching;
pub use engine::EngineFirst;
pub use merging::Merging;
pub use retry::Retry;
