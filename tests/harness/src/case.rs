//! A case is a folder of sources with a `case.toml`. It is linked by the stock toolchain and by
//! kiln, once for each of its variants, and the two are compared and run.

use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::{env, fs};

use crate::directives::{CASES, Directives, Edit, directives, file_names};
use crate::{Compiler, Grid, Line, Model, Report, Sandbox, Toolchain};
use crate::{cuda_path, execute, execution_faults, faults, llvm_tool, stderr};

const SOURCES: [&str; 4] = ["hip", "cpp", "cl", "ll"];
/// Replaces every case's variants, to try a wider matrix. They are separated by commas.
const OTHER_VARIANTS: &str = "CASE_VARIANTS";

/// Checks every variant, even after one fails.
pub fn run_case(kiln: &str, name: &str) {
    let others = env::var(OTHER_VARIANTS).map(|list| list.split(',').map(String::from).collect());
    let variants: Vec<String> = others.unwrap_or_else(|_| directives(name).variants);
    let fails = |variant: &&String| {
        println!("{name}: {variant}");
        let outcome = try_variant(kiln, name, variant);
        if let Outcome::StockFails(error) = &outcome {
            println!("the stock toolchain can't build it: {error}");
        }
        !matches!(outcome, Outcome::Passed { .. })
    };
    let failed: Vec<_> = variants.iter().filter(fails).collect();
    assert!(failed.is_empty(), "{name} failed for {failed:?}");
}

pub enum Outcome {
    Passed {
        route: String,
    },
    /// With the toolchain's own words.
    StockFails(String),
    /// The reason has been printed.
    Failed,
}

pub fn try_variant(kiln: &str, name: &str, variant: &str) -> Outcome {
    let check = || {
        let case = Case::uncompiled(Sandbox::new(kiln), name, variant);
        match case.build_stock() {
            Ok(()) => case.check(),
            Err(error) => return Outcome::StockFails(error),
        }
        Outcome::Passed { route: case.directives.route }
    };
    panic::catch_unwind(AssertUnwindSafe(check)).unwrap_or(Outcome::Failed)
}

/// One variant of a case, compiled.
pub struct Case {
    pub sandbox: Sandbox,
    pub compiler: Compiler,
    pub(crate) toolchain: Toolchain,
    directives: Directives,
    pub(crate) sources: Vec<String>,
    pub(crate) grid: Grid,
}

impl Case {
    /// A variant is a toolchain, then any targets, flags and `NAME=value` variables.
    pub fn new(sandbox: Sandbox, name: &str, variant: &str) -> Self {
        let case = Self::uncompiled(sandbox, name, variant);
        case.sandbox.compile(&case.compiler, &case.sources);
        case
    }

    pub(crate) fn uncompiled(mut sandbox: Sandbox, name: &str, variant: &str) -> Self {
        let mut words = variant.split_whitespace();
        let toolchain = Toolchain::named(words.next().expect("a toolchain"));
        let directives = directives(name).on(toolchain);
        let mut compiler = toolchain.compiler();
        let (flags, words): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('-'));
        let (variables, targets): (Vec<_>, Vec<_>) = words.into_iter().partition(|word| word.contains('='));
        variables
            .iter()
            .filter_map(|word| word.split_once('='))
            .for_each(|(name, value)| sandbox.set_env(name, value));
        if compiler.is_nvidia() && toolchain.release < 22 {
            // Its linker wrapper looks for NVIDIA's programs only there.
            let path = env::var_os("PATH").unwrap_or_default();
            let folders = env::split_paths(&path).chain([cuda_path().join("bin")]);
            sandbox.set_env("PATH", env::join_paths(folders).expect("folders with no colon"));
        }
        if !targets.is_empty() {
            compiler = compiler.targets(&targets);
        }
        if directives.device_libraries {
            compiler = compiler.with_device_libraries();
        }
        compiler = compiler.flags(&flags);
        compiler.compile_flags.extend(directives.compile_flags.iter().cloned());
        compiler.link_flags.extend(directives.link_flags.iter().cloned());

        let folder = Path::new(CASES).join(name);
        let mut sources = file_names(&folder);
        for file in &sources {
            sandbox.write(file, fs::read(folder.join(file)).expect("a readable case"));
        }
        sources
            .retain(|file| file.rsplit_once('.').is_some_and(|(_, extension)| SOURCES.contains(&extension)));
        let is_openmp = matches!(toolchain.model, Model::OpenMp | Model::OpenMpNvidia);
        // GNU's usual linker reads all of libLLVM for the OpenMP runtime's sake, which takes longer than the rest.
        compiler.link_flags.extend(is_openmp.then(|| "-fuse-ld=gold".into()));
        let grid = if is_openmp { Grid::ONE_TEAM } else { Grid::LOPSIDED };
        Self { sandbox, compiler, toolchain, directives, sources, grid }
    }

    fn build_stock(&self) -> Result<(), String> {
        let run = |line: Line| {
            let output = self.sandbox.try_run(&line);
            if output.status.success() { Ok(()) } else { Err(stderr(&output)) }
        };
        for source in &self.sources {
            run(self.compiler.compile(source, Path::new(source).with_extension("o")))?;
        }
        run(self.link_line("stock"))?;
        if self.runs() {
            self.check_results("stock").map_err(|why| format!("error in the stock link's code: {why}"))?;
        }
        Ok(())
    }

    /// The link command. It makes the archive, if the case has one.
    pub fn link_line(&self, output: &str) -> Line {
        let objects = |archived: bool| -> Vec<PathBuf> {
            let sources =
                self.sources.iter().filter(|source| self.directives.archived.contains(source) == archived);
            sources.map(|source| Path::new(source).with_extension("o")).collect()
        };
        let mut inputs = objects(false);
        if !self.directives.archived.is_empty() {
            let archiver = Line::new(llvm_tool(self.compiler.version, "llvm-ar"));
            self.sandbox.run(&archiver.args(["rcs", "libcase.a"]).args(objects(true)));
            inputs.push("libcase.a".into());
        }
        self.compiler.link(&inputs, output)
    }

    /// Replaces the one `from` in a source, and compiles it again.
    #[track_caller]
    pub fn edit(&self, file: &str, from: &str, to: &str) {
        let text = String::from_utf8(self.sandbox.read(file)).expect("a source is text");
        assert_eq!(text.matches(from).count(), 1, "{file} must have {from:?} once");
        self.sandbox.write(file, text.replace(from, to));
        self.sandbox.compile(&self.compiler, &[file]);
    }

    fn check(&self) {
        let report = self.compare_with_stock();
        if self.toolchain.is_rocm && !self.directives.numbers_formats {
            self.compare_with_libllvm();
        }
        assert!(report.units >= self.directives.min_units, "only {} units: {}", report.units, report.rest);
        if self.runs() && !self.directives.results.is_empty() {
            self.check_results("ours").unwrap_or_else(|why| panic!("{why}"));
        }
        for Edit { file, from, to, lowered: [fewest, most] } in &self.directives.edit {
            println!("  {from:?} becomes {to:?}");
            self.edit(file, from, to);
            let report = self.link_both_ways();
            assert!(
                (fewest..=most).contains(&&report.lowered),
                "{} units were lowered: {}",
                report.lowered,
                report.rest
            );
        }
    }

    pub(crate) fn runs(&self) -> bool {
        self.directives.run && self.compiler.targets.iter().any(|target| target.starts_with("gfx90a"))
    }

    /// Links `stock` and `ours`, and fails the test on any fault or another route.
    pub fn link_both_ways(&self) -> Report {
        self.sandbox.run(&self.link_line("stock"));
        self.compare_with_stock()
    }

    fn compare_with_stock(&self) -> Report {
        let report = self.sandbox.link(&self.link_line("ours"));
        let (stock, ours) = (self.sandbox.path("stock"), self.sandbox.path("ours"));
        let comparison = faults(&stock, &ours);
        let differing =
            comparison.kernels().filter(|kernel| self.directives.identical && !kernel.identical_instructions);
        let mut found: Vec<_> =
            differing.map(|kernel| format!("`{}` has other instructions", kernel.demangled)).collect();
        found.extend(comparison.faults.iter().cloned());
        if self.runs() {
            found.extend(execution_faults(&stock, &ours, self.grid));
        }
        assert!(found.is_empty(), "the links differ:\n  {}", found.join("\n  "));
        report.assert_route(&self.directives.route);
        assert!(!report.reason.contains("crashed"), "the reason is {:?}", report.reason);
        let is_expected = self.directives.reason.split('|').any(|part| report.reason.contains(part));
        assert!(is_expected, "the reason is {:?}", report.reason);
        report
    }

    /// Links the same objects with the release that AMD's layout is made of.
    fn compare_with_libllvm(&self) {
        let mut line = self.link_line("by-library").env("KILN_METHOD", "library");
        line.words[0] = llvm_tool(self.toolchain.release, "clang++").into();
        self.sandbox.link(&line).assert_route(&self.directives.route);
        let comparison = faults(&self.sandbox.path("by-library"), &self.sandbox.path("ours"));
        let differing = comparison.kernels().filter(|kernel| !kernel.identical_instructions);
        let differing: Vec<_> = differing.map(|kernel| &kernel.demangled).collect();
        assert!(differing.is_empty(), "libLLVM gives other instructions for {differing:?}");
    }

    /// Results worked out from the sources show that the machine is right, and the case sharp.
    fn check_results(&self, file: &str) -> Result<(), String> {
        let launches = execute(&self.sandbox.path(file), self.grid, 3)?;
        for (kernel, expected) in &self.directives.results {
            let named = |name: &str| name.split('(').next() == Some(kernel);
            let last = launches.iter().rfind(|launch| named(&launch.kernel)).expect("a kernel of that name");
            let written: Vec<_> = last.written.iter().map(|&(_, word)| word).take(expected.len()).collect();
            if written != *expected {
                return Err(format!("{kernel} wrote {written:?}, not {expected:?}"));
            }
        }
        Ok(())
    }
}
