//! Finds the toolchains, and says what becomes of each one's links.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::hash::{BuildHasher, RandomState};
use std::path::{Path, PathBuf};
use std::{env, fs};

use kiln_command::{file_name, folders_in, programs_named};
use kiln_config::Config;
use kiln_job::{ENGINE_WORKER, Method};
use kiln_link::Route;
use kiln_reason::Reason;

use super::findings::{Findings, Gravity};
use super::packages::Packaging;
use super::probe::{self, Language, Outcome, Report};
use crate::text;

const COMPILERS: [&str; 5] = ["clang", "amdclang", "flang", "flang-new", "amdflang"];
/// What a driver starts for a device link. It names one that it can't find in its error.
const PROGRAMS: [&str; 6] = [
    "clang-offload-bundler",
    "clang-offload-packager",
    "clang-linker-wrapper",
    "clang-nvlink-wrapper",
    "llvm-mc",
    "lld",
];

struct Examination<'a> {
    findings: &'a mut Findings,
    config: &'a Config,
    /// Whether any link has gone as the settings ask.
    any_served: bool,
    any_elsewhere: bool,
}

/// A compiler that was not asked about may be one that is never used for a GPU, so it can only warn.
pub fn examine(findings: &mut Findings, config: &Config, compiler: Option<&OsStr>) {
    let named = compiler.map(PathBuf::from).or_else(|| config.llvm.as_ref().map(|bin| bin.join("clang")));
    let gravity = if named.is_some() { Gravity::Fault } else { Gravity::Warning };
    let mut examination = Examination { findings, config, any_served: false, any_elsewhere: false };
    for compiler in named.map_or_else(installed, |compiler| vec![compiler]) {
        examination.compiler(&compiler, gravity);
    }
    let Examination { findings, any_served, any_elsewhere, .. } = examination;
    if gravity == Gravity::Fault {
        return;
    }
    if !any_served {
        let remedy = "mend one above, install clang, lld and llvm, or name yours: kiln doctor /opt/rocm/bin/amdclang++";
        findings.problem(
            Gravity::Fault,
            "toolchain",
            "no compiler that was found has its links split",
            remedy,
        );
    } else if let Some(topic) = elsewhere(config).filter(|_| !any_elsewhere) {
        findings.problem(Gravity::Fault, topic, "it did the work of no toolchain", "see the warnings above");
    }
}

/// Where the settings send the work, if not to this machine.
fn elsewhere(config: &Config) -> Option<&'static str> {
    config.server.as_ref().map(|_| "server").or(config.reapi_url.as_ref().map(|_| "engine"))
}

impl Examination<'_> {
    fn compiler(&mut self, compiler: &Path, gravity: Gravity) {
        // The probe runs in another folder.
        let found =
            programs_named(compiler.as_os_str()).next().and_then(|path| std::path::absolute(path).ok());
        let Some(path) = found else {
            let text = format_args!("cannot find {}", compiler.display());
            return self.findings.problem(
                gravity,
                "toolchain",
                text,
                "name a clang or flang, by its path if need be",
            );
        };
        let packaging = Packaging::of(&path);
        // Cached work would show nothing of a farm.
        let number = elsewhere(self.config).map_or(0, |_| RandomState::new().hash_one(()) as u32 >> 2) + 3;
        let probe = |language: Language| {
            let outcome = probe::run(path.as_os_str(), &language, number);
            (language, outcome.unwrap_or_else(|error| Outcome::Unable(format!("{error:#}"))))
        };
        let outcomes: Vec<_> = languages(&path, &packaging).into_iter().map(probe).collect();
        let is_exact = self.config.exact;
        let is_served = |outcome: &Outcome| matches!(outcome, Outcome::Linked(report) if report.route == Route::Split || is_exact && report.route == Route::Whole);
        let any_served = outcomes.iter().any(|(_, outcome)| is_served(outcome));
        self.any_served |= any_served;
        // The user may have no use for that language.
        let unless_others = if any_served { Gravity::Warning } else { gravity };
        for (language, outcome) in outcomes {
            let subject = format!("{}, {language}", compiler.display());
            match outcome {
                Outcome::Unable(error) => {
                    let remedy = match PROGRAMS.iter().find(|program| is_missing(program, &error)) {
                        Some(program) => packaging.advice_for(program),
                        None => format!(
                            "nothing, unless you build {language} with it; its stock link must work first"
                        ),
                    };
                    let text = format_args!("{subject}: it can't build a small program: {error}");
                    self.findings.problem(unless_others, "toolchain", text, &remedy);
                }
                Outcome::Linked(report) if report.route == Route::Split => {
                    self.split(&subject, &report, &language, &packaging);
                    self.place(&subject, &report, gravity);
                }
                Outcome::Linked(report) => {
                    let text =
                        format_args!("{subject}: route {}: {}", report.route, text::detours(&report.detours));
                    self.findings.problem(
                        unless_others,
                        "toolchain",
                        text,
                        &remedy(report.detours.last(), &packaging),
                    );
                }
            }
        }
    }

    fn split(&mut self, subject: &str, report: &Report, language: &Language, packaging: &Packaging) {
        let by_library = report.targets.iter().all(|target| target.method == Some(Method::Library));
        let method = if by_library { "its libLLVM" } else { "its programs" };
        let text = format!("{subject}: route split, lowers with {method}");
        if !report.verified {
            let text = format_args!("{text}, but could not be compared with the stock link");
            return self.findings.problem(
                Gravity::Warning,
                "toolchain",
                text,
                "run `kiln verify` on a link of your own",
            );
        }
        self.findings.line("ok", "toolchain", format_args!("{text}, and agrees with the stock link"));
        let is_chosen = self.config.method == Some(Method::Programs)
            || workers(report).any(|name| name.starts_with(ENGINE_WORKER));
        if !report.detours.is_empty() {
            self.findings.line("", "", text::detours(&report.detours));
        } else if !by_library && !is_chosen && matches!(language, Language::Hip | Language::Fortran) {
            let advice = packaging.advice_for_library();
            self.findings.line("", "", format_args!("With libLLVM a cold link takes less time. {advice}."));
        }
    }

    /// Whether the farm or the engine did the work.
    fn place(&mut self, subject: &str, report: &Report, gravity: Gravity) {
        let Some(topic) = elsewhere(self.config) else { return };
        let names = workers(report).collect::<Vec<_>>().join(", ");
        let (why, remedy) = match report.notes.first() {
            Some(note) if topic == "server" => {
                (&**note, "start a kiln-worker that has a copy of this toolchain")
            }
            _ if topic == "engine" && !workers(report).any(|name| name.starts_with(ENGINE_WORKER)) => {
                ("the engine did not do the work", "read the daemon's log, which has the engine's error")
            }
            _ => {
                self.any_elsewhere = true;
                return self.findings.line("ok", topic, format_args!("{subject}: lowered by {names}"));
            }
        };
        self.findings.problem(gravity, topic, format_args!("{subject}: {why}"), remedy);
    }
}

fn workers(report: &Report) -> impl Iterator<Item = &str> {
    report.targets.iter().flat_map(|target| &target.workers).map(String::as_str)
}

fn is_missing(program: &str, error: &str) -> bool {
    // A program signs its own errors.
    let error = error.split_once("error: ").map_or(error, |(_, message)| message);
    error.contains(program)
        && ["doesn't exist", "nable to find", "No such file"].iter().any(|words| error.contains(words))
}

fn remedy(reason: Option<&Reason>, packaging: &Packaging) -> String {
    match reason {
        Some(Reason::MissingTool { tool }) => packaging.advice_for(tool),
        Some(Reason::ExactBytes | Reason::WrapperExactBytes) => {
            "turn off `exact`; `kiln config` says where it is set".into()
        }
        Some(Reason::ExactKernel { .. }) => "name fewer kernels in `exact_kernels`".into(),
        Some(Reason::VariableIsSet { name }) => format!("unset {name}"),
        Some(Reason::OpaqueProgram { .. }) => "let the compiler find the real linker first".into(),
        Some(Reason::WrapperTakesNoImage) => "use LLVM 19 or later (ROCm 6.4)".into(),
        Some(Reason::TrialFailed { .. }) => {
            "upgrade kiln, or use a release of LLVM that it is tested with".into()
        }
        Some(Reason::StandInNeverRan) => {
            "have the wrapper keep COMPILER_PATH, or run the build under `kiln wrap`".into()
        }
        _ => "see what else fails here; if nothing does, please report it".into(),
    }
}

fn languages(compiler: &Path, packaging: &Packaging) -> Vec<Language> {
    let name = file_name(compiler);
    if ["flang", "fort", "f90", "f77", "ftn"].iter().any(|part| name.contains(part)) {
        return vec![Language::Fortran];
    } else if name.starts_with("hipcc") {
        return vec![Language::Hip];
    }
    let beside_ptxas = || Some(programs_named("ptxas".as_ref()).next()?.parent()?.parent()?.into());
    let cuda = env::var_os("CUDA_PATH")
        .map(PathBuf::from)
        .or_else(beside_ptxas)
        .filter(|_| !matches!(packaging, Packaging::Rocm));
    [Language::Hip, Language::OpenMp].into_iter().chain(cuda.map(Language::Cuda)).collect()
}

/// Those on `PATH` and in ROCm's folder, each once.
fn installed() -> Vec<PathBuf> {
    let rocm = env::var_os("ROCM_PATH").map_or("/opt/rocm".into(), PathBuf::from).join("llvm/bin");
    let files = folders_in("PATH").into_iter().chain([rocm]).filter_map(|folder| fs::read_dir(folder).ok());
    let stem =
        |path: &Path| file_name(path).trim_end_matches(|c: char| c.is_ascii_digit() || c == '-').to_owned();
    let mut paths: Vec<_> = files.flatten().flatten().map(|entry| entry.path()).collect();
    paths.retain(|path| COMPILERS.contains(&&*stem(path)));
    paths.sort();
    // AMD's names are all links to one program, which starts the compiler beside it.
    let real = |path: &Path| {
        let real = fs::canonicalize(path).ok()?;
        let started = || fs::canonicalize(real.with_file_name(stem(path).strip_prefix("amd")?)).ok();
        Some(if real.ends_with("amdllvm") { started()? } else { real })
    };
    let mut seen = BTreeSet::new();
    paths.retain(|path| real(path).is_some_and(|real| seen.insert(real)));
    paths
}
