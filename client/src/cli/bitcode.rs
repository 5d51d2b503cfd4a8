//! `kiln device-link` and `kiln clamp-link`, whose front ends make device links of their own.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use bytes::Bytes;
use kiln_bitcode::{Error, Linker};
use kiln_config::Config;
use kiln_offload::response_file;
use kiln_toolchain::Memory;

use crate::session::{Choice, Session, Undone, Verdict};
use kiln_command::LoadedLink;
use kiln_digest::Digest;
use kiln_link::{Argument, File, LinkCommand};
use kiln_process::{self as process, Exit};
use kiln_reason::Reason;

struct ThroughDaemon {
    config: Config,
    memory: Memory,
}

pub fn device_link(arguments: kiln_bitcode::device_link::Args) -> ExitCode {
    status(ThroughDaemon::new().and_then(|linker| kiln_bitcode::device_link::run(arguments, &linker)))
}

/// `started_as` is the link to kiln under that name, beside which the toolchain lies.
pub fn clamp_link(arguments: &[OsString], started_as: Option<&Path>) -> ExitCode {
    let arguments = response_file::expand(arguments).map_err(|error| Error::Message(error.to_string()));
    status(arguments.and_then(|arguments| kiln_hcc::run(&arguments, started_as, &ThroughDaemon::new()?)))
}

pub fn status(result: Result<(), Error>) -> ExitCode {
    process::yield_to_interrupt();
    match result {
        Ok(()) => ExitCode::SUCCESS,
        Err(Error::Reported(code)) => Exit::Code(code).imitate(),
        Err(Error::Message(message)) => {
            process::show(format!("kiln: error: {message}\n").as_bytes());
            ExitCode::FAILURE
        }
    }
}

impl ThroughDaemon {
    fn new() -> Result<Self, Error> {
        let config = Config::load().map_err(|error| Error::Message(error.to_string()))?;
        Ok(Self { memory: kiln_connection::memory(&config), config })
    }
}

impl Linker for ThroughDaemon {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn llvm(&self) -> Option<PathBuf> {
        self.config.llvm.clone()
    }

    fn link(&self, requests: &[kiln_bitcode::PreparedLink], output: &Path) -> Result<Vec<Bytes>, Error> {
        let session = Session::new(self.config.clone(), output);
        let result = link(&session, requests).unwrap_or_else(|error| {
            if session.fall_back(&error).failed() {
                return Err(Error::Reported(1));
            }
            requests.iter().map(kiln_bitcode::PreparedLink::run_directly).collect()
        });
        let result = result
            .and_then(|ours| if self.config.verify { verified(&session, requests, ours) } else { Ok(ours) });
        let within_budgets =
            |objects: &Vec<Bytes>| objects.iter().all(|object| !session.check_budgets(object).failed());
        let result =
            result.and_then(|objects| Some(objects).filter(within_budgets).ok_or(Error::Reported(1)));
        session.finish(if result.is_ok() { Exit::SUCCESS } else { Exit::FAILURE });
        result
    }
}

fn verified(
    session: &Session,
    requests: &[kiln_bitcode::PreparedLink],
    ours: Vec<Bytes>,
) -> Result<Vec<Bytes>, Error> {
    let stock: Vec<Bytes> =
        requests.iter().map(kiln_bitcode::PreparedLink::run_directly).collect::<Result<_, _>>()?;
    match session.choose(kiln_inspect::compare_files(&stock, &ours)) {
        Choice::Ours => Ok(ours),
        Choice::Stock => Ok(stock),
        Choice::Neither => Err(Error::Reported(1)),
    }
}

/// The inner result is the toolchain's verdict.
fn link(
    session: &Session,
    requests: &[kiln_bitcode::PreparedLink],
) -> anyhow::Result<Result<Vec<Bytes>, Error>> {
    let (mut portables, mut refusals) = (Vec::new(), Vec::new());
    for request in requests {
        refusals.push(portable(request).map(|portable| portables.push(portable)).err());
    }
    let (mut answers, mut code_objects) = (session.link(&portables)?.into_iter(), Vec::new());
    for (request, refusal) in requests.iter().zip(refusals) {
        let undone = match refusal {
            Some(reason) => Undone::refused(request.target.id.clone(), reason),
            None => match answers.next().context("the daemon left out a target")?.verdict() {
                Verdict::Undone(undone) => undone,
                Verdict::Linked(done) => {
                    code_objects.push(session.accept(done, "ld.lld"));
                    continue;
                }
            },
        };
        let mut result = Err(Error::Reported(1));
        let exit = session.leave_to_stock(undone, || {
            result = request.run_directly();
            Ok(if result.is_ok() { Exit::SUCCESS } else { Exit::FAILURE })
        })?;
        match result {
            Ok(code_object) if !exit.failed() => code_objects.push(code_object),
            result => return Ok(Err(result.err().unwrap_or(Error::Reported(1)))),
        }
    }
    Ok(Ok(code_objects))
}

fn portable(request: &kiln_bitcode::PreparedLink) -> Result<LoadedLink, Reason> {
    let mut arguments: Vec<_> =
        request.recipe.spelt_for(request.linker).into_iter().map(Argument::Word).collect();
    let mut contents = HashMap::new();
    for (name, bitcode) in &request.inputs {
        let digest = Digest::of(bitcode);
        contents.insert(digest, bitcode.clone());
        arguments.push(Argument::Input(File { name: name.clone(), digest }));
    }
    Ok(LoadedLink {
        toolchain: request.toolchain.clone()?,
        target: request.target.clone(),
        command: LinkCommand::read(request.linker, &arguments)?,
        contents,
        exact: request.exact == Some(true),
    })
}
