//! A case is a folder of sources with a `case.toml`. It is linked by the stock toolchain and by
//! kiln, once for each of its variants, and the two are compared and run. docs/contributing.md
//! lists the directives.

use std::collections::BTreeMap;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::Deserialize;

use crate::{Compiler, Grid, Line, Report, Sandbox, execute, execution_faults, faults, llvm_tool};

const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../cases");
const SOURCES: [&str; 4] = ["hip", "cpp", "cl", "ll"];
/// Replaces every case's variants, to try a wider matrix. They are separated by commas.
const OTHER_VARIANTS: &str = "CASE_VARIANTS";

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Directives {
    variants: Vec<String>,
    compile_flags: Vec<String>,
    link_flags: Vec<String>,
    device_libraries: bool,
    archived: Vec<String>,
    route: String,
    reason: String,
    min_units: u32,
    run: bool,
    identical: bool,
    results: BTreeMap<String, Vec<i32>>,
    edit: Vec<Edit>,
}

impl Default for Directives {
    fn default() -> Self {
        Self {
            variants: vec!["hip19 KILN_METHOD=programs".into(), "hip22 KILN_METHOD=library".into()],
            compile_flags: Vec::new(),
            link_flags: Vec::new(),
            device_libraries: false,
            archived: Vec::new(),
            route: "split".into(),
            reason: String::new(),
            min_units: 2,
            run: true,
            identical: false,
            results: BTreeMap::new(),
            edit: Vec::new(),
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    file: String,
    from: String,
    to: String,
    /// The fewest and the most units that the next link may lower.
    lowered: [u32; 2],
}

fn file_names(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap_or_else(|error| panic!("{}: {error}", folder.display()));
    let mut names: Vec<_> =
        entries.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

pub fn case_names() -> Vec<String> {
    file_names(Path::new(CASES))
}

fn directives(name: &str) -> Directives {
    let text = fs::read_to_string(Path::new(CASES).join(name).join("case.toml")).expect("a case.toml");
    toml::from_str(&text).unwrap_or_else(|error| panic!("{name}/case.toml: {error}"))
}

/// Checks every variant, even after one fails.
pub fn run_case(kiln: &str, name: &str) {
    let others = env::var(OTHER_VARIANTS).map(|list| list.split(',').map(String::from).collect());
    let variants: Vec<String> = others.unwrap_or_else(|_| directives(name).variants);
    let fails = |variant: &&String| {
        println!("{name}: {variant}");
        panic::catch_unwind(AssertUnwindSafe(|| Case::new(Sandbox::new(kiln), name, variant).check()))
            .is_err()
    };
    let failed: Vec<_> = variants.iter().filter(fails).collect();
    assert!(failed.is_empty(), "{name} failed for {failed:?}");
}

/// One variant of a case, compiled.
pub struct Case {
    pub sandbox: Sandbox,
    pub compiler: Compiler,
    directives: Directives,
    sources: Vec<String>,
    grid: Grid,
}

impl Case {
    /// A variant is a toolchain, then any targets, flags and `NAME=value` variables.
    pub fn new(mut sandbox: Sandbox, name: &str, variant: &str) -> Self {
        let directives = directives(name);
        let mut words = variant.split_whitespace();
        let toolchain = words.next().expect("a toolchain");
        let mut compiler = toolchain_named(toolchain);
        let (flags, words): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with('-'));
        let (variables, targets): (Vec<_>, Vec<_>) = words.into_iter().partition(|word| word.contains('='));
        variables
            .iter()
            .filter_map(|word| word.split_once('='))
            .for_each(|(name, value)| sandbox.set_env(name, value));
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
        let grid = if toolchain.starts_with("openmp") { Grid::ONE_TEAM } else { Grid::LOPSIDED };
        let case = Self { sandbox, compiler, directives, sources, grid };
        case.sandbox.compile(&case.compiler, &case.sources);
        case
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
        let report = self.link_both_ways();
        assert!(report.units >= self.directives.min_units, "only {} units: {}", report.units, report.rest);
        if self.runs() {
            self.check_results();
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

    fn runs(&self) -> bool {
        self.directives.run && self.compiler.targets.iter().any(|target| target.starts_with("gfx90a"))
    }

    /// Links `stock` and `ours`, and fails the test on any fault or another route.
    pub fn link_both_ways(&self) -> Report {
        self.sandbox.run(&self.link_line("stock"));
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
        assert!(report.reason.contains(&self.directives.reason), "the reason is {:?}", report.reason);
        report
    }

    /// Results worked out from the sources show that the machine is right, and the case sharp.
    fn check_results(&self) {
        if self.directives.results.is_empty() {
            return;
        }
        let launches = execute(&self.sandbox.path("ours"), self.grid, 3).expect("it ran before");
        for (kernel, expected) in &self.directives.results {
            let named = |name: &str| name.split('(').next() == Some(kernel);
            let last = launches.iter().rfind(|launch| named(&launch.kernel)).expect("a kernel of that name");
            let written: Vec<_> = last.written.iter().map(|&(_, word)| word).take(expected.len()).collect();
            assert_eq!(&written, expected, "what {kernel} wrote");
        }
    }
}

fn toolchain_named(name: &str) -> Compiler {
    match name {
        "hip15" => Compiler::hip(15),
        "hip19" => Compiler::hip(19),
        "hip22" => Compiler::hip(22),
        "new22" => Compiler::hip_new_driver(),
        "cuda22" => Compiler::cuda().compile_flags(&["-xcuda"]),
        "openmp19" => Compiler::openmp("gfx90a"),
        "openmp19-nvidia" => Compiler::openmp("sm_90"),
        "direct19" => Compiler::direct(19),
        "direct22" => Compiler::direct(22),
        _ => panic!("no toolchain is called {name}"),
    }
}
