//! The jobs that lower units and join them.

use kiln_job::{Action, Content, Converters, Identity, Job, LibraryTask, Method, PRINT_CLOBBERS, Step, Tool};
use kiln_link::{Passes, Recipe};
use kiln_pipeline::{Optimiser, TEXT};
use kiln_plan::Plan;
use kiln_reason::Reason;

use crate::functions::PROBE_PREFIX;

const BITCODE: &str = "unit.bc";
const OBJECT: &str = "unit.o";

/// How much of the way from IR text to an object a job goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    Whole {
        /// The linker would drop unused internal functions before the optimiser could call them.
        keep_unused: bool,
    },
    /// To optimised IR text.
    Optimise,
    /// From optimised IR text.
    Generate { print_clobbers: bool },
}

#[derive(Clone, Copy)]
pub struct Lowerer<'a> {
    pub toolchain: &'a Identity,
    pub converters: Converters,
    pub method: Method,
    pub recipe: &'a Recipe,
    /// What [`features_for_opt`] gives.
    pub opt_features: &'a [String],
}

/// To a linker, the recipe's features are only a default for functions that list none. `opt` adds them
/// to every function's.
pub fn features_for_opt<'a>(recipe: &'a Recipe, plan: &Plan) -> Result<&'a [String], Reason> {
    if recipe.features.is_empty() {
        return Ok(&[]);
    }
    let own = plan.values_of_attribute("target-features");
    if !own.contains(&None) {
        return Ok(&[]);
    }
    let is_lacking =
        |feature: &&str| own.iter().flatten().any(|list| !list.split(',').any(|own| own == *feature));
    match recipe.features.iter().flat_map(|list| list.split(',')).find(is_lacking) {
        Some(feature) => Err(Reason::FeaturesDiffer { feature: feature.into() }),
        None => Ok(&recipe.features),
    }
}

impl Lowerer<'_> {
    pub fn lower(&self, stage: Stage, text: Content) -> Job {
        let Self { toolchain, method, recipe, opt_features, .. } = *self;
        let optimiser = Optimiser { toolchain, method, recipe, opt_features };
        let mut llvm: Vec<String> = recipe.llvm_options.iter().map(|option| option.word.clone()).collect();
        llvm.extend((stage == Stage::Generate { print_clobbers: true }).then(|| PRINT_CLOBBERS.to_owned()));
        let action = match (stage, method) {
            (Stage::Optimise, _) => return optimiser.job(text),
            (_, Method::Library) => Action::Library(self.task(stage, llvm)),
            (_, Method::Programs) => Action::Programs(self.steps_to_object(stage, optimiser, &llvm)),
        };
        Job::single(toolchain, action, TEXT, text, OBJECT)
    }

    fn task(&self, stage: Stage, llvm: Vec<String>) -> LibraryTask {
        let recipe = self.recipe;
        LibraryTask::Lower {
            cpu: recipe.processor.clone(),
            features: recipe.features.join(","),
            passes: if matches!(stage, Stage::Generate { .. }) {
                String::new()
            } else {
                format!("verify,{}", recipe.pipeline())
            },
            // lld generates code at level 2 or more, unless it is told otherwise.
            codegen_level: Some(recipe.codegen_level.unwrap_or(recipe.optimiser_level().max(2))),
            options: llvm,
        }
    }

    fn steps_to_object(&self, stage: Stage, optimiser: Optimiser<'_>, llvm: &[String]) -> Vec<Step> {
        let recipe = self.recipe;
        let lld_optimises = stage == Stage::Whole { keep_unused: false };
        let to_bitcode = match stage {
            Stage::Whole { .. } if !lld_optimises => optimiser.step(&["-o", BITCODE]),
            _ => self.converters.assemble(TEXT, BITCODE),
        };
        // With `-r` the linker leaves it to the planner to say what is internal.
        let mut args: Vec<String> = ["-r", BITCODE, "-o", OBJECT].map(String::from).into();
        args.extend([
            format!("-plugin-opt=mcpu={}", recipe.processor),
            format!("-plugin-opt=O{}", recipe.optimiser_level()),
        ]);
        args.extend(recipe.codegen_level.map(|level| format!("--lto-CGO{level}")));
        args.extend(
            llvm.iter()
                .cloned()
                .chain(as_options(&recipe.features))
                .map(|option| format!("-plugin-opt={option}")),
        );
        if !lld_optimises {
            args.push("--lto-newpm-passes=verify".into());
        } else if recipe.passes != Passes::LinkTime {
            args.push(format!("--lto-newpm-passes={}", recipe.pipeline()));
        }
        vec![to_bitcode, Step::new(Tool::Lld, args)]
    }
}

fn as_options(features: &[String]) -> impl Iterator<Item = String> {
    features.iter().map(|list| format!("-mattr={list}"))
}

/// `archive` is what [`join`](crate::join) returns.
pub fn link(toolchain: &Identity, recipe: &Recipe, archive: Content) -> Job {
    let own = ["--whole-archive", "units.a", "-o", "linked.out"];
    let step = Step::new(Tool::Lld, recipe.linker_options.iter().map(String::as_str).chain(own));
    Job::single(toolchain, Action::Programs(vec![step]), "units.a", archive, "linked.out")
}

/// A job's warnings, as lld would give them.
///
/// Where it has no address for an LDS variable, the back end only warns, and emits a trap. That does no
/// harm in a function whose callers all use copies of it.
pub fn warnings(diagnostics: &[u8], has_callers_elsewhere: bool) -> Result<Vec<u8>, Reason> {
    let mut warnings = Vec::new();
    let probe = PROBE_PREFIX.replace('@', "'");
    let is_for_user = |line: &&[u8]| *line != b"\n" && memchr::memmem::find(line, probe.as_bytes()).is_none();
    for line in diagnostics.split_inclusive(|&byte| byte == b'\n').filter(is_for_user) {
        if memchr::memmem::find(line, b"local memory global used by non-kernel function").is_none() {
            // `opt` does not name itself.
            warnings.extend(line.starts_with(b"warning: ").then_some(b"ld.lld: ").into_iter().flatten());
            warnings.extend(line);
        } else if !has_callers_elsewhere {
            return Err(Reason::LdsWithoutKernel);
        }
    }
    Ok(warnings)
}
