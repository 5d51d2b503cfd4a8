//! A plan's device links. They run first and are shown later, so they can begin on a guess.

use anyhow::{Context, Result};

use super::files::{Files, Held};
use super::{Failure, Plan, bundler};
use crate::command::CommandLine;
use crate::linker::{self, Flavor, Reading};
use crate::session::{Answer, Session};
use crate::stand_in::Role;

pub fn is_device_link(step: &CommandLine) -> bool {
    Role::named(step.name()) == Some(Role::Lld)
}

pub struct DeviceLinks {
    steps: Vec<(CommandLine, Reading)>,
    /// For those that the daemon can do.
    answers: Vec<Answer>,
}

impl DeviceLinks {
    /// Links all targets at once.
    pub fn run(session: &Session, steps: &[&CommandLine], files: &Files) -> Result<Self> {
        let read = |&step: &&CommandLine| {
            Ok((step.clone(), linker::read(Flavor::Lld, step, &|path| files.device_input(path))?))
        };
        let steps = steps.iter().map(read).collect::<Result<Vec<_>>>()?;
        let requests = steps.iter().filter_map(|(_, reading)| match reading {
            Reading::Portable(link) => Some(link.request(&session.memory)),
            Reading::Local(_) => None,
        });
        let answers = session.link(&requests.collect::<Result<Vec<_>>>()?)?;
        Ok(Self { steps, answers })
    }

    /// Like the driver, reports nothing past the first that fails.
    pub(super) fn deliver(self, session: &Session, files: &mut Files) -> Result<Option<Failure>> {
        let mut answers = self.answers.into_iter();
        for (step, reading) in &self.steps {
            let exit = match reading {
                Reading::Local(local) => session.link_locally(local, &mut files.prepare(step)?)?,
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
}

/// The steps of the last link's plan, up to its last device link, done on today's inputs while the
/// driver works out today's plan. It counts only if that plan begins with the same steps.
pub struct HeadStart {
    pub steps: Vec<CommandLine>,
    pub files: Files,
    pub links: Result<DeviceLinks>,
}

impl HeadStart {
    /// `None` if a step needs a real program, whose words could not be taken back.
    pub fn take(session: &Session, last_plan: Plan) -> Option<Self> {
        let mut steps = last_plan.steps;
        let _host_link = steps.pop();
        steps.truncate(steps.iter().rposition(is_device_link)? + 1);
        let (links, others): (Vec<_>, Vec<_>) = steps.iter().partition(|step| is_device_link(step));
        let mut files = Files::new().ok()?;
        others.iter().all(|step| bundler::unbundle(step, &mut files).unwrap_or(false)).then_some(())?;
        let links = DeviceLinks::run(session, &links, &files);
        Some(Self { steps, files, links })
    }
}
