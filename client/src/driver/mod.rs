//! Links without clang's driver, by following the plan that it prints for `-###`.
//!
//! The old HIP driver's plan is: unbundle every input, twice; link each target; bundle the code
//! objects; assemble a host object round the bundle; run the host linker. kiln does all but the last
//! in memory. It keeps a step's outputs under the names of the plan's temporary files, and writes
//! one out only when a real program is to read it. So a step that kiln does not understand needs
//! no special care: it is run as it stands.

mod ask;
mod bundler;
mod device_links;
mod embedder;
mod files;
mod plan;

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use ask::key;
pub use bundler::unbundle_to_files;

use self::ask::Question;
use self::device_links::{DeviceLinks, HeadStart, is_device_link};
use self::files::Files;
use self::plan::Plan;
use crate::command::{CommandLine, Word};
use crate::process::{self, Exit};
use crate::session::Session;
use crate::stand_in::{Role, linker_wrapper};

/// A step that failed, under the driver's name for its tool.
struct Failure {
    tool: &'static str,
    exit: Exit,
}

impl Failure {
    fn of(tool: &'static str, exit: Exit) -> Option<Self> {
        exit.failed().then_some(Self { tool, exit })
    }
}

/// `None` if the driver should run by itself: to compile, or to word an error.
pub fn link(session: &Session, clang: &Path, driver: &CommandLine) -> Result<Option<Exit>> {
    let question = Question::new(clang, driver, &session.memory)?;
    let (plan, head_start) = match question.known_answer() {
        Some(plan) => (Some(plan), None),
        None => question.ask(|| HeadStart::take(session, question.last_answer()?))?,
    };
    plan.map(|plan| follow(session, driver, &plan, head_start)).transpose()
}

fn follow(session: &Session, driver: &CommandLine, plan: &Plan, start: Option<HeadStart>) -> Result<Exit> {
    session.show_once_served(&plan.warnings);
    let (last, steps) = plan.steps.split_last().context("the driver plans nothing")?;
    let (mut files, steps) = match start.filter(|start| steps.starts_with(&start.steps)) {
        Some(HeadStart { steps: done, mut files, links }) => {
            if let Some(failure) = links?.deliver(session, &mut files)? {
                return Ok(report_failure(driver, &failure));
            }
            (files, &steps[done.len()..])
        }
        None => (Files::new()?, steps),
    };

    let mut device_links = Vec::new();
    for step in steps {
        if is_device_link(step) {
            device_links.push(step);
            continue;
        }
        // The device links wait for each other until something needs a code object.
        if device_links.iter().any(|link| link.output().is_some_and(|output| plan::mentions(step, output))) {
            let links = DeviceLinks::run(session, &std::mem::take(&mut device_links), &files)?;
            if let Some(failure) = links.deliver(session, &mut files)? {
                return Ok(report_failure(driver, &failure));
            }
        }
        let done = bundler::unbundle(step, &mut files)?
            || bundler::bundle(step, &mut files, &session.memory)?
            || embedder::embed(step, plan, &mut files)?;
        if !done {
            files.run(step)?;
        }
    }
    ensure!(device_links.is_empty(), "the driver plans a device link whose output kiln can't follow");

    Ok(match link_host(session, last, &mut files)? {
        Some(failure) => {
            process::remove_output(session.output());
            report_failure(driver, &failure)
        }
        None => Exit::SUCCESS,
    })
}

fn link_host(session: &Session, step: &CommandLine, files: &mut Files) -> Result<Option<Failure>> {
    if Role::named(step.name()) == Some(Role::LinkerWrapper) {
        let step = files.resolved(step)?;
        return Ok(Failure::of("linker", linker_wrapper::run(session, &step)?));
    }
    let archives = step.name().split('-').any(|part| part == "ar");
    if archives {
        process::remove_output(session.output());
    }
    // A final link drops the sections that hold device code. Any other would pass them on.
    if !archives && !["-r", "--relocatable", "-i", "-Ur"].iter().any(|flag| step.has(flag)) {
        files.use_original_objects();
    }
    let mut command = files.prepare(step)?;
    session.show_held();
    Ok(Failure::of(if archives { "static-lib-linker" } else { "linker" }, process::run(&mut command)?))
}

/// Prints the driver's closing line. Its name for itself and its colours are learned from an error
/// that costs it nothing to give.
fn report_failure(driver: &CommandLine, Failure { tool, exit }: &Failure) -> Exit {
    let mut command = Command::new(&driver.program);
    if io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty()) {
        command.arg("-fcolor-diagnostics");
    }
    let colour_flags = ["-fcolor-diag", "-fno-color-diag", "-fdiagnostics-color", "-fno-diagnostics-color"];
    command
        .args(driver.arguments.iter().filter(|word| colour_flags.iter().any(|flag| word.starts_with(flag))));
    let sample = command.stdin(Stdio::null()).output().map(|output| output.stderr).unwrap_or_default();
    let sample = String::from_utf8_lossy(&sample);
    let template = sample.lines().find(|line| line.contains("no input files"));
    let (how, code) = match exit {
        Exit::Code(code) => (format!("with exit code {code}"), *code),
        Exit::Signal(_) => ("due to signal".to_owned(), 1),
    };
    let message = format!("{tool} command failed {how} (use -v to see invocation)");
    let line = template.unwrap_or("clang: error: no input files").replace("no input files", &message);
    process::show(format!("{line}\n").as_bytes());
    Exit::Code(code)
}
