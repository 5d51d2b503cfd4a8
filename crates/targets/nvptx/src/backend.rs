//! What the pipeline asks of a target, for NVIDIA GPUs.

use async_trait::async_trait;
use bytes::Bytes;
use kiln_job::{Content, Job, Method, Tool, Trait};
use kiln_link::{DeviceLink, Linker, Passes, Product, Recipe};
use kiln_pipeline::{Backend, SplitError, Units, Way};
use kiln_plan::TargetRules;
use kiln_reason::{Detours, Reason};

use crate::jobs;
use crate::rules::{EARLY_RULES, RULES};

pub struct Nvptx;

#[async_trait]
impl Backend for Nvptx {
    fn serves(&self, link: &DeviceLink) -> bool {
        link.command.linker() == Linker::NvlinkWrapper && link.target.triple.starts_with("nvptx")
    }

    fn rules(&self, link: &DeviceLink) -> &'static TargetRules {
        if link.release_has(Trait::MakesRelativeTables) { &EARLY_RULES } else { &RULES }
    }

    fn known_warnings(&self) -> &'static [&'static str] {
        // One that has a place in the PTX starts with that.
        &["ptxas warning : "]
    }

    fn best_way(&self, _: &DeviceLink, recipe: &Recipe, _: &mut Detours) -> Result<Way, Reason> {
        match (recipe.passes, recipe.product) {
            (Passes::LinkTime, Product::Object) => {
                Ok(Way { method: Method::Programs, function_units: false })
            }
            _ => Err(Reason::NotALink),
        }
    }

    async fn lower(&self, units: &Units<'_>, recipe: &Recipe, _: Way) -> Result<Vec<Bytes>, SplitError> {
        let linking = units.linking;
        linking.require_tools(&[Tool::Ptxas, Tool::Nvlink])?;
        let lower = |unit| async move {
            let job =
                jobs::lower(&linking.link.toolchain, linking.link.converters(), recipe, units.text(unit));
            let success = units.run(unit, &job).await?;
            units.warn(unit, &success.diagnostics);
            linking.output(&success).await
        };
        units.lower_all(lower).await
    }

    async fn join(&self, units: &Units<'_>, recipe: &Recipe, cubins: Vec<Bytes>) -> Result<Job, SplitError> {
        Ok(jobs::link(&units.linking.link.toolchain, recipe, cubins.into_iter().map(Content::in_memory)))
    }
}
