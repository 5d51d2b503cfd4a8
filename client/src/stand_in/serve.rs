//! Does the job of a device linker, or of one of the programs round it.

use std::env;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result};
use kiln_command::{CommandLine, InputFile, Local, Outer, Reading, is_for_amd_gpu};
use kiln_driver::bundler;
use kiln_link::Linker;
use kiln_process::{self as process, Exit};
use kiln_reason::Reason;

use super::role::Role;
use super::{linker_wrapper, real_program};
use crate::dependency_file::DependencyFile;
use crate::session::{self, Session, Verdict};

/// Does the job of the program under whose name this process was started.
pub fn serve(role: Role, own: &CommandLine) -> ExitCode {
    if role == Role::Bundler
        && real_program::driver_ends_in_a_final_link()
        && bundler::unbundle_to_files(own).unwrap_or(false)
    {
        return ExitCode::SUCCESS;
    }
    match real_program::find(if Role::named(own.name()).is_some() { own.name() } else { "ld.lld" }) {
        Ok(real) => serve_for(role, &CommandLine::new(real, own.arguments.clone())),
        Err(error) => {
            process::say(format_args!("error: {error:#}"));
            ExitCode::from(127)
        }
    }
}

/// Does the job of `real`.
pub fn serve_for(role: Role, real: &CommandLine) -> ExitCode {
    let mut original = real.command();
    let linker = match role {
        Role::Lld => Some(Linker::Lld),
        Role::NvlinkWrapper => Some(Linker::NvlinkWrapper),
        Role::LinkerWrapper => None,
        Role::Bundler | Role::ClampLink => {
            return session::pass_through(&mut original, Reason::NoDeviceLink, None);
        }
    };
    let line = match real.expanded() {
        Ok(line) => line,
        Err(error) => {
            let output = real.output().unwrap_or(Path::new("a.out"));
            return session::attempt(output, &mut original, |_| Err(error.into()));
        }
    };
    if role == Role::Lld && !is_for_amd_gpu(&line) {
        return session::pass_through(&mut original, Reason::HostLink, line.output());
    }
    session::attempt(line.output().unwrap_or(Path::new("a.out")), &mut original, |session| match linker {
        Some(linker) => link(session, linker, real, &line),
        None => linker_wrapper::run(session, real, None),
    })
}

/// `line` is `real` with its response files read.
fn link(session: &Session, linker: Linker, real: &CommandLine, line: &CommandLine) -> Result<Exit> {
    let open = |path: &Path| InputFile::read(path).map(name_after_source);
    let link = match kiln_command::read(linker, line, &open, &session.memory)? {
        Reading::Portable(link) => link,
        Reading::Local(local) => return session.link_locally(local, &mut real.command()),
    };
    let answer =
        session.link(std::slice::from_ref(&link.request))?.pop().context("the daemon did not answer")?;
    let done = match answer.verdict() {
        Verdict::Linked(done) => done,
        Verdict::Undone(undone) => {
            return session.leave_to_stock(undone, || process::run(&mut real.command()));
        }
    };
    let list_inputs = || {
        let file = link.dependency_file.clone().map(DependencyFile);
        file.map_or(Ok(()), |file| file.write_as_lld(&link.output, &link.paths))
    };
    match process::write_output(&link.output, done.code_object())
        .map_err(Into::into)
        .and_then(|()| list_inputs())
    {
        Ok(()) => {
            session.accept(done, line.name());
            Ok(Exit::SUCCESS)
        }
        // The linker has its own words for that, or its own way round it.
        Err(error) => {
            let reason = Reason::CannotWrite { error: format!("{error:#}") };
            session.link_locally(Local::whole(link.request.target.id, reason), &mut real.command())
        }
    }
}

/// The driver calls the device code of `physics.o` something like `/tmp/physics-gfx90a-1f3a9c.o`.
/// Explanations read better with the user's name.
fn name_after_source(mut input: InputFile) -> InputFile {
    if let InputFile::Single(module) = &mut input
        && Outer::get().is_some()
        && Path::new(&module.name).starts_with(env::temp_dir())
    {
        let name = kiln_command::file_name(module.name.as_ref());
        if let Some(end) =
            ["-amdgcn-", "-amdgpu", "-nvptx64-", "-gfx"].iter().find_map(|mark| name.rfind(mark))
        {
            module.name = format!("{}.o", &name[..end]);
        }
    }
    input
}
