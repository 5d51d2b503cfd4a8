//! Links without clang's driver, by following the plan that it prints for `-###`.
//!
//! Nothing is shown until the link has succeeded. Up to then the driver can take over at any step,
//! and it does whenever something goes wrong, so that a failure is the user's own command's.

use std::io::{self, IsTerminal};
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use kiln_command::{Candidate, CommandLine, Word};
use kiln_driver::{DriverPlan, Files, NoisyStep, Question, bundler, embedder, mentions};
use kiln_process::{self as process, Exit};

use crate::device_links::{DeviceLinks, Stop, is_device_link};
use crate::head_start::{HeadStart, beside, get_ready};
use crate::session::{Session, Undone};
use crate::stand_in::{Role, linker_wrapper};

/// How far the plan was followed.
pub enum Followed {
    ToTheEnd(Exit),
    ToADeviceFailure(Undone),
    /// A device link is for the user's own linker. The driver must run by itself.
    ToAStockLink(Undone),
    ToAHostFailure,
    /// The driver must run by itself.
    No,
}

pub fn link(session: &Session, clang: &Path, candidate: &Candidate) -> Result<Followed> {
    let question = Question::new(clang, candidate, &session.memory)?;
    if let Some(plan) = question.known_answer() {
        return to_the_end(session, &candidate.line, &plan, None);
    }
    if let Some(last_plan) = question.last_answer() {
        let (plan, head_start) = question.ask(|| HeadStart::take(session, last_plan))?;
        return plan.map_or(Ok(Followed::No), |plan| to_the_end(session, &candidate.line, &plan, head_start));
    }
    let (Some(plan), ()) = question.ask(|| get_ready(session, clang))? else { return Ok(Followed::No) };
    let memory = &session.memory;
    beside(
        || plan.steps.iter().for_each(|step| bundler::prepare(step, memory)),
        || to_the_end(session, &candidate.line, &plan, None),
    )
}

/// Goes on from a compile, whose steps have made `files`.
pub fn after_compile(
    session: &Session,
    driver: &CommandLine,
    plan: &DriverPlan,
    files: Files,
) -> Result<Followed> {
    to_the_end(session, driver, plan, Some(HeadStart::with_only(files)))
}

fn to_the_end(
    session: &Session,
    driver: &CommandLine,
    plan: &DriverPlan,
    start: Option<HeadStart>,
) -> Result<Followed> {
    let followed = match follow(session, driver, plan, start) {
        Err(error) if error.is::<NoisyStep>() => Followed::No,
        followed => followed?,
    };
    if matches!(followed, Followed::No | Followed::ToAStockLink(_)) {
        session.forget_targets();
    }
    Ok(followed)
}

fn follow(
    session: &Session,
    driver: &CommandLine,
    plan: &DriverPlan,
    start: Option<HeadStart>,
) -> Result<Followed> {
    session.hold(&plan.warnings);
    let (last, steps) = plan.steps.split_last().context("the driver plans nothing")?;
    let (mut files, steps, images) = match start {
        Some(HeadStart::Steps { done, mut files, links }) if steps.starts_with(&done) => {
            if let Some(end) = deliver(session, links?, &mut files) {
                return Ok(end);
            }
            (files, &steps[done.len()..], None)
        }
        // An earlier step could change what the wrapper reads.
        Some(HeadStart::Images(images)) if steps.is_empty() => (Files::new()?, steps, Some(images)),
        _ => (Files::new()?, steps, None),
    };

    let mut device_links = Vec::new();
    for step in steps {
        if is_device_link(step) {
            device_links.push(step);
            continue;
        }
        // The device links wait for each other until something needs a code object.
        if device_links.iter().any(|link| link.output().is_some_and(|output| mentions(step, output))) {
            let links = DeviceLinks::run(session, &std::mem::take(&mut device_links), &files)?;
            if let Some(end) = deliver(session, links, &mut files) {
                return Ok(end);
            }
        }
        let done = bundler::unbundle(step, &mut files)?
            || bundler::bundle(step, &mut files, &session.memory)?
            || embedder::embed(step, plan, &mut files)?;
        if !done {
            files.run(step)?;
        }
    }
    if !device_links.is_empty() {
        return Ok(Followed::No);
    }
    if Role::named(last.name()) != Some(Role::LinkerWrapper) {
        return link_host(session, last, &mut files);
    }
    // This one step is all that the driver would do, and it runs as the driver would run it.
    let exit = linker_wrapper::run(session, &files.resolved(last)?, images)?;
    if !exit.failed() {
        return Ok(Followed::ToTheEnd(exit));
    }
    process::remove_output(session.output());
    Ok(Followed::ToTheEnd(report_failure(driver, exit)))
}

/// `None` if the plan goes on.
fn deliver(session: &Session, links: DeviceLinks, files: &mut Files) -> Option<Followed> {
    links.deliver(session, files).err().map(|stop| match stop {
        Stop::Undone(undone) if undone.has_failed() => Followed::ToADeviceFailure(undone),
        Stop::Undone(undone) => Followed::ToAStockLink(undone),
        Stop::NeedsRealFiles => Followed::No,
    })
}

fn link_host(session: &Session, step: &CommandLine, files: &mut Files) -> Result<Followed> {
    let archives = step.name().split('-').any(|part| part == "ar");
    if archives {
        process::remove_output(session.output());
    }
    // A final link drops the sections that hold device code. Any other would pass them on.
    if !archives && step.expanded().is_ok_and(|step| !step.links_partially()) {
        files.use_original_objects();
    }
    let (exit, printed) = process::run_quietly(files.prepare(step)?)?;
    if exit.failed() {
        return Ok(Followed::ToAHostFailure);
    }
    session.show_held();
    printed.show();
    Ok(Followed::ToTheEnd(exit))
}

/// Prints the driver's closing line. Its name for itself and its colours are learned from an error
/// that costs it nothing to give.
fn report_failure(driver: &CommandLine, exit: Exit) -> Exit {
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
    let report = |message: String| {
        let line = template.unwrap_or("clang: error: no input files").replace("no input files", &message);
        process::show(format!("{line}\n").as_bytes());
    };
    let (how, code) = match exit {
        Exit::Code(code) => (format!("with exit code {code}"), code),
        Exit::Signal(number) => {
            report(format!("unable to execute command: {}", process::describe_signal(number)));
            ("due to signal".to_owned(), 1)
        }
    };
    report(format!("linker command failed {how} (use -v to see invocation)"));
    Exit::Code(code)
}
