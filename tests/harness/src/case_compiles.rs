//! A case's sources, compiled by the stock toolchain and by kiln. The stock toolchain links both.

use std::path::Path;

use crate::case::Case;
use crate::directives::directives;
use crate::{Compiler, Model, Report, Sandbox, execution_faults, faults};

/// What came of one way of compiling a case.
#[derive(Debug, Default)]
pub struct Compiled {
    /// The kinds of reason for which a compile was not split.
    pub detours: Vec<String>,
    pub kernels: usize,
    pub identical: usize,
}

impl Case {
    /// The case's last variant with no flags of its own, or else its first.
    pub fn for_compiles(kiln: &str, name: &str, variant: Option<&str>) -> Self {
        let variants = directives(name).variants;
        let plain =
            variants.iter().rfind(|variant| !variant.contains(" -") && !variant.starts_with("direct"));
        let mut sandbox = Sandbox::new(kiln);
        sandbox.set_env("KILN_COMPILES", "1");
        Self::uncompiled(sandbox, name, variant.or(plain.map(|variant| &**variant)).unwrap_or(&variants[0]))
    }

    /// Each source alone, as the case has them. It is `None` if the case has no offloading.
    pub fn compare_compiles(&self) -> Option<Compiled> {
        let (mut compiled, sandbox) = (Compiled::default(), &self.sandbox);
        sandbox.compile(&self.compiler, &self.sources);
        sandbox.run(&self.link_line("stock"));
        for source in self.sources.iter().filter(|_| self.toolchain.model != Model::Direct) {
            compiled
                .note(&sandbox.link(&self.compiler.compile(source, Path::new(source).with_extension("o"))));
        }
        sandbox.run(&self.link_line("ours"));
        (self.toolchain.model != Model::Direct).then(|| self.judge(compiled, true))
    }

    /// All sources as one file without `-fgpu-rdc`. It is `None` if the stock compiler refuses that.
    pub fn compare_as_one_file(&self) -> Option<Compiled> {
        if !matches!(self.toolchain.model, Model::Hip | Model::HipNewDriver | Model::Cuda) {
            return None;
        }
        let (mut compiled, sandbox) = (Compiled::default(), &self.sandbox);
        sandbox.write(
            "all.hip",
            self.sources.iter().map(|name| format!("#include {name:?}\n")).collect::<String>(),
        );
        let compile = Compiler::without_rdc(self.compiler.clone()).compile("all.hip", "ours");
        sandbox.try_run(&compile).status.success().then_some(())?;
        sandbox.write("stock", sandbox.read("ours"));
        compiled.note(&sandbox.link(&compile));
        Some(self.judge(compiled, false))
    }

    fn judge(&self, compiled: Compiled, is_linked: bool) -> Compiled {
        let (stock, ours) = (self.sandbox.path("stock"), self.sandbox.path("ours"));
        let comparison = faults(&stock, &ours);
        let mut found = comparison.faults.clone();
        // The stock linker leaves a note for each partition.
        found.retain(|fault| !(fault.ends_with("metadata notes") && is_linked));
        found.extend(self.runs().then(|| execution_faults(&stock, &ours, self.grid)).flatten());
        assert!(found.is_empty(), "the compiles differ:\n  {}", found.join("\n  "));
        let identical = comparison.kernels().filter(|kernel| kernel.identical_instructions).count();
        Compiled { kernels: comparison.kernels().count(), identical, ..compiled }
    }
}

impl Compiled {
    fn note(&mut self, report: &Report) {
        if report.route != "split" {
            println!("{}: {}", report.route, report.reason);
            self.detours.push(report.reason_kind());
        }
    }
}
