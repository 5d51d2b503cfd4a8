//! The device links of a driver's plan. They run first and are shown later, so they can begin on a guess.

use std::path::PathBuf;

use anyhow::Result;
use kiln_command::{CommandLine, Reading};
use kiln_driver::{DriverPlan, Files, Held, bundler, is_temporary};
use kiln_link::{Linker, Route};

use crate::session::{Answer, Session, Undone, Verdict};
use crate::stand_in::Role;
use crate::stand_in::linker_wrapper::EarlyImages;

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

/// The steps of the last link's plan, up to its last device link, done on today's inputs while the
/// driver works out today's plan. It counts only if that plan begins with the same steps.
pub struct HeadStart {
    pub steps: Vec<CommandLine>,
    pub files: Files,
    pub links: Result<DeviceLinks>,
    /// For a plan whose only step is a linker wrapper. They are checked against today's words by themselves.
    pub images: Option<EarlyImages>,
}

impl HeadStart {
    pub fn with_only(files: Files) -> Self {
        Self { steps: Vec::new(), files, links: Ok(DeviceLinks::Answered(Vec::new())), images: None }
    }

    /// `None` if a step needs a real program.
    pub fn take(session: &Session, last_plan: DriverPlan) -> Option<Self> {
        let mut steps = last_plan.steps;
        if let [wrapper] = &steps[..]
            && Role::named(wrapper.name()) == Some(Role::LinkerWrapper)
        {
            let start = Self::with_only(Files::new().ok()?);
            return Some(Self { images: EarlyImages::link(session, wrapper), ..start });
        }
        let _host_link = steps.pop();
        steps.truncate(steps.iter().rposition(is_device_link)? + 1);
        let (links, others): (Vec<_>, Vec<_>) = steps.iter().partition(|step| is_device_link(step));
        let mut files = Files::new().ok()?;
        others.iter().all(|step| bundler::unbundle(step, &mut files).unwrap_or(false)).then_some(())?;
        let links = DeviceLinks::run(session, &links, &files);
        Some(Self { steps, files, links, images: None })
    }
}
