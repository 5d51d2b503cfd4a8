//! Asks the driver for its plan, and remembers the answer.
//!
//! The plan depends on the words, on some variables, on the inputs (the driver reads their symbols)
//! and on which files exist in the folders that it searches. All of those are in the key or watched,
//! so a remembered plan serves only a link in which nothing has changed.

use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet};
use std::env;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;

use anyhow::{Context, Result};
use kiln_digest::{Digest, KeyBuilder};
use kiln_offload::{archive, response_file};
use kiln_toolchain::{Memory, Watched};

use crate::plan::{DriverPlan, is_temporary};
use kiln_command::{Candidate, CommandLine, Outer, Word, folders_in, host_inputs, plan_shows_everything};
use kiln_process as process;

/// flang knows none of these, and has no need of them.
pub const SHOW_EMBEDDING: [&str; 3] =
    ["--start-no-unused-arguments", "-fhip-dump-offload-linker-script", "--end-no-unused-arguments"];
/// Parts of the names of the variables that clang and its bundler read.
const VARIABLES: &[&str] =
    &["PATH", "CCC_", "CLANG", "LLVM", "HIP", "ROCM", "CUDA", "AMD", "OFFLOAD", "BUNDLE", "LD_", "HOME"];

pub struct Question<'a> {
    clang: &'a Path,
    line: &'a CommandLine,
    words: &'a [OsString],
    memory: &'a Memory,
    key: Digest,
    last_answer: OnceCell<Option<DriverPlan>>,
}

impl<'a> Question<'a> {
    pub fn new(clang: &'a Path, candidate: &'a Candidate, memory: &'a Memory) -> Result<Self> {
        let Candidate { line, words, .. } = candidate;
        let mut key = key("driver's plan", clang, &line.arguments);
        key.bytes(env::current_dir()?.as_os_str().as_bytes());
        Ok(Self { clang, line, words, memory, key: key.finish(), last_answer: OnceCell::new() })
    }

    pub fn known_answer(&self) -> Option<DriverPlan> {
        self.memory.recall(self.key)
    }

    /// The last link's plan, whatever has changed since: only a guess.
    pub fn last_answer(&self) -> Option<&DriverPlan> {
        self.last_answer.get_or_init(|| self.memory.recall(self.key_of_guess())).as_ref()
    }

    /// A build tool links the moment that an object is written, which is too soon for the plan to be
    /// remembered. A guess rests on no file, so it is kept all the same.
    fn keep_as_guess(&self, plan: &DriverPlan) {
        if self.last_answer().is_none_or(|last| last.steps != plan.steps) {
            self.memory.remember(self.key_of_guess(), plan, &Watched::default(), SystemTime::now());
        }
    }

    fn key_of_guess(&self) -> Digest {
        KeyBuilder::new("guess at a driver's plan").digest(self.key).finish()
    }

    /// Does `meanwhile` while the driver runs. There is no plan if the driver has to run by itself: it
    /// compiles, finds an error, or is configured with an option that its plan may not show.
    pub fn ask<T>(&self, meanwhile: impl FnOnce() -> T) -> Result<(Option<DriverPlan>, T)> {
        let started = SystemTime::now();
        let folder = process::temporary_folder()?;
        let printed = folder.path().join("plan");
        let log = File::create(&printed).context("cannot write a temporary file")?;

        let mut command = Command::new(&self.line.program);
        let show_embedding = SHOW_EMBEDDING.iter().filter(|_| !self.line.name().contains("flang"));
        command.arg("-###").args(show_embedding).args(self.words);
        command.env("TMPDIR", folder.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        let mut driver = match command.spawn() {
            Err(error) if error.kind() == ErrorKind::ArgumentListTooLong => return Ok((None, meanwhile())),
            driver => driver.with_context(|| format!("cannot run {}", self.clang.display()))?,
        };
        let result = meanwhile();
        let status = driver.wait()?;

        let plan = DriverPlan::parse(&fs::read(printed)?, folder.path()).filter(|plan| {
            status.success()
                && !plan.steps.is_empty()
                && !plan.steps.iter().any(|step| step.has_prefix("-cc1"))
        });
        let configuration = plan.as_ref().and_then(|plan| Configuration::read(&plan.configuration_files));
        let Some((plan, configuration)) =
            plan.zip(configuration.filter(|read| plan_shows_everything(&read.words)))
        else {
            return Ok((None, result));
        };
        if !configuration.has_pipe {
            remember(self, started, &plan, configuration.files);
            self.keep_as_guess(&plan);
        }
        Ok((Some(plan), result))
    }
}

/// A key for what one of the toolchain's programs answers to these arguments.
pub fn key(purpose: &str, program: &Path, arguments: &[OsString]) -> KeyBuilder {
    let mut key = KeyBuilder::new(purpose);
    let is_read = |name: &OsString| VARIABLES.iter().any(|part| name.to_string_lossy().contains(part));
    let mut variables: BTreeMap<_, _> = env::vars_os().filter(|(name, _)| is_read(name)).collect();
    if Outer::get().is_some() {
        // It then holds a folder that is new every time.
        variables.remove(OsStr::new("COMPILER_PATH"));
    }
    key.bytes(program.as_os_str().as_bytes()).number(arguments.len() as u64);
    for word in arguments.iter().chain(variables.iter().flat_map(|(name, value)| [name, value])) {
        key.bytes(word.as_bytes());
    }
    key
}

/// A file that changed while the driver ran is younger than `started`, so nothing is remembered.
fn remember(
    &Question { clang, line, memory, key, .. }: &Question<'_>,
    started: SystemTime,
    plan: &DriverPlan,
    configuration: BTreeSet<PathBuf>,
) {
    let Ok(real) = fs::canonicalize(clang) else { return };
    let Ok(flat) = line.with_linker_words() else { return };
    let inputs = host_inputs(&flat, &folders_in("LIBRARY_PATH"), &["a"]);
    let is_thin = |path: &Path| kiln_offload::map(path).is_ok_and(|file| archive::is_thin(&file));
    let asks_the_gpu = line.arguments.iter().any(|word| word.as_bytes().ends_with(b"=native"));
    if asks_the_gpu || inputs.iter().any(|input| is_thin(&input.path)) {
        return;
    }

    let mut paths: Vec<PathBuf> = vec![clang.into(), "/etc/clang".into(), "/opt".into(), "/usr/local".into()];
    paths.extend(real.ancestors().take(2).map(Into::into));
    paths.extend(["PATH", "LIBRARY_PATH", "COMPILER_PATH"].into_iter().flat_map(folders_in));
    paths.extend(configuration);
    paths.extend(inputs.into_iter().map(|input| input.path));
    for step in plan.steps.iter().chain([line]) {
        paths.push(step.program.clone().into());
        paths.extend(
            step.joined("-input=")
                .filter(|input| !is_temporary(input) && *input != "/dev/null")
                .map(Into::into),
        );
        for folder in [step.values("-L", "-L"), step.values("-B", "-B")].concat().into_iter().map(Path::new) {
            // A newer GCC appears beside the one in use.
            let versions =
                folder.parent().filter(|parent| parent.parent().is_some_and(|gcc| gcc.ends_with("gcc")));
            paths.extend([folder].into_iter().chain(versions).map(Into::into));
        }
        let roots = step
            .arguments
            .iter()
            .filter(|word| word.starts_with("--"))
            .filter_map(|word| word.split_at_each(b'=').nth(1));
        paths.extend(roots.map(PathBuf::from).filter(|path| path.is_dir()));
    }
    let mut watched = Watched::default();
    paths.iter().for_each(|path| watched.add(path));
    memory.remember(key, plan, &watched, started);
}

/// The driver names its configuration files, but not those that they include.
#[derive(Default)]
pub struct Configuration {
    files: BTreeSet<PathBuf>,
    pub words: Vec<OsString>,
    /// The driver has drained it, so the plan is all that is left of its words.
    has_pipe: bool,
}

impl Configuration {
    /// `None` if one can't be read.
    pub fn read(named: &[OsString]) -> Option<Self> {
        let (mut read, mut unread) = (Self::default(), Vec::from_iter(named.iter().map(PathBuf::from)));
        while let Some(file) = unread.pop() {
            if !read.files.insert(file.clone()) {
                continue;
            }
            if !file.metadata().ok()?.is_file() {
                read.has_pipe = true;
                continue;
            }
            let text = fs::read_to_string(&file).ok()?;
            let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
            for word in lines.flat_map(|line| response_file::split(line.as_bytes())) {
                match word.after("@").or_else(|| word.after("--config=")) {
                    Some(name) => unread.push(file.parent()?.join(name.after("<CFGDIR>/").unwrap_or(name))),
                    // An option that goes after the user's has this mark.
                    None => read.words.push(word.after("$").unwrap_or(&word).into()),
                }
            }
        }
        Some(read)
    }
}
