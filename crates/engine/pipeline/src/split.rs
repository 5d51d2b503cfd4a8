//! The `split` route of a link: index, plan, lower, join.

use kiln_job::Method;
use kiln_link::{Linked, Passes, Recipe};
use kiln_plan::{InputModule, PlanSettings};
use kiln_reason::{Detours, GivenUp};

use crate::backend::{Backend, Way};
use crate::error::SplitError;
use crate::history::Round;
use crate::index;
use crate::indexes::Indexes;
use crate::linking::{JOIN_ESTIMATE, Linking};
use crate::units::Units;

pub enum Inputs<'a> {
    /// The command's files, whose indexes may be among these.
    OfCommand(&'a Indexes),
    /// What a compile's optimiser has made.
    Optimised(InputModule),
}

/// Tries the finest plan and the fastest method, and then the plainest of each.
pub async fn link(
    linking: &Linking<'_>,
    backend: &dyn Backend,
    recipe: &Recipe,
    inputs: Inputs<'_>,
    detours: &mut Detours,
) -> Result<Linked, SplitError> {
    let mut way = backend.best_way(linking.link, recipe, detours).map_err(SplitError::Unsplittable)?;
    loop {
        let reason = match attempt(linking, backend, &inputs, recipe, &mut way).await {
            Err(SplitError::NeedsTruePositions(reason)) if way.neutral_positions => {
                detours.push(GivenUp::NeutralPositions, reason);
                way.neutral_positions = false;
                continue;
            }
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

/// Clears the way's function units if the plan has none.
async fn attempt(
    linking: &Linking<'_>,
    backend: &dyn Backend,
    inputs: &Inputs<'_>,
    recipe: &Recipe,
    way: &mut Way,
) -> Result<Linked, SplitError> {
    if way.method == Method::Programs {
        let converters = linking.link.converters();
        linking.require_tools(&[converters.assembler, converters.disassembler])?;
    }
    let rules = backend.rules(linking.link);
    let infers_late = rules.work_group.is_some_and(|rules| rules.ghost_section.is_some());
    let settings = PlanSettings {
        rules,
        neutral_positions: way.neutral_positions,
        optimises_calls: recipe.optimiser_level() >= 2 && (recipe.passes != Passes::None || infers_late),
        function_units: std::mem::take(&mut way.function_units),
    };
    let mut stages = Vec::new();
    let units = loop {
        let inputs = match inputs {
            Inputs::OfCommand(indexes) => {
                linking.stage("index", &mut stages, index::inputs(linking, indexes, *way)).await?
            }
            Inputs::Optimised(module) => vec![module.clone()],
        };
        let planning = Units::plan(linking, Round::Link, move || kiln_plan::plan(&inputs, settings));
        let units = linking.stage("plan", &mut stages, planning).await?;
        // Once no table is lifted, none is exposed.
        let Some(table) = units.plan.exposed_table() else { break units };
        tracing::info!(table, "the optimiser must see a table, so all go through text");
        way.lifts_tables = false;
    };
    way.function_units = units.plan.has_function_units();

    let objects = linking.stage("lower", &mut stages, backend.lower(&units, recipe, *way)).await?;
    let warnings = units.warnings(&objects, backend.known_warnings()).map_err(SplitError::Unsplittable)?;
    let join = async {
        let job = backend.join(&units, recipe, objects).await?;
        // The linker leaves a core free for the review.
        let (joined, review) = tokio::join!(linking.run(&job, "the join", JOIN_ESTIMATE), units.review());
        // What the linker objects to here, such as an undefined symbol, no other split would mend.
        let joined = joined.map_err(|error| match error {
            SplitError::JobFailed(failed) if !failed.failure.crashed() => {
                SplitError::Unsplittable(failed.reason())
            }
            other => other,
        })?;
        Ok::<_, SplitError>((joined, review?))
    };
    let (joined, review) = linking.stage("join", &mut stages, join).await?;
    let diagnostics = [&warnings[..], &joined.diagnostics].concat();
    Ok(Linked { code_object: joined.outputs[0], diagnostics, report: units.report(review, stages).await })
}
