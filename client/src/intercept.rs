//! `kiln COMMAND`: takes the command by the best way in.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use kiln_command::{Candidate, CommandLine, Outer, Triage, plan_shows_everything, programs_named, triage};
use kiln_process::{self as process, Exit};
use kiln_reason::Reason;

use crate::dependency_file::DependencyFile;
use crate::follow::{self, Followed};
use crate::session::{self, Session};
use crate::stand_in::{self, Role, StandIns};

pub fn run(original: &CommandLine) -> ExitCode {
    if let Some(role) = Role::named(original.name())
        && let Some(real) = programs_named(&original.program).find(|program| !stand_in::is_kiln(program))
    {
        return stand_in::serve_for(role, &CommandLine::new(real, original.arguments.clone()));
    }
    if Outer::get().is_some() {
        // An outer kiln has this command already.
        return process::exec(&mut original.command());
    }
    match triage(original) {
        Ok(Triage::NoLink) => session::pass_through(&mut original.command(), Reason::LinksNothing, None),
        Ok(Triage::OtherLink(why, output)) => {
            session::pass_through(&mut original.command(), why, Some(&output))
        }
        Ok(Triage::Link(candidate)) => {
            let output = candidate.line.output().unwrap_or(Path::new("a.out"));
            session::attempt(output, &mut original.command(), |session| link(session, original, &candidate))
        }
        Err(error) => {
            session::attempt(original.output().unwrap_or(Path::new("a.out")), &mut original.command(), |_| {
                Err(error)
            })
        }
    }
}

fn link(session: &Session, original: &CommandLine, candidate: &Candidate) -> Result<Exit> {
    let line = candidate.line.with_linker_words()?;
    let is_plain_link =
        !candidate.compiles && !candidate.direct && plan_shows_everything(&candidate.line.arguments);
    let followed = match &candidate.clang {
        Some(clang) if is_plain_link => follow::link(session, clang, candidate)?,
        _ => Followed::No,
    };
    if !matches!(followed, Followed::ToTheEnd(_)) {
        session.forget_held();
    }
    let exit = match followed {
        Followed::ToTheEnd(exit) => exit,
        Followed::ToADeviceFailure(undone) => {
            session.leave_to_stock(undone, || process::run(&mut original.command()))?
        }
        // The device links are known by now, and accounted for.
        Followed::ToAHostFailure => {
            StandIns::new(Role::OF_DEVICE_LINKS)?.start(session, &mut original.command())?
        }
        Followed::ToAStockLink(undone) => {
            StandIns::new(Role::OF_OFFLOADING)?.run_foreseeing(session, &mut original.command(), undone)?
        }
        Followed::No => {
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
