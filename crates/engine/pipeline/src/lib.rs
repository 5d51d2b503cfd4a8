//! Runs one device link by the first route that is sound for it.

mod history;
mod index;
mod known;
mod reproducer;
mod session;
mod split;
mod whole;

use std::sync::Arc;

use kiln_job::{Cache, CacheError, ExecuteError, Executor};
use kiln_link::{DeviceLink, LinkOutcome, Linked, Progress, Split};
use tokio::sync::watch;

use crate::index::Indexes;
use crate::session::{Session, SplitError};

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
    indexes: Indexes,
}

impl Pipeline {
    /// `executor` must cache its results in `cache`.
    pub fn new(executor: Arc<dyn Executor>, cache: Arc<dyn Cache>) -> Self {
        Self { executor, cache, indexes: Indexes::default() }
    }

    /// The result of an equal link, if there was one. It needs none of the link's files.
    pub async fn known(&self, link: &DeviceLink) -> Option<Linked> {
        let mut linked = known::recall(&*self.cache, link).await?;
        linked.diagnostics = whole::with_file_names(link, linked.diagnostics);
        Some(linked)
    }

    /// Every file of `link` must be in the cache. Dropping the future cancels the link.
    pub async fn link(
        &self,
        link: &DeviceLink,
        client: u64,
        progress: &watch::Sender<Progress>,
    ) -> Result<LinkOutcome, PipelineError> {
        let session = Session::new(self, link, client, progress);
        let split = match link.split {
            Split::Never => {
                Err(SplitError::Unsplittable("the stock link's exact bytes were asked for".into()))
            }
            Split::Kernels | Split::KernelsAndFunctions => split::link(&session).await,
        };
        // A crash may not happen again, so the route that it forced is not remembered.
        let is_repeatable =
            !matches!(&split, Err(SplitError::JobFailed(failed)) if failed.failure.exit_code.is_none());
        let mut outcome = match split {
            Ok(linked) => LinkOutcome::Linked(linked),
            Err(SplitError::Kiln(error)) => return Err(error),
            Err(SplitError::Unsplittable(reason) | SplitError::Refused(reason)) => {
                whole::link(&session, reason, None).await?
            }
            Err(SplitError::JobFailed(failed)) => {
                let reproducer = reproducer::store(&*self.cache, &failed).await.ok();
                whole::link(&session, failed.to_string(), reproducer).await?
            }
        };
        if let LinkOutcome::Linked(linked) = &outcome
            && is_repeatable
        {
            known::remember(&session, linked).await?;
        }
        let diagnostics = match &mut outcome {
            LinkOutcome::Linked(linked) => &mut linked.diagnostics,
            LinkOutcome::Failed(failure) => &mut failure.diagnostics,
        };
        *diagnostics = whole::with_file_names(link, std::mem::take(diagnostics));
        Ok(outcome)
    }
}
