//! `kiln COMMAND`: takes the command by the best way in.

use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use kiln_command::{
    Candidate, CommandLine, Compile, CompileTriage, Outer, Triage, may_compile, plan_shows_everything,
    programs_named, triage, triage_compile,
};
use kiln_config::Config;
use kiln_process::{self as process, Exit};
use kiln_reason::Reason;

use crate::compile::{self, Compiled};
use crate::dependency_file::DependencyFile;
use crate::follow::{self, Followed};
use crate::session::{self, Session};
use crate::stand_in::{self, Role, StandIns};
use crate::wrapped;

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
    let config =
        may_compile(original).then(Config::load).and_then(Result::ok).filter(|config| config.compiles);
    match config.map(|config| (triage_compile(original), config)) {
        Some((CompileTriage::Compile(command), _)) => {
            session::attempt(&command.output, &mut original.command(), |session| {
                compile(session, original, &command)
            })
        }
        Some((CompileTriage::Wrapper, config)) => match wrapped::run(original, Some(&config)) {
            Ok((exit, entries)) => session::end_wrapper(exit, &entries),
            Err(_) => take_link(original),
        },
        Some((CompileTriage::NoCompile, _)) | None => take_link(original),
    }
}

fn compile(session: &Session, original: &CommandLine, command: &Compile) -> Result<Exit> {
    if !command.links {
        session.only_compiles();
    }
    let compiled = compile::run(session, original, command);
    process::end_children();
    let candidate =
        || Ok::<_, anyhow::Error>(if let Triage::Link(link) = triage(original)? { Some(link) } else { None });
    match compiled? {
        Compiled::ToTheEnd(exit) => Ok(exit),
        Compiled::UpToTheLink(plan, files) => {
            let candidate = candidate()?;
            let followed = follow::after_compile(session, &command.line, &plan, files)?;
            end_link(session, original, &command.line, candidate.as_ref(), followed)
        }
        Compiled::No(reason) => {
            if let Some(candidate) = candidate()? {
                return link(session, original, &candidate);
            }
            session.left_command(reason);
            process::run(&mut original.command())
        }
        Compiled::ToAFailure(error) => {
            session.forget_targets();
            let exit = process::run(&mut original.command())?;
            Ok(if exit.failed() { exit } else { session.missed(Reason::FailedOnlyInKiln { error }) })
        }
    }
}

fn take_link(original: &CommandLine) -> ExitCode {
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
    let is_plain_link =
        !candidate.compiles && !candidate.direct && plan_shows_everything(&candidate.line.arguments);
    let followed = match &candidate.clang {
        Some(clang) if is_plain_link => follow::link(session, clang, candidate)?,
        _ => Followed::No,
    };
    end_link(session, original, &candidate.line, Some(candidate), followed)
}

/// `line` is the original with its response files read. There is no `candidate` if it has no device link.
fn end_link(
    session: &Session,
    original: &CommandLine,
    line: &CommandLine,
    candidate: Option<&Candidate>,
    followed: Followed,
) -> Result<Exit> {
    let line = line.with_linker_words()?;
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
            let (direct, certain) = candidate.map(|link| (link.direct, link.certain)).unwrap_or_default();
            let roles = if direct { Role::OF_DIRECT_LINKS } else { Role::OF_OFFLOADING };
            StandIns::new(roles)?.run(session, &mut original.command(), certain)?
        }
    };
    if !exit.failed()
        && let Some(file) = DependencyFile::of(&line)
    {
        file.replace_temporary_files(&line)?;
    }
    Ok(exit)
}
