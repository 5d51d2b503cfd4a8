//! Splits a link for an NVIDIA GPU.

use kiln_job::{Content, Method, Tool};
use kiln_link::Linked;
use kiln_nvptx::Lowerer;
use kiln_plan::PlanSettings;

use super::units::Units;
use super::{link_objects, require_tools};
use crate::index;
use crate::session::{Session, SplitError};

pub async fn link(session: &Session<'_>) -> Result<Linked, SplitError> {
    let lowerer =
        Lowerer::new(session.link).map_err(|reason| SplitError::Unsplittable(reason.to_string()))?;
    require_tools(session, &[Tool::LlvmAs, Tool::LlvmDis, Tool::Ptxas, Tool::Nvlink])?;
    let mut stages = Vec::new();
    let files: Vec<_> = lowerer.inputs.iter().map(|file| (file.clone(), false)).collect();
    let inputs =
        session.stage("index", &mut stages, index::inputs(session, Method::Programs, &files)).await?;

    let options = PlanSettings { rules: &kiln_nvptx::RULES, function_units: false };
    let units = session.stage("plan", &mut stages, Units::plan(session, inputs, options)).await?;

    let (units_ref, lowerer_ref) = (&units, &lowerer);
    let lower = move |unit| async move {
        let success = units_ref.run(unit, &lowerer_ref.lower(units_ref.text(unit, String::new()))).await?;
        units_ref.warn(unit, &success.diagnostics);
        units_ref.session.output(&success).await
    };
    let cubins = session.stage("lower", &mut stages, units.lower_all(lower)).await?;

    let job = lowerer.link(cubins.into_iter().map(Content::in_memory));
    let joined = session.stage("join", &mut stages, link_objects(session, &job)).await?;
    Ok(units.finish(joined, stages).await)
}
