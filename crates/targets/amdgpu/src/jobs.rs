//! The jobs that lower units and join them.

use kiln_job::{Action, Content, Identity, Job, LibraryTask, Method, PRINT_CLOBBERS, Step, Tool};
use kiln_link::{Passes, Product, Recipe};

use kiln_reason::Reason;

const TEXT: &str = "unit.ll";
const OPTIMISED: &str = "optimised.ll";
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
    pub method: Method,
    pub recipe: &'a Recipe,
}

impl Lowerer<'_> {
    pub fn lower(&self, stage: Stage, text: Content) -> Job {
        let mut llvm: Vec<String> =
            self.recipe.llvm_options.iter().map(|option| option.word.clone()).collect();
        llvm.extend((stage == Stage::Generate { print_clobbers: true }).then(|| PRINT_CLOBBERS.to_owned()));
        let (action, output) = match (stage, self.recipe.product, self.method) {
            (Stage::Optimise, _, Method::Library) => (Action::Library(self.task(stage, llvm)), OPTIMISED),
            (Stage::Optimise, ..) => {
                let step = self.opt(&llvm, &["--preserve-ll-uselistorder", "-S", "-o", OPTIMISED]);
                (Action::Programs(vec![step]), OPTIMISED)
            }
            (_, Product::Bitcode, _) => (Action::Programs(vec![self.opt(&llvm, &["-o", BITCODE])]), BITCODE),
            (_, _, Method::Library) => (Action::Library(self.task(stage, llvm)), OBJECT),
            (_, _, Method::Programs) => (Action::Programs(self.steps_to_object(stage, &llvm)), OBJECT),
        };
        Job::single(self.toolchain, action, TEXT, text, output)
    }

    fn task(&self, stage: Stage, llvm: Vec<String>) -> LibraryTask {
        let recipe = self.recipe;
        // lld generates code at level 2 or more, unless it is told otherwise.
        let codegen_level = recipe.codegen_level.unwrap_or(recipe.optimiser_level().max(2));
        LibraryTask::Lower {
            cpu: recipe.processor.clone(),
            features: recipe.features.join(","),
            passes: if matches!(stage, Stage::Generate { .. }) {
                String::new()
            } else {
                format!("verify,{}", recipe.pipeline())
            },
            codegen_level: (stage != Stage::Optimise).then_some(codegen_level),
            options: llvm,
        }
    }

    fn with_features(&self, llvm: &[String]) -> Vec<String> {
        llvm.iter().cloned().chain(self.recipe.features.iter().map(|list| format!("-mattr={list}"))).collect()
    }

    fn opt(&self, llvm: &[String], to: &[&str]) -> Step {
        let mut args = self.with_features(llvm);
        args.extend([
            format!("-passes={}", self.recipe.pipeline()),
            format!("-mcpu={}", self.recipe.processor),
        ]);
        args.extend([TEXT].iter().chain(to).map(|&word| word.to_owned()));
        Step::new(Tool::Opt, args)
    }

    fn steps_to_object(&self, stage: Stage, llvm: &[String]) -> Vec<Step> {
        let recipe = self.recipe;
        let lld_optimises = stage == Stage::Whole { keep_unused: false } && recipe.passes == Passes::LinkTime;
        let to_bitcode = match stage {
            Stage::Whole { .. } if !lld_optimises => self.opt(llvm, &["-o", BITCODE]),
            _ => Step::new(Tool::LlvmAs, [TEXT, "-o", BITCODE]),
        };
        // With `-r` the linker leaves it to the planner to say what is internal.
        let mut args: Vec<String> = ["-r", BITCODE, "-o", OBJECT].map(String::from).into();
        args.extend([
            format!("-plugin-opt=mcpu={}", recipe.processor),
            format!("-plugin-opt=O{}", recipe.optimiser_level()),
        ]);
        args.extend(recipe.codegen_level.map(|level| format!("--lto-CGO{level}")));
        args.extend(self.with_features(llvm).iter().map(|option| format!("-plugin-opt={option}")));
        args.extend((!lld_optimises).then(|| "--lto-newpm-passes=verify".to_owned()));
        vec![to_bitcode, Step::new(Tool::Lld, args)]
    }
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
    for line in diagnostics.split_inclusive(|&byte| byte == b'\n').filter(|line| *line != b"\n") {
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
