//! Asks the driver for its plan, and remembers the answer.
//!
//! The plan depends on the words, on some variables, on the inputs (the driver reads their symbols)
//! and on which files exist in the folders that it searches. All of those are in the key or watched,
//! so a remembered plan serves only a link in which nothing has changed.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::SystemTime;
use std::{env, fs};

use anyhow::{Context, Result};
use kiln_digest::{Digest, KeyBuilder};
use kiln_offload::{archive, response_file};
use kiln_toolchain::{Memory, Watched};

use super::plan::{Plan, is_temporary};
use crate::command::{CommandLine, Word, folders_in, host_inputs};
use crate::process;
use crate::stand_in::StandIns;

const ASK: [&str; 4] =
    ["-###", "--start-no-unused-arguments", "-fhip-dump-offload-linker-script", "--end-no-unused-arguments"];
/// Parts of the names of the variables that clang and its bundler read.
const VARIABLES: &[&str] =
    &["PATH", "CCC_", "CLANG", "LLVM", "HIP", "ROCM", "CUDA", "AMD", "OFFLOAD", "BUNDLE", "LD_", "HOME"];

/// `None` if the driver should run by itself: to compile, or to word an error.
pub fn ask(clang: &Path, line: &CommandLine, memory: &Memory) -> Result<Option<Plan>> {
    let key = key("driver's plan", clang, &line.arguments)
        .bytes(env::current_dir()?.as_os_str().as_bytes())
        .finish();
    if let Some(plan) = memory.recall(key) {
        return Ok(Some(plan));
    }

    let started = SystemTime::now();
    let folder = process::temporary_folder()?;
    let mut arguments = OsString::from("@");
    arguments.push(folder.path().join("arguments"));
    fs::write(folder.path().join("arguments"), response_file::join(&line.arguments))
        .context("cannot write a temporary file")?;
    let mut command = Command::new(&line.program);
    command.args(ASK).arg(arguments).env("TMPDIR", folder.path()).stdin(Stdio::null());
    let printed = command.output().with_context(|| format!("cannot run {}", clang.display()))?;

    let plan = Plan::parse(&printed.stderr, folder.path()).filter(|plan| {
        printed.status.success()
            && !plan.steps.is_empty()
            && !plan.steps.iter().any(|step| step.has_prefix("-cc1"))
    });
    if let Some(plan) = &plan {
        remember(memory, key, started, clang, line, plan);
    }
    Ok(plan)
}

/// A key for what one of the toolchain's programs answers to these arguments.
pub fn key(purpose: &str, program: &Path, arguments: &[OsString]) -> KeyBuilder {
    let mut key = KeyBuilder::new(purpose);
    let is_read = |name: &OsString| VARIABLES.iter().any(|part| name.to_string_lossy().contains(part));
    let mut variables: BTreeMap<_, _> = env::vars_os().filter(|(name, _)| is_read(name)).collect();
    if StandIns::are_in_place() {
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
    memory: &Memory,
    key: Digest,
    started: SystemTime,
    clang: &Path,
    line: &CommandLine,
    plan: &Plan,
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
    paths.extend(plan.configuration_files.iter().map(Into::into));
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
