//! The `split` route of a compile: slice, optimise, rejoin, and then write bitcode or go on as a link.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kiln_digest::Digest;
use kiln_ir::Module;
use kiln_job::{Action, CacheError, Content, Job, Method, Step, Tool};
use kiln_link::{Linked, Passes, Product, Recipe, TargetReport};
use kiln_plan::{Changes, InputModule, OptimisedSlice};
use kiln_reason::{Detours, Reason};
use rayon::prelude::*;

use crate::backend::Backend;
use crate::error::SplitError;
use crate::history::Round;
use crate::linking::{JOIN_ESTIMATE, Linking, compute};
use crate::optimiser::{Optimiser, TEXT};
use crate::split::{self, Inputs};
use crate::units::Units;

/// What clang adds to bitcode for full LTO, with its summary. From clang/lib/CodeGen/BackendUtil.cpp.
const LTO_FLAGS: [&str; 2] = ["i32 1, !\"ThinLTO\", i32 0", "i32 1, !\"EnableSplitLTOUnit\", i32 1"];
const BITCODE: &str = "unit.bc";
/// The whole module's code is as long a job as any.
const WHOLE_ESTIMATE: Duration = Duration::from_secs(60);

pub async fn compile(
    linking: &Linking<'_>,
    backend: &dyn Backend,
    recipe: &Recipe,
    detours: &mut Detours,
) -> Result<Linked, SplitError> {
    let (optimised, mut report) = optimise(linking, backend, &recipe.for_optimiser(), detours).await?;
    let code_object = if recipe.product == Product::Bitcode {
        let job = bitcode_job(linking, recipe, optimised)?;
        linking
            .stage("join", &mut report.stages, linking.run_silently(&job, "the join", JOIN_ESTIMATE))
            .await?
    } else {
        let (code_object, generated) = generate(linking, backend, recipe, optimised, detours).await?;
        let kernels =
            |report: &TargetReport| report.unit_reports.iter().map(|unit| unit.kernels).sum::<u32>();
        if kernels(&generated) < kernels(&report) {
            return Err(SplitError::Unsplittable(Reason::KilnFailed { error: "a kernel was lost".into() }));
        }
        report = report.followed_by(generated);
        code_object
    };
    Ok(Linked { code_object, diagnostics: Vec::new(), report })
}

async fn index(linking: &Linking<'_>, text: Bytes) -> Result<InputModule, SplitError> {
    let name = linking.link.command.inputs().iter().map(|input| &*input.file.name).collect::<String>();
    let indexed = compute(move || {
        let module = Arc::new(Module::index(&name, &text)?);
        Ok(InputModule { name, module, lazy: false })
    });
    indexed.await?.map_err(SplitError::Unsplittable)
}

/// The optimised module's text. No index is kept for later: the next compile has another module.
async fn optimise(
    linking: &Linking<'_>,
    backend: &dyn Backend,
    recipe: &Recipe,
    detours: &mut Detours,
) -> Result<(Bytes, TargetReport), SplitError> {
    let (link, mut stages) = (linking.link, Vec::new());
    let [input] = link.command.inputs() else { return Err(SplitError::Unsplittable(Reason::NoDeviceCode)) };
    let method = backend.best_way(link, recipe, detours).map_err(SplitError::Unsplittable)?.method;
    linking.require_tools(if method == Method::Programs { &[Tool::Opt] } else { &[] })?;
    let optimiser = Optimiser { toolchain: &link.toolchain, method, recipe, opt_features: &recipe.features };

    let read = async { index(linking, linking.cache().blob(input.file.digest).await?).await };
    let file = linking.stage("index", &mut stages, read).await?;
    let (rules, internalises) = (backend.rules(link), backend.internalises(recipe));
    let slicing =
        Units::plan(linking, Round::Optimiser, move || kiln_plan::slice(&file, rules, internalises));
    let units = linking.stage("plan", &mut stages, slicing).await?;
    let optimising = units.lower_all(async |unit| {
        linking.output(&units.run(unit, &optimiser.job(units.text(unit))).await?).await
    });
    let texts = linking.stage("lower", &mut stages, optimising).await?;

    let (plan, sources, name) = (units.plan.clone(), units.sources.clone(), input.file.name.clone());
    let changes = Changes {
        more_flags: if recipe.passes == Passes::BeforeLink { &LTO_FLAGS } else { &[] },
        // The compiler's own back end takes no notice of it, and the one that does its work here would.
        hides_nothing: rules.internalises_hidden && recipe.product != Product::Bitcode,
    };
    let rejoining = compute(move || {
        let modules: Vec<_> = texts.par_iter().map(|text| Module::index(&name, text)).collect();
        let modules = modules.into_iter().collect::<Result<Vec<_>, _>>()?;
        let slices = modules.iter().zip(sources.iter());
        let slices = slices.map(|(module, source)| OptimisedSlice { module, renaming: &source.renaming });
        plan.rejoin(&slices.collect::<Vec<_>>(), changes)
    });
    let text = linking.stage("rejoin", &mut stages, rejoining).await?.map_err(SplitError::Unsplittable)?;
    let review = units.review().await?;
    Ok((text.into(), units.report(review, stages).await))
}

fn bitcode_job(linking: &Linking<'_>, recipe: &Recipe, text: Bytes) -> Result<Job, SplitError> {
    let mut step = linking.link.converters().assemble(TEXT, BITCODE);
    if recipe.passes == Passes::BeforeLink {
        step = Step::new(Tool::Opt, ["-module-summary", TEXT, "-o", BITCODE]);
    }
    linking.require_tools(&[step.tool])?;
    step.args.push(format!("-preserve-bc-uselistorder={}", recipe.records_use_order));
    Ok(Job::single(
        &linking.link.toolchain,
        Action::Programs(vec![step]),
        TEXT,
        Content::in_memory(text),
        BITCODE,
    ))
}

async fn generate(
    linking: &Linking<'_>,
    backend: &dyn Backend,
    recipe: &Recipe,
    optimised: Bytes,
    detours: &mut Detours,
) -> Result<(Digest, TargetReport), SplitError> {
    let recipe = recipe.for_code_generator();
    let object = async {
        let inputs = Inputs::Optimised(index(linking, optimised.clone()).await?);
        split::link(linking, backend, &recipe, inputs, detours).await
    };
    let assembly = async {
        match backend.assembly(linking.link, &recipe, Content::in_memory(optimised.clone())) {
            Some(job) => linking.run_silently(&job, "the assembly", WHOLE_ESTIMATE).await.map(Some),
            None => Ok(None),
        }
    };
    let (Linked { code_object, diagnostics, report }, assembly) = tokio::try_join!(object, assembly)?;
    linking.require_silence(&diagnostics)?;
    let Some(assembly) = assembly else { return Ok((code_object, report)) };

    let mut archive = ar::Builder::new(Vec::new());
    let failed = |error: std::io::Error| CacheError::Failed(error.to_string());
    for (name, digest) in [("object", code_object), ("assembly", assembly)] {
        let member = linking.cache().blob(digest).await?;
        archive.append(&ar::Header::new(name.into(), member.len() as u64), &member[..]).map_err(failed)?;
    }
    Ok((linking.cache().put_blob(archive.into_inner().map_err(failed)?.into()).await?, report))
}
