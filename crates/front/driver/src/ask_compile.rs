//! Asks the driver for the plan of a compile. That takes as long as the driver's own part in the stock compile,
//! so nothing is remembered.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::OwnedFd;
use std::process::Stdio;

use anyhow::{Context, Result};
use kiln_command::{CommandLine, Compile, unshown_option};
use kiln_process as process;
use kiln_reason::Reason;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};

use crate::ask::{Configuration, SHOW_EMBEDDING};
use crate::cuid;
use crate::plan::DriverPlan;

/// The inner error says why the driver has to run by itself.
pub fn plan_of_compile(original: &CommandLine, compile: &Compile) -> Result<Result<DriverPlan, Reason>> {
    if let Some(reason) = unshown_option(&compile.line.arguments) {
        return Ok(Err(reason));
    }
    let show_embedding = SHOW_EMBEDDING.iter().filter(|_| compile.links);
    let added: Vec<OsString> = ["-###"].iter().chain(show_embedding).map(Into::into).collect();
    let folder = process::temporary_folder()?;
    let (mut reader, writer) = stream_like_errors().context("cannot make a stream for the driver's plan")?;
    let mut command =
        CommandLine::new(&original.program, [&added[..], &original.arguments].concat()).command();
    command.env("TMPDIR", folder.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(writer);
    let Ok(mut driver) = command.spawn() else { return Ok(Err(Reason::PlanUnknown)) };
    drop(command);
    let mut printed = Vec::new();
    // A terminal's end is an error.
    let _ = reader.read_to_end(&mut printed);
    let has_succeeded = driver.wait()?.success();

    let plan = DriverPlan::parse(&printed, folder.path()).filter(|_| has_succeeded);
    let configuration = plan.as_ref().and_then(|plan| Configuration::read(&plan.configuration_files));
    let Some((mut plan, configuration)) = plan.zip(configuration) else {
        return Ok(Err(Reason::PlanUnknown));
    };
    if let Some(reason) = unshown_option(&configuration.words) {
        return Ok(Err(reason));
    }
    // Some options record the driver's command in the object.
    if plan.steps.iter().flat_map(|step| &step.arguments).any(|word| word.to_string_lossy().contains("-###"))
    {
        return Ok(Err(Reason::PlanUnknown));
    }
    cuid::restore(&mut plan, &configuration.words, &added, &compile.line);
    Ok(Ok(plan))
}

/// The driver looks at its standard error to choose its steps' colours and width, so it gets a terminal of the
/// same size if the user has one.
fn stream_like_errors() -> io::Result<(File, OwnedFd)> {
    if !io::stderr().is_terminal() {
        return io::pipe().map(|(reader, writer)| (OwnedFd::from(reader).into(), writer.into()));
    }
    let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
    let reader = pty::openpt(flags)?;
    pty::unlockpt(&reader)?;
    let writer =
        rustix::fs::open(pty::ptsname(&reader, Vec::new())?, flags.into(), rustix::fs::Mode::empty())?;
    let mut settings = termios::tcgetattr(&writer)?;
    settings.make_raw();
    termios::tcsetattr(&writer, OptionalActions::Now, &settings)?;
    termios::tcsetwinsize(&writer, termios::tcgetwinsize(io::stderr())?)?;
    Ok((reader.into(), writer))
}
