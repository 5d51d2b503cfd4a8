//! `kiln device-link` and `kiln clamp-link`, whose front ends make device links of their own.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use bytes::Bytes;
use kiln_bitcode::{Error, Linker};
use kiln_config::Config;
use kiln_offload::response_file;
use kiln_toolchain::Memory;

use crate::linker::{Input, Module, Part, Request};
use crate::process::{self, Exit};
use crate::session::Session;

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
        Ok(Self { memory: Memory::new(&config.dir), config })
    }
}

impl Linker for ThroughDaemon {
    fn memory(&self) -> &Memory {
        &self.memory
    }

    fn llvm(&self) -> Option<PathBuf> {
        self.config.llvm.clone()
    }

    fn link(&self, requests: &[kiln_bitcode::Request], output: &Path) -> Result<Vec<Bytes>, Error> {
        let session = Session::new(self.config.clone(), output);
        let result = link(&session, requests).unwrap_or_else(|error| {
            if session.fall_back(&format!("{error:#}")).failed() {
                return Err(Error::Reported(1));
            }
            requests.iter().map(kiln_bitcode::Request::run_directly).collect()
        });
        session.finish(if result.is_ok() { Exit::SUCCESS } else { Exit::FAILURE });
        result
    }
}

/// The inner result is the toolchain's verdict.
fn link(session: &Session, requests: &[kiln_bitcode::Request]) -> anyhow::Result<Result<Vec<Bytes>, Error>> {
    let convert = |request: &kiln_bitcode::Request| {
        let inputs = request
            .inputs
            .iter()
            .cloned()
            .map(|(name, data)| Part::Input(Input::File(Module { name, data })));
        Request {
            toolchain: request.toolchain.clone(),
            target: request.target.clone(),
            linker: request.linker,
            parts: request.words.iter().cloned().map(Part::Word).chain(inputs).collect(),
            exact: request.exact == Some(true),
        }
    };
    let mut code_objects = Vec::new();
    for answer in session.link(&requests.iter().map(convert).collect::<Vec<_>>())? {
        let exit = session.deliver(answer, "ld.lld", |code_object| {
            code_objects.push(code_object);
            Ok(())
        })?;
        if exit.failed() {
            return Ok(Err(Error::Reported(if let Exit::Code(code) = exit { code } else { 1 })));
        }
    }
    Ok(Ok(code_objects))
}
