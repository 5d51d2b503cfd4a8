//! Links without clang's driver, by following the plan that it prints for `-###`.
//!
//! The old HIP driver's plan is: unbundle every input, twice; link each target; bundle the code
//! objects; assemble a host object round the bundle; run the host linker. kiln does all but the last
//! in memory. It keeps a step's outputs under the names of the plan's temporary files, and writes
//! one out only when a real program is to read it. So a step that kiln does not understand needs
//! no special care: it is run as it stands.

mod ask;
mod bundler;
mod embedder;
mod files;
mod plan;

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

pub use ask::{ask, key};
pub use bundler::unbundle_to_files;
pub use plan::Plan;

use self::files::{Files, Held};
use crate::command::{CommandLine, Word};
use crate::linker::{self, Flavor, Reading};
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

pub fn follow(session: &Session, driver: &CommandLine, plan: &Plan) -> Result<Exit> {
    session.show_once_served(&plan.warnings);
    let mut files = Files::new()?;
    let mut device_links = Vec::new();
    let (last, steps) = plan.steps.split_last().context("the driver plans nothing")?;

    for step in steps {
        if Role::named(step.name()) == Some(Role::Lld) {
            device_links.push(step);
            continue;
        }
        // The device links wait for each other until something needs a code object.
        if device_links.iter().any(|link| link.output().is_some_and(|output| plan::mentions(step, output))) {
            let failure = link_devices(session, &std::mem::take(&mut device_links), &mut files)?;
            if let Some(failure) = failure {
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

/// Links all targets at once. Like the driver, reports nothing past the first that fails.
fn link_devices(session: &Session, steps: &[&CommandLine], files: &mut Files) -> Result<Option<Failure>> {
    let readings = steps.iter().map(|step| linker::read(Flavor::Lld, step, &|path| files.device_input(path)));
    let readings = readings.collect::<Result<Vec<_>>>()?;
    let requests = readings.iter().filter_map(|reading| match reading {
        Reading::Portable(link) => Some(link.request(&session.memory)),
        Reading::Local(_) => None,
    });
    let mut answers = session.link(&requests.collect::<Result<Vec<_>>>()?)?.into_iter();

    for (step, reading) in steps.iter().zip(&readings) {
        let exit = match reading {
            Reading::Local(local) => {
                let mut command = files.prepare(step)?;
                session.link_locally(local, &mut command)?
            }
            Reading::Portable(link) => {
                let answer = answers.next().context("the daemon left out a target")?;
                session.deliver(answer, step.name(), |code_object| {
                    files.hold(&link.output, Held::File { name: String::new(), data: code_object });
                    Ok(())
                })?
            }
        };
        if exit.failed() {
            return Ok(Failure::of("amdgcn-link", exit));
        }
    }
    Ok(None)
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
