//! The device links of a driver's plan. They run first and are shown later, so they can begin on a guess.

use std::path::PathBuf;

use anyhow::Result;
use kiln_command::{CommandLine, Reading};
use kiln_driver::{Files, Held, is_temporary};
use kiln_link::{Linker, Route};

use crate::session::{Answer, Session, Undone, Verdict};
use crate::stand_in::Role;

pub fn is_device_link(step: &CommandLine) -> bool {
    Role::named(step.name()) == Some(Role::Lld)
}

pub enum DeviceLinks {
    /// Each link's answer, with the linker's name and its output.
    Answered(Vec<(Answer, String, PathBuf)>),
    Stopped(Stop),
}

/// Why the driver has to take over.
pub enum Stop {
    NeedsRealFiles,
    Undone(Undone),
}

impl DeviceLinks {
    /// Links all targets at once.
    pub fn run(session: &Session, steps: &[&CommandLine], files: &Files) -> Result<Self> {
        let (mut requests, mut places) = (Vec::new(), Vec::new());
        for step in steps {
            match kiln_command::read(Linker::Lld, step, &|path| files.device_input(path), &session.memory)? {
                Reading::Portable(link)
                    if link.dependency_file.is_none() && is_temporary(link.output.as_ref()) =>
                {
                    requests.push(link.request);
                    places.push((step.name().to_owned(), link.output));
                }
                Reading::Local(local) if local.route == Route::Whole => {
                    return Ok(Self::Stopped(Stop::Undone(local.into())));
                }
                _ => return Ok(Self::Stopped(Stop::NeedsRealFiles)),
            }
        }
        let answers = session.link(&requests)?.into_iter().zip(places);
        Ok(Self::Answered(answers.map(|(answer, (linker, output))| (answer, linker, output)).collect()))
    }

    /// Holds the code objects in `files`, or none of them if a link is left undone.
    pub fn deliver(self, session: &Session, files: &mut Files) -> Result<(), Stop> {
        let answers = match self {
            Self::Answered(answers) => answers,
            Self::Stopped(stop) => return Err(stop),
        };
        let mut done = Vec::new();
        for (answer, linker, output) in answers {
            match answer.verdict() {
                Verdict::Linked(linked) => done.push((linked, linker, output)),
                Verdict::Undone(undone) => return Err(Stop::Undone(undone)),
            }
        }
        for (linked, linker, output) in done {
            files.hold(
                output,
                Held::File { name: String::new(), data: session.accept_quietly(linked, &linker) },
            );
        }
        Ok(())
    }
}
