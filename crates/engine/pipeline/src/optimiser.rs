//! The jobs that run LLVM's optimiser alone, on any target.

use kiln_job::{Action, Content, Identity, Job, LibraryTask, Method, Step, Tool};
use kiln_link::{LlvmEffect, Recipe};

pub const TEXT: &str = "unit.ll";
const OPTIMISED: &str = "optimised.ll";

#[derive(Clone, Copy)]
pub struct Optimiser<'a> {
    pub toolchain: &'a Identity,
    pub method: Method,
    pub recipe: &'a Recipe,
    /// Those that `opt` is given. It adds them to every function's.
    pub opt_features: &'a [String],
}

impl Optimiser<'_> {
    /// From IR text to optimised IR text.
    pub fn job(&self, text: Content) -> Job {
        let action = match self.method {
            Method::Library => Action::Library(LibraryTask::Lower {
                cpu: self.recipe.processor.clone(),
                features: self.recipe.features.join(","),
                passes: format!("verify,{}", self.recipe.pipeline()),
                codegen_level: None,
                options: self.recipe.llvm_options.iter().map(|option| option.word.clone()).collect(),
            }),
            Method::Programs => {
                Action::Programs(vec![self.step(&["--preserve-ll-uselistorder", "-S", "-o", OPTIMISED])])
            }
        };
        Job::single(self.toolchain, action, TEXT, text, OPTIMISED)
    }

    /// `opt` on the file [`TEXT`]. The words in `to` name its output.
    pub fn step(&self, to: &[&str]) -> Step {
        let options =
            self.recipe.llvm_options.iter().filter(|option| option.effect != LlvmEffect::TunesLinker);
        let mut args: Vec<_> = options.map(|option| option.word.clone()).collect();
        args.extend(self.opt_features.iter().map(|list| format!("-mattr={list}")));
        args.extend([
            format!("-passes={}", self.recipe.pipeline()),
            format!("-mcpu={}", self.recipe.processor),
        ]);
        args.extend([TEXT].iter().chain(to).map(|&word| word.to_owned()));
        Step::new(Tool::Opt, args)
    }
}
