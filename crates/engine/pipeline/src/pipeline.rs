//! The routes, in order.

use std::sync::Arc;

use kiln_job::{Cache, Executor};
use kiln_link::{DeviceLink, LinkOutcome, Linked, Progress};
use kiln_reason::{Detours, GivenUp};
use tokio::sync::watch;

use crate::backend::Backend;
use crate::error::{PipelineError, SplitError};
use crate::indexes::Indexes;
use crate::linking::Linking;
use crate::{known, reproducer, split, whole};

pub struct Pipeline {
    executor: Arc<dyn Executor>,
    cache: Arc<dyn Cache>,
    backends: Vec<Box<dyn Backend>>,
    indexes: Indexes,
}

impl Pipeline {
    /// `executor` must cache its results in `cache`.
    pub fn new(executor: Arc<dyn Executor>, cache: Arc<dyn Cache>, backends: Vec<Box<dyn Backend>>) -> Self {
        Self { executor, cache, backends, indexes: Indexes::default() }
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
        let linking = Linking::new(&*self.executor, &*self.cache, link, client, progress);
        let mut detours = Detours::default();
        let mut outcome = match split::link(&linking, &self.backends, &self.indexes, &mut detours).await {
            Ok(mut linked) => {
                linked.report.detours = detours;
                LinkOutcome::Linked(linked)
            }
            Err(error) => {
                let reproducer = match &error {
                    SplitError::JobFailed(failed) => reproducer::store(&*self.cache, failed).await.ok(),
                    _ => None,
                };
                detours.push(GivenUp::Split, error.into_reason()?);
                whole::link(&linking, detours, reproducer).await?
            }
        };
        if let LinkOutcome::Linked(linked) = &outcome
            && linked.report.detours.are_repeatable()
        {
            known::remember(&linking, linked).await?;
        }
        match &mut outcome {
            LinkOutcome::Linked(Linked { diagnostics, .. }) => {
                *diagnostics = whole::with_file_names(link, std::mem::take(diagnostics))
            }
            LinkOutcome::Failed(failure) => {
                failure.diagnostics = whole::with_file_names(link, std::mem::take(&mut failure.diagnostics))
            }
            LinkOutcome::Declined(_) => {}
        }
        Ok(outcome)
    }
}
