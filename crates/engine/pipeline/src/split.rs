//! The `split` route: index, plan, lower, join.

use std::time::Duration;

use kiln_job::Method;
use kiln_link::{Linked, Recipe, Split};
use kiln_plan::PlanSettings;
use kiln_reason::{Detours, GivenUp, Reason};

use crate::backend::{Backend, Way};
use crate::error::SplitError;
use crate::index;
use crate::indexes::Indexes;
use crate::linking::Linking;
use crate::units::Units;

/// The join ends its link, so it goes ahead of other links' lowering.
const JOIN_ESTIMATE: Duration = Duration::from_secs(3600);

/// Tries the finest plan and the fastest method, and then the plainest of each.
pub async fn link(
    linking: &Linking<'_>,
    backends: &[Box<dyn Backend>],
    indexes: &Indexes,
    detours: &mut Detours,
) -> Result<Linked, SplitError> {
    let (backend, recipe, mut way) = begin(linking, backends, detours).map_err(SplitError::Unsplittable)?;
    loop {
        let reason = match attempt(linking, backend, indexes, recipe, &mut way).await {
            Err(error @ (SplitError::Refused(_) | SplitError::JobFailed(_)))
                if way.function_units || way.method == Method::Library =>
            {
                error.into_reason()?
            }
            result => return result,
        };
        if std::mem::take(&mut way.function_units) {
            detours.push(GivenUp::FunctionUnits, reason);
        } else {
            way.method = Method::Programs;
            detours.push(GivenUp::Library, reason);
        }
    }
}

fn begin<'a>(
    linking: &Linking<'a>,
    backends: &'a [Box<dyn Backend>],
    detours: &mut Detours,
) -> Result<(&'a dyn Backend, &'a Recipe, Way), Reason> {
    let link = linking.link;
    if link.split == Split::Never {
        return Err(Reason::ExactBytes);
    }
    let backend = backends.iter().find(|backend| backend.serves(link));
    let backend = backend.ok_or_else(|| Reason::NoBackEnd { triple: link.target.triple.clone() })?;
    let recipe = link.command.recipe()?;
    Ok((&**backend, recipe, backend.best_way(link, recipe, detours)?))
}

/// Clears the way's function units if the plan has none.
async fn attempt(
    linking: &Linking<'_>,
    backend: &dyn Backend,
    indexes: &Indexes,
    recipe: &Recipe,
    way: &mut Way,
) -> Result<Linked, SplitError> {
    if way.method == Method::Programs {
        let converters = linking.link.converters();
        linking.require_tools(&[converters.assembler, converters.disassembler])?;
    }
    let settings = PlanSettings {
        rules: backend.rules(linking.link),
        optimises_calls: recipe.optimiser_level() >= 2,
        function_units: std::mem::take(&mut way.function_units),
    };
    let mut stages = Vec::new();
    let inputs = linking.stage("index", &mut stages, index::inputs(linking, indexes, way.method)).await?;
    let planning = Units::plan(linking, inputs, settings);
    let units = linking.stage("plan", &mut stages, planning).await?;
    way.function_units = units.plan.has_function_units();

    let objects = linking.stage("lower", &mut stages, backend.lower(&units, recipe, *way)).await?;
    let warnings = units.warnings(&objects, backend.known_warnings()).map_err(SplitError::Unsplittable)?;
    let join = async {
        let job = backend.join(&units, recipe, objects).await?;
        // What the linker objects to here, such as an undefined symbol, no other split would mend.
        linking.run(&job, "the join", JOIN_ESTIMATE).await.map_err(|error| match error {
            SplitError::JobFailed(failed) if !failed.failure.crashed() => {
                SplitError::Unsplittable(failed.reason())
            }
            other => other,
        })
    };
    let joined = linking.stage("join", &mut stages, join).await?;
    Ok(units.finish(joined, warnings, stages).await)
}
