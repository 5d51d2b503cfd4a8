//! The routes, in order.

use std::sync::Arc;

use kiln_job::{Cache, Executor};
use kiln_link::{DeviceLink, LinkOutcome, Linked, Progress, Recipe, Split};
use kiln_reason::{Detours, GivenUp, Reason};
use tokio::sync::watch;

use crate::backend::Backend;
use crate::error::{PipelineError, SplitError};
use crate::indexes::Indexes;
use crate::linking::Linking;
use crate::split::Inputs;
use crate::{compile, history, known, reproducer, split, whole};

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
        history::return_to(&*self.cache, link).await;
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
        let mut outcome = match self.split(&linking, &mut detours).await {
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
                if link.command.is_compile() {
                    return Ok(LinkOutcome::Declined(detours));
                }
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

    async fn split(&self, linking: &Linking<'_>, detours: &mut Detours) -> Result<Linked, SplitError> {
        let (backend, recipe) = self.begin(linking.link).map_err(SplitError::Unsplittable)?;
        if linking.link.command.is_compile() {
            compile::compile(linking, backend, recipe, detours).await
        } else {
            split::link(linking, backend, recipe, Inputs::OfCommand(&self.indexes), detours).await
        }
    }

    fn begin<'a>(&self, link: &'a DeviceLink) -> Result<(&dyn Backend, &'a Recipe), Reason> {
        if link.split == Split::Never {
            return Err(Reason::ExactBytes);
        }
        let backend = self.backends.iter().find(|backend| backend.serves(link));
        let backend = backend.ok_or_else(|| Reason::NoBackEnd { triple: link.target.triple.clone() })?;
        Ok((&**backend, link.command.recipe()?))
    }
}
