//! What the pipeline asks of a target, for AMD GPUs.

use async_trait::async_trait;
use bytes::Bytes;
use kiln_job::{Content, Job, Method, Tool, Trait};
use kiln_link::{DeviceLink, Linker, LlvmEffect, Passes, Recipe, Split};
use kiln_offload::is_amd_triple;
use kiln_pipeline::{Backend, SplitError, Units, Way, compute, tables_of};
use kiln_plan::{TargetRules, UnitId, UnitKind};
use kiln_reason::{Detours, GivenUp, Reason};

use crate::function_units::FunctionUnits;
use crate::jobs::{self, Lowerer, Stage};
use crate::join::{UnitObject, join};
use crate::kernel_id;
use crate::rules::{LATE_RULES, RULES};

pub struct Amdgpu;

#[async_trait]
impl Backend for Amdgpu {
    fn serves(&self, link: &DeviceLink) -> bool {
        link.command.linker() == Linker::Lld && is_amd_triple(&link.target.triple)
    }

    fn rules(&self, link: &DeviceLink) -> &'static TargetRules {
        if link.release_has(Trait::InfersLate) { &LATE_RULES } else { &RULES }
    }

    fn known_warnings(&self) -> &'static [&'static str] {
        // llvm/lib/Target/AMDGPU/AMDGPUAsmPrinter.cpp
        &["failed to meet occupancy target"]
    }

    fn internalises(&self, recipe: &Recipe) -> bool {
        let mut settings = recipe.llvm_options.iter().filter_map(|option| {
            option.word.trim_start_matches('-').strip_prefix("amdgpu-internalize-symbols")
        });
        recipe.passes == Passes::PerModule
            && matches!(settings.next_back(), Some("" | "=1" | "=true" | "=True" | "=TRUE"))
    }

    fn best_way(&self, link: &DeviceLink, recipe: &Recipe, detours: &mut Detours) -> Result<Way, Reason> {
        let mut method = link.method;
        let for_programs = [LlvmEffect::TunesPrograms, LlvmEffect::TunesLinker];
        if let (Method::Library, Some(option)) =
            (method, for_programs.into_iter().find_map(|effect| recipe.llvm_option_that(effect)))
        {
            detours.push(GivenUp::Library, Reason::OptionNeedsPrograms { option: option.into() });
            method = Method::Programs;
        }
        // They need an inliner, and LDS and calls left as LLVM has them by default.
        let function_units = link.split == Split::KernelsAndFunctions
            && recipe.passes == Passes::LinkTime
            && !link.release_has(Trait::InfersLate)
            && (method == Method::Library || link.tools.contains(&Tool::Opt))
            && recipe.optimiser_level() >= 2
            && recipe.codegen_level != Some(0)
            && recipe.llvm_option_that(LlvmEffect::TunesCalls).is_none();
        Ok(Way { method, function_units, neutral_positions: true, lifts_tables: true })
    }

    async fn lower(&self, units: &Units<'_>, recipe: &Recipe, way: Way) -> Result<Vec<Bytes>, SplitError> {
        let has_spares = units.sources.iter().any(|source| source.has_spare_functions);
        let has_constructors = units.plan.units.iter().any(|unit| unit.has_constructors());
        let runs_opt = (way.function_units || has_spares)
            && (way.method == Method::Programs || has_spares && has_constructors);
        let opt_features =
            if runs_opt { jobs::features_for_opt(recipe, &units.plan)? } else { &recipe.features };
        let (toolchain, converters) = (&units.linking.link.toolchain, units.linking.link.converters());
        let lowerer = Lowerer { toolchain, converters, method: way.method, recipe, opt_features };
        let functions = way.function_units.then(|| FunctionUnits::new(units, lowerer));
        let lowering = units.lower_all(|unit| lower(units, lowerer, functions.as_ref(), unit));
        match &functions {
            Some(functions) => functions.beside_trial(lowering).await,
            None => lowering.await,
        }
    }

    async fn join(&self, units: &Units<'_>, recipe: &Recipe, objects: Vec<Bytes>) -> Result<Job, SplitError> {
        let (plan, sources) = (units.plan.clone(), units.sources.clone());
        let mut tables = Vec::new();
        for unit in 0..objects.len() {
            tables.push(tables_of(units.linking, &plan, unit).await?);
        }
        let archive = compute(move || {
            let parts = plan.units.iter().zip(sources.iter()).zip(objects.iter().zip(&tables));
            let parts = parts.map(|((unit, source), (bytes, tables))| UnitObject {
                bytes,
                tables,
                renaming: &source.renaming,
                positions: source.positions.as_ref(),
                calls_indirectly: unit.calls_indirectly,
                dynamic_lds_address: unit.dynamic_lds_address,
            });
            join(&parts.collect::<Vec<_>>()).map(|archive| Content::in_memory(archive.into()))
        });
        Ok(jobs::link(&units.linking.link.toolchain, recipe, archive.await??))
    }

    fn assembly(&self, _: &DeviceLink, _: &Recipe, _: Content) -> Option<Job> {
        None
    }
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
        units.linking.require_tools(&[lowerer.converters.assembler])?;
        lowerer.method = Method::Programs;
    }
    let keep_unused = units.sources[unit].has_spare_functions;
    if keep_unused && lowerer.method == Method::Programs {
        units.linking.require_tools(&[Tool::Opt])?;
    }
    let text = if kernel_id::must_be_passed(units, unit) {
        units.edited_text(unit, "kernel ID", kernel_id::pass)
    } else {
        units.text(unit)
    };
    let success = units.run(unit, &lowerer.lower(Stage::Whole { keep_unused }, text)).await?;
    let has_callers_elsewhere = matches!(planned.kind, UnitKind::Exports { are_all_called: true });
    units.warn(unit, &jobs::warnings(&success.diagnostics, has_callers_elsewhere)?);
    units.linking.output(&success).await
}
