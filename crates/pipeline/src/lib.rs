//! Runs one device link by the first route that is sound for it.

mod known;
mod session;
mod whole;

use std::sync::Arc;

use kiln_job::{Cache, CacheError, ExecuteError, Executor};
use kiln_link::{DeviceLink, LinkOutcome, Linked, Progress};
use tokio::sync::watch;

use crate::session::Session;

/// kiln failed, which says nothing about the link.
#[derive(Debug, thiserror::Error)]
pub enum PipelineError {
    #[error(transparent)]
    Execute(#[from] ExecuteError),
    #[error(transparent)]
    Cache(#[from] CacheError),
}

pub struct Pipeline {
    executor: Arc<dyn Executor>,
    cache: Arc<dyn Cache>,
}

impl Pipeline {
    /// `executor` must cache its results in `cache`.
    pub fn new(executor: Arc<dyn Executor>, cache: Arc<dyn Cache>) -> Self {
        Self { executor, cache }
    }

    /// The result of an equal link, if there was one. It needs none of the link's files.
    pub async fn known(&self, link: &DeviceLink) -> Option<Linked> {
        known::recall(&*self.cache, link).await
    }

    /// Every file of `link` must be in the cache. Dropping the future cancels the link.
    pub async fn link(
        &self,
        link: &DeviceLink,
        client: u64,
        progress: &watch::Sender<Progress>,
    ) -> Result<LinkOutcome, PipelineError> {
        let session = Session::new(self, link, client, progress);
        let outcome = whole::link(&session, "exact bytes were asked for".into()).await?;
        if let LinkOutcome::Linked(linked) = &outcome {
            known::remember(&*self.cache, link, linked).await?;
        }
        Ok(outcome)
    }
}
