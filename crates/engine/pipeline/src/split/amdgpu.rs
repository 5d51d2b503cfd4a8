//! Splits a link for an AMD GPU.

use bytes::Bytes;
use kiln_amdgpu::{Lowerer, Options, Refusal, Stage, UnitObject};
use kiln_job::{Content, Method, Tool};
use kiln_link::{Linked, Split};
use kiln_plan::{PlanSettings, UnitId, UnitKind};

use super::function_units::{FunctionUnits, calibrate};
use super::units::Units;
use super::{link_objects, require_tools};
use crate::index;
use crate::session::{Session, SplitError, compute};

impl From<Refusal> for SplitError {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal.to_string())
    }
}

/// Tries the finest plan and the fastest method, and then the plainest of each.
pub async fn link(session: &Session<'_>) -> Result<Linked, SplitError> {
    let link = session.link;
    let options = Options::of(link).map_err(|refusal| SplitError::Unsplittable(refusal.to_string()))?;
    let can_optimise_alone = link.method == Method::Library || link.tools.contains(&Tool::Opt);
    let mut function_units =
        link.split == Split::KernelsAndFunctions && options.allow_function_units() && can_optimise_alone;
    let mut lowerer = Lowerer { toolchain: &link.toolchain, method: link.method, options: &options };
    let mut setbacks = Vec::new();
    loop {
        let result = attempt(session, lowerer, &mut function_units).await;
        let has_plainer = function_units || lowerer.method == Method::Library;
        let cause = match result {
            Ok(mut linked) => {
                linked.report.reason = setbacks.join("; ");
                return Ok(linked);
            }
            Err(SplitError::Refused(reason)) if has_plainer => reason,
            Err(SplitError::JobFailed(failed)) if has_plainer => failed.to_string(),
            Err(error) => return Err(error),
        };
        if std::mem::take(&mut function_units) {
            setbacks.push(format!("function units were given up: {cause}"));
        } else {
            lowerer.method = Method::Programs;
            setbacks.push(format!("libLLVM was given up for the programs: {cause}"));
        }
    }
}

/// Clears `function_units` if the plan has none.
async fn attempt(
    session: &Session<'_>,
    lowerer: Lowerer<'_>,
    function_units: &mut bool,
) -> Result<Linked, SplitError> {
    if lowerer.method == Method::Programs {
        require_tools(session, &[Tool::LlvmAs, Tool::LlvmDis])?;
    }
    let mut stages = Vec::new();
    let inputs = session
        .stage("index", &mut stages, index::inputs(session, lowerer.method, &lowerer.options.inputs))
        .await?;

    let plan = |function_units| {
        Units::plan(session, inputs.clone(), PlanSettings { function_units, rules: &kiln_amdgpu::RULES })
    };
    let mut units = session.stage("plan", &mut stages, plan(*function_units)).await?;
    let mut calibration = None;
    if units.plan.has_function_units() {
        calibration = calibrate(&units, lowerer).await?;
        if calibration.is_none() {
            units = plan(false).await?;
        }
    }
    *function_units = calibration.is_some();

    let functions = calibration.map(|calibration| FunctionUnits::new(&units, lowerer, calibration));
    let objects = session
        .stage("lower", &mut stages, units.lower_all(|unit| lower(&units, lowerer, functions.as_ref(), unit)))
        .await?;
    drop(functions);

    let joined = session.stage("join", &mut stages, join(&units, lowerer, objects)).await?;
    Ok(units.finish(joined, stages).await)
}

async fn lower(
    units: &Units<'_>,
    mut lowerer: Lowerer<'_>,
    functions: Option<&FunctionUnits<'_>>,
    unit: UnitId,
) -> Result<Bytes, SplitError> {
    if let Some(functions) = functions.filter(|functions| functions.involve(unit)) {
        return functions.object(unit).await;
    }
    let planned = &units.plan.units[unit];
    // Through the C interface, constructors would land in `.ctors`, where nothing looks for them.
    if planned.has_constructors() {
        require_tools(units.session, &[Tool::LlvmAs])?;
        lowerer.method = Method::Programs;
    }
    let keep_unused = units.sources[unit].has_spare_functions;
    if keep_unused && lowerer.method == Method::Programs {
        require_tools(units.session, &[Tool::Opt])?;
    }
    let success = units
        .run(unit, &lowerer.lower(Stage::Whole { keep_unused }, units.text(unit, String::new())))
        .await?;
    // The back end objects to LDS in a function that no kernel calls, and none calls these.
    if planned.kernels > 0 || planned.has_constructors() || matches!(planned.kind, UnitKind::Data) {
        kiln_amdgpu::check_diagnostics(&success.diagnostics)?;
        units.warn(unit, &success.diagnostics);
    }
    units.session.output(&success).await
}

async fn join(
    units: &Units<'_>,
    lowerer: Lowerer<'_>,
    objects: Vec<Bytes>,
) -> Result<kiln_job::Success, SplitError> {
    let (plan, sources) = (units.plan.clone(), units.sources.clone());
    let archive = compute(move || {
        let parts =
            plan.units.iter().zip(sources.iter()).zip(&objects).map(|((unit, source), bytes)| UnitObject {
                bytes,
                renaming: &source.renaming,
                calls_indirectly: unit.calls_indirectly,
                dynamic_lds_address: unit.dynamic_lds_address,
            });
        kiln_amdgpu::join(&parts.collect::<Vec<_>>()).map(|archive| Content::in_memory(archive.into()))
    });
    let archive = archive
        .await?
        .map_err(|refusal| SplitError::Refused(format!("the join's check refused the split: {refusal}")))?;
    link_objects(units.session, &lowerer.link(archive)).await
}
