//! `kiln COMMAND`: takes the command by the best way in.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;

use crate::command::{Candidate, CommandLine, DEVICE_ONLY, Triage, programs_named, triage};
use crate::dependency_file::DependencyFile;
use crate::driver;
use crate::process::{self, Exit};
use crate::session::{self, Session};
use crate::stand_in::{self, Role, StandIns};

pub fn run(original: &CommandLine) -> ExitCode {
    if let Some(role) = Role::named(original.name())
        && let Some(real) = programs_named(&original.program).find(|program| !stand_in::is_kiln(program))
    {
        return stand_in::serve_for(role, &CommandLine::new(real, original.arguments.clone()));
    }
    if StandIns::are_in_place() {
        // An outer kiln has this command already.
        return process::exec(&mut original.command());
    }
    match triage(original) {
        Ok(Triage::Passthrough(reason)) => session::pass_through(&mut original.command(), reason),
        Ok(Triage::Link(candidate)) => {
            let output = candidate.line.output().unwrap_or(Path::new("a.out"));
            Session::attempt(output, &mut original.command(), |session| link(session, original, &candidate))
        }
        Err(error) => Session::attempt(Path::new("a.out"), &mut original.command(), |_| Err(error)),
    }
}

fn link(session: &Session, original: &CommandLine, candidate: &Candidate) -> Result<Exit> {
    let line = candidate.line.with_linker_words()?;
    let exit = match link_without_driver(session, candidate)? {
        Some(exit) => exit,
        None => {
            let roles = if candidate.direct { Role::OF_DIRECT_LINKS } else { Role::OF_OFFLOADING };
            StandIns::new(roles)?.run(session, &mut original.command(), candidate.certain)?
        }
    };
    if !exit.failed()
        && let Some(file) = DependencyFile::of(&line)
    {
        file.replace_temporary_files(&line)?;
    }
    Ok(exit)
}

/// Follows the driver's plan, where that is both faster than letting the driver run, and the same.
fn link_without_driver(session: &Session, candidate: &Candidate) -> Result<Option<Exit>> {
    let line = &candidate.line;
    let shows_its_work = ["-save-temps", "--save-temps", "-time", "-fproc-stat-report", "-fhip-dump-", "-MJ"];
    // A response file that is still unread may be a pipe, which can be read only once.
    let driver_must_run = ["-v", "--verbose"].iter().chain(DEVICE_ONLY).any(|flag| line.has(flag))
        || shows_its_work.iter().any(|flag| line.has_prefix(flag))
        || line.joined("@").any(|file| Path::new(file).exists());
    match &candidate.clang {
        Some(clang) if !(candidate.compiles || candidate.direct || driver_must_run) => {
            driver::link(session, clang, line)
        }
        _ => Ok(None),
    }
}
