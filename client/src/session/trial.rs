//! The trial that an LLVM release must pass before its links are split, unless kiln is tested with it.
//!
//! A small program is linked both ways. It has what kiln does differently from the stock link, and what
//! new releases tend to change: LDS, calls between units, tables and constants.

use std::collections::HashMap;
use std::fs;

use anyhow::{Context, Result};
use bytes::Bytes;
use kiln_command::LoadedLink;
use kiln_connection::LinkResult;
use kiln_digest::Digest;
use kiln_job::Tool;
use kiln_link::{Argument, File, LinkCommand, LinkOutcome, Linker, Recipe, Route};
use kiln_process as process;
use serde::{Deserialize, Serialize};

const FOR_AMD: &str = include_str!("trial/amdgpu.ll");
const FOR_NVIDIA: &str = include_str!("trial/nvptx.ll");
const KERNELS: usize = 3;
/// Enough for a function to become a unit of its own.
const STEPS_OF_WORK: usize = 40;

#[derive(Serialize, Deserialize)]
pub struct Failure {
    pub why: String,
    /// Whether another trial would end the same way.
    pub is_lasting: bool,
}

impl Failure {
    fn lasting(why: impl Into<String>) -> Self {
        Self { why: why.into(), is_lasting: true }
    }
}

/// The trial's link, for the toolchain and the target of the user's.
pub fn link_like(users: &LoadedLink, recipe: &Recipe) -> Result<Result<LoadedLink, Failure>> {
    let linker = users.command.linker();
    let Some(mut opt) = users.toolchain.command(Tool::Opt) else {
        return Ok(Err(Failure::lasting("the toolchain has no opt")));
    };
    let folder = process::temporary_folder()?;
    fs::write(folder.path().join("trial.ll"), text(linker, &users.target.triple))?;
    // Unlike `llvm-as`, it fills in the target's data layout.
    opt.current_dir(folder.path()).args(["trial.ll", "-o", "trial.bc"]);
    let (exit, printed) = process::run_quietly(opt)?;
    if exit.failed() {
        let why = format!("opt can't read the trial's program: {}", first_line(&printed.errors));
        return Ok(Err(Failure { why, is_lasting: exit == process::Exit::FAILURE }));
    }
    let bitcode = Bytes::from(fs::read(folder.path().join("trial.bc")).context("opt left no bitcode")?);
    let digest = Digest::of(&bitcode);

    let recipe =
        Recipe { level: Some(3), features: recipe.features.clone(), ..Recipe::for_link(&recipe.processor) };
    let words = recipe.spelt_for(linker).into_iter().map(Argument::Word);
    let arguments: Vec<_> =
        words.chain([Argument::Input(File { name: "trial.bc".into(), digest })]).collect();
    Ok(Ok(LoadedLink {
        toolchain: users.toolchain.clone(),
        target: users.target.clone(),
        command: LinkCommand::read(linker, &arguments)?,
        contents: HashMap::from([(digest, bitcode)]),
        exact: false,
    }))
}

fn text(linker: Linker, triple: &str) -> String {
    let step = |n: usize| {
        let next = n + 1;
        format!("  %a{n} = mul i32 %x{n}, %x{n}\n  %x{next} = xor i32 %a{n}, {}\n", 1001 + 2 * n)
    };
    let work: String = (0..STEPS_OF_WORK).map(step).collect();
    let program = if linker == Linker::Lld { FOR_AMD } else { FOR_NVIDIA };
    format!(
        "target triple = {triple:?}\n{program}\n\
         define internal i32 @churn(i32 %x0) alwaysinline {{\n{work}  ret i32 %x{STEPS_OF_WORK}\n}}\n\
         define internal i32 @large(i32 %x0) noinline {{\n{work}  ret i32 %x{STEPS_OF_WORK}\n}}\n"
    )
}

/// Every kernel must have the stock link's instructions and resources.
pub fn judge(stock: &LinkResult, ours: &LinkResult) -> Result<(), Failure> {
    for result in [stock, ours] {
        let (why, is_lasting) = match &result.outcome {
            LinkOutcome::Linked(_) => continue,
            LinkOutcome::Failed(failure) => (first_line(&failure.diagnostics), false),
            LinkOutcome::Declined(detours) => (detours.to_string(), detours.are_repeatable()),
        };
        return Err(Failure { why, is_lasting });
    }
    if let LinkOutcome::Linked(linked) = &ours.outcome
        && linked.report.route != Route::Split
    {
        let detours = &linked.report.detours;
        return Err(Failure { why: detours.to_string(), is_lasting: detours.are_repeatable() });
    }
    let [stock, ours] = [stock, ours].map(|result| [result.code_object.clone()]);
    let comparison =
        kiln_inspect::compare_files(&stock, &ours).map_err(|error| Failure::lasting(format!("{error:#}")))?;
    let identical = comparison.kernels().filter(|kernel| kernel.identical_instructions).count();
    match comparison.faults.first() {
        Some(fault) => Err(Failure::lasting(fault)),
        None if identical == KERNELS => Ok(()),
        None => Err(Failure::lasting(format!("{identical} of {KERNELS} kernels have its instructions"))),
    }
}

fn first_line(printed: &[u8]) -> String {
    format!("{:.200}", String::from_utf8_lossy(printed).lines().next().unwrap_or("it crashed"))
}
