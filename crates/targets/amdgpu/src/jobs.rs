//! The jobs that lower units and join them.

use kiln_job::{Action, Content, Identity, Job, LibraryTask, Method, PRINT_CLOBBERS, Step, Tool};

use crate::{Options, Refusal};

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
    pub options: &'a Options,
}

impl Lowerer<'_> {
    pub fn lower(&self, stage: Stage, text: Content) -> Job {
        let output = if stage == Stage::Optimise { "optimised.ll" } else { "unit.o" };
        let mut llvm = self.options.llvm.clone();
        llvm.extend((stage == Stage::Generate { print_clobbers: true }).then(|| PRINT_CLOBBERS.to_owned()));
        let action = match self.method {
            Method::Library => Action::Library(self.task(stage, llvm)),
            Method::Programs => Action::Programs(self.steps(stage, llvm, output)),
        };
        Job::single(self.toolchain, action, "unit.ll", text, output)
    }

    /// `archive` is what [`crate::join`] returns.
    pub fn link(&self, archive: Content) -> Job {
        let args = self.options.join.iter().map(String::as_str).chain([
            "--whole-archive",
            "units.a",
            "-o",
            "linked.out",
        ]);
        Job::single(
            self.toolchain,
            Action::Programs(vec![Step::new(Tool::Lld, args)]),
            "units.a",
            archive,
            "linked.out",
        )
    }

    fn pipeline(&self) -> String {
        format!("lto<O{}>", self.options.opt_level)
    }

    fn task(&self, stage: Stage, llvm: Vec<String>) -> LibraryTask {
        let options = self.options;
        // lld generates code at level 2 or more, unless it is told otherwise.
        let codegen_level = options.codegen_level.unwrap_or(options.opt_level.max(2));
        LibraryTask::Lower {
            cpu: options.cpu.clone(),
            features: options.features.join(","),
            passes: if matches!(stage, Stage::Generate { .. }) {
                String::new()
            } else {
                format!("verify,{}", self.pipeline())
            },
            codegen_level: (stage != Stage::Optimise).then_some(codegen_level),
            options: llvm,
        }
    }

    fn steps(&self, stage: Stage, mut llvm: Vec<String>, output: &str) -> Vec<Step> {
        let options = self.options;
        llvm.extend(options.features.iter().map(|features| format!("-mattr={features}")));
        let opt = |to: &[&str]| {
            let args =
                [format!("-passes={}", self.pipeline()), format!("-mcpu={}", options.cpu), "unit.ll".into()];
            Step::new(Tool::Opt, llvm.iter().chain(&args).map(String::as_str).chain(to.iter().copied()))
        };
        let to_bitcode = match stage {
            Stage::Optimise => return vec![opt(&["-S", "-o", output])],
            Stage::Whole { keep_unused: true } => opt(&["-o", "unit.bc"]),
            _ => Step::new(Tool::LlvmAs, ["unit.ll", "-o", "unit.bc"]),
        };
        // With `-r` the linker leaves it to the planner to say what is internal.
        let mut args: Vec<String> = ["-r", "unit.bc", "-o", output].map(String::from).into();
        args.extend([
            format!("-plugin-opt=mcpu={}", options.cpu),
            format!("-plugin-opt=O{}", options.opt_level),
        ]);
        args.extend(options.codegen_level.map(|level| format!("--lto-CGO{level}")));
        args.extend(llvm.iter().map(|option| format!("-plugin-opt={option}")));
        args.extend(
            (stage != Stage::Whole { keep_unused: false }).then(|| "--lto-newpm-passes=verify".to_owned()),
        );
        vec![to_bitcode, Step::new(Tool::Lld, args)]
    }
}

/// Where it has no address for an LDS variable, the back end only warns, and emits a trap.
pub fn check_diagnostics(diagnostics: &[u8]) -> Result<(), Refusal> {
    match memchr::memmem::find(diagnostics, b"local memory global used by non-kernel function") {
        Some(_) => Err(Refusal("the back end found no kernel for a function that uses LDS".into())),
        None => Ok(()),
    }
}
