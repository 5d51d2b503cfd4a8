//! What the pipeline asks of a target, for NVIDIA GPUs.

use async_trait::async_trait;
use bytes::Bytes;
use kiln_job::{Content, Job, Method, Tool, Trait};
use kiln_link::{DeviceLink, Linker, Product, Recipe};
use kiln_pipeline::{Backend, SplitError, Units, Way};
use kiln_plan::{Plan, TargetRules};
use kiln_reason::{Detours, Reason};

use crate::rules::{COMPILE_RULES, EARLY_COMPILE_RULES, EARLY_RULES, RULES, SYSTEM_CALLS};
use crate::{jobs, whole_programs};

pub struct Nvptx;

#[async_trait]
impl Backend for Nvptx {
    fn serves(&self, link: &DeviceLink) -> bool {
        let makes_bitcode = link.command.recipe().is_ok_and(|recipe| recipe.product == Product::Bitcode);
        (makes_bitcode || link.command.linker() == Linker::NvlinkWrapper)
            && link.target.triple.starts_with("nvptx")
    }

    fn rules(&self, link: &DeviceLink) -> &'static TargetRules {
        match (link.command.is_compile(), link.release_has(Trait::MakesRelativeTables)) {
            (false, false) => &RULES,
            (false, true) => &EARLY_RULES,
            (true, false) => &COMPILE_RULES,
            (true, true) => &EARLY_COMPILE_RULES,
        }
    }

    fn known_warnings(&self) -> &'static [&'static str] {
        // One that has a place in the PTX starts with that.
        &["ptxas warning : "]
    }

    fn internalises(&self, _: &Recipe) -> bool {
        false
    }

    fn best_way(&self, _: &DeviceLink, _: &Recipe, _: &mut Detours) -> Result<Way, Reason> {
        Ok(Way {
            method: Method::Programs,
            function_units: false,
            neutral_positions: false,
            lifts_tables: false,
        })
    }

    async fn lower(&self, units: &Units<'_>, recipe: &Recipe, _: Way) -> Result<Vec<Bytes>, SplitError> {
        let (linking, link) = (units.linking, units.linking.link);
        linking.require_tools(&[Tool::Ptxas, Tool::Nvlink])?;
        if link.command.is_compile() {
            check_compile(&units.plan).map_err(SplitError::Unsplittable)?;
        }
        let lower = |unit| async move {
            let job = if link.command.is_compile() {
                jobs::generate(link, recipe, units.text(unit))
            } else {
                jobs::lower(&link.toolchain, link.converters(), recipe, units.text(unit))
            };
            let success = units.run(unit, &job).await?;
            units.warn(unit, &success.diagnostics);
            linking.output(&success).await
        };
        units.lower_all(lower).await
    }

    async fn join(&self, units: &Units<'_>, recipe: &Recipe, cubins: Vec<Bytes>) -> Result<Job, SplitError> {
        if units.linking.link.command.is_compile() {
            whole_programs::check(&cubins).map_err(SplitError::Unsplittable)?;
        }
        Ok(jobs::link(&units.linking.link.toolchain, recipe, cubins.into_iter().map(Content::in_memory)))
    }

    fn assembly(&self, link: &DeviceLink, recipe: &Recipe, text: Content) -> Option<Job> {
        (recipe.product == Product::ObjectAndAssembly).then(|| jobs::assembly(link, recipe, text))
    }
}

fn check_compile(plan: &Plan) -> Result<(), Reason> {
    let refuse =
        |symbol: &str, what: &str| Err(Reason::NotSliced { symbol: symbol.into(), what: what.into() });
    // In a whole program `ptxas` picks its own conventions for calls, which two units would have to share.
    if let Some(function) = plan.escaping_function() {
        return refuse(function, "is called through a pointer that several kernels may hold");
    }
    // `ptxas` has a verdict on that in a whole program, and none in a unit.
    let undefined = plan.undefined_symbols().find(|name| !SYSTEM_CALLS.contains(name));
    undefined.map_or(Ok(()), |symbol| refuse(symbol, "is not defined"))
}
