//! Runs a compile's steps side by side, each once those that it reads from are done, and keeps what they print
//! in the plan's order.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver, Sender};
use std::{env, thread};

use anyhow::{Context, Result, bail};
use kiln_command::{CommandLine, Outer};
use kiln_connection::ChildSlots;
use kiln_driver::{Cut, DeviceCompile, Files, Held, bundler, is_compiler, is_temporary, needs, produces};
use kiln_process::{self as process, Exit, Printed};
use tempfile::TempDir;

use super::hand_over::{self, HandOver};
use crate::session::Session;
use crate::stand_in::Role;

const DEPENDENCY_FILE: &str = "-dependency-file";

/// A step has failed. This is the first line that it printed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Stopped(pub String);

enum State {
    Waiting,
    Running,
    /// It waits for its device code, and takes no slot.
    Blocked(File),
    /// The daemon is to do it, or the link.
    Elsewhere,
    Done,
}

struct Step {
    line: CommandLine,
    /// What runs in its place, if the daemon may do the rest.
    front_end: Option<CommandLine>,
    needs: Vec<usize>,
    /// The one of those that makes the device code which it embeds.
    embeds: Option<(usize, OsString)>,
    hand_over: Option<HandOver>,
    state: State,
    printed: Printed,
}

enum Event {
    Ended(usize, Result<(Exit, Printed)>),
    Blocked(usize, File),
}

pub struct Steps<'a> {
    session: &'a Session,
    pub files: Files,
    steps: Vec<Step>,
    slots: ChildSlots,
    events: (Sender<Event>, Receiver<Event>),
    /// For the accounts of a linker wrapper, and for pipes.
    folder: TempDir,
    /// The user's outputs, from compilers that may have ended before a step that they follow.
    objects: Vec<(PathBuf, Vec<u8>)>,
}

impl<'a> Steps<'a> {
    /// It runs those of `lines` that are `ours`.
    pub fn new(
        session: &'a Session,
        lines: &[CommandLine],
        ours: &[bool],
        compiles: &[DeviceCompile],
    ) -> Result<Self> {
        let slots = ChildSlots::new(session.config.jobs);
        let step = |(index, needs): (usize, Vec<usize>)| {
            let embedded = hand_over::embedded_by(&lines[index]).filter(|_| is_compiler(&lines[index]));
            let maker = |file: &_| needs.iter().copied().find(|&step| produces(&lines[step]) == Some(file));
            Step {
                line: without_overwritten_dependencies(&lines[index], &lines[index + 1..]),
                front_end: None,
                embeds: embedded.and_then(|file| Some((maker(file)?, file.into()))),
                needs,
                hand_over: None,
                state: if ours[index] { State::Waiting } else { State::Elsewhere },
                printed: Printed::default(),
            }
        };
        let mut steps: Vec<_> = needs(lines).into_iter().enumerate().map(step).collect();
        for (compile, cut) in
            compiles.iter().filter_map(|compile| Some((compile, compile.cut.as_ref().ok()?)))
        {
            let step = &mut steps[compile.step];
            step.front_end =
                Some(without_overwritten_dependencies(&cut.front_end, &lines[compile.step + 1..]));
        }
        Ok(Self {
            session,
            files: Files::new()?,
            steps,
            slots,
            events: mpsc::channel(),
            folder: process::temporary_folder()?,
            objects: Vec::new(),
        })
    }

    /// Other steps may still run when it returns. Those keep their slots, and the caller has one.
    pub fn run_front_ends(&mut self) -> Result<()> {
        self.run_while(|step| step.front_end.is_some() && !matches!(step.state, State::Elsewhere))?;
        self.slots.keep(self.running() + 1);
        Ok(())
    }

    pub fn run_the_rest(&mut self) -> Result<()> {
        self.run_while(|step| !matches!(step.state, State::Elsewhere | State::Done))?;
        let write = |(path, object): &(PathBuf, Vec<u8>)| process::write_output(path, object);
        Ok(self.objects.iter().try_for_each(write).map_err(|error| Stopped(error.to_string()))?)
    }

    pub fn mark_done(&mut self, compile: &DeviceCompile, cut: &Cut) {
        cut.follower.into_iter().chain([compile.step]).for_each(|step| self.steps[step].state = State::Done);
    }

    /// The compiler will say again what its front end has said.
    pub fn leave_to_compiler(&mut self, compile: &DeviceCompile) {
        let step = &mut self.steps[compile.step];
        (step.front_end, step.state) = (None, State::Waiting);
    }

    pub fn finish(self) -> (Files, Printed) {
        self.session.collect_accounts(self.folder.path());
        let mut all = Printed::default();
        for Step { printed, .. } in self.steps {
            all.output.extend(printed.output);
            all.errors.extend(printed.errors);
        }
        (self.files, all)
    }

    fn running(&self) -> usize {
        self.steps.iter().filter(|step| matches!(step.state, State::Running)).count()
    }

    fn run_while(&mut self, is_awaited: impl Fn(&Step) -> bool) -> Result<()> {
        while self.steps.iter().any(&is_awaited) {
            while let Ok(event) = self.events.1.try_recv() {
                self.take(event)?;
            }
            if !self.steps.iter().any(&is_awaited) || self.start_one()? {
                continue;
            }
            self.slots.keep(self.running());
            if self.running() == 0 {
                bail!("no step of the driver's plan can start");
            }
            // The daemon can start while the front ends run.
            self.session.prepare_connection();
            let event = self.events.1.recv()?;
            self.take(event)?;
        }
        Ok(())
    }

    /// Front ends come first. Says whether there was a step to start, and a slot for it.
    fn start_one(&mut self) -> Result<bool> {
        let is_done = |step: &usize| matches!(self.steps[*step].state, State::Done);
        let can_go_on = |&index: &usize| {
            let step = &self.steps[index];
            let is_late = |need: &usize| step.embeds.as_ref().is_some_and(|(maker, _)| maker == need);
            match step.state {
                State::Waiting => step.needs.iter().all(|need| is_done(need) || is_late(need)),
                State::Blocked(_) => step.needs.iter().all(is_done),
                _ => false,
            }
        };
        let rank = |&index: &usize| {
            (self.steps[index].front_end.is_none(), !self.steps[index].needs.iter().all(is_done))
        };
        let Some(index) = (0..self.steps.len()).filter(can_go_on).min_by_key(rank) else { return Ok(false) };
        let is_early = rank(&index).1;
        if bundler::bundle(&self.steps[index].line, &mut self.files, &self.session.memory)? {
            self.steps[index].state = State::Done;
        } else if !self.slots.take(self.running() + 1) {
            return Ok(false);
        } else if let State::Blocked(pipe) = std::mem::replace(&mut self.steps[index].state, State::Running) {
            self.feed(index, pipe)?;
        } else {
            self.start(index, is_early)?;
        }
        Ok(true)
    }

    fn start(&mut self, index: usize, is_early: bool) -> Result<()> {
        let step = &mut self.steps[index];
        let mut line = step.front_end.clone().unwrap_or_else(|| step.line.clone());
        if is_early {
            let Ok(hand_over) = HandOver::new(self.folder.path().join(format!("pipe-{index}"))) else {
                (step.embeds, step.state) = (None, State::Waiting);
                return Ok(());
            };
            line = hand_over.applied_to(&line);
            let (wait, events) = (hand_over.waiter(), self.events.0.clone());
            thread::spawn(move || {
                let pipe = wait()?;
                ChildSlots::give_back_one();
                events.send(Event::Blocked(index, pipe)).ok()
            });
            step.hand_over = Some(hand_over);
        }
        let line = self.files.resolved(&line)?;
        let mut command = line.command();
        // It may hold a device link, which kiln can split too.
        if Role::named(line.name()) == Some(Role::LinkerWrapper) {
            command = CommandLine::new(env::current_exe()?, [vec![line.program], line.arguments].concat())
                .command();
            Outer { folder: self.folder.path().into(), output: self.session.output().into() }
                .announce_to(&mut command);
        }
        let (child, events) = (process::start_quietly(command)?, self.events.0.clone());
        // Any other step may end while the caller waits for the daemon, which has a use for its token.
        let keeps_token = step.front_end.is_some() || is_early;
        thread::spawn(move || {
            let ended = child.wait();
            (!keeps_token).then(ChildSlots::give_back_one);
            events.send(Event::Ended(index, ended)).ok()
        });
        Ok(())
    }

    fn feed(&mut self, index: usize, mut pipe: File) -> Result<()> {
        let (_, file) = self.steps[index].embeds.as_ref().context("a step waits for no file")?;
        // A write fails only if the compiler has ended, and its status tells why.
        let _ = pipe.write_all(&self.files.read(file)?);
        Ok(())
    }

    fn take(&mut self, event: Event) -> Result<()> {
        let (index, (exit, printed)) = match event {
            Event::Ended(index, ended) => (index, ended?),
            Event::Blocked(index, pipe) => {
                if matches!(self.steps[index].state, State::Running) {
                    self.steps[index].state = State::Blocked(pipe);
                }
                return Ok(());
            }
        };
        if exit.failed() {
            let said = String::from_utf8_lossy(&printed.errors);
            return Err(Stopped(format!("{:.300}", said.lines().next().unwrap_or("it crashed"))).into());
        }
        let step = &mut self.steps[index];
        (step.state, step.printed) =
            (if step.front_end.is_some() { State::Elsewhere } else { State::Done }, printed);
        if let Some((hand_over, output)) = step.hand_over.take().zip(hand_over::output_of(&step.line)) {
            let object = fs::read(hand_over.object())?;
            if is_temporary(output) {
                self.files.hold(output, Held::File { name: String::new(), data: object.into() });
                self.files.write_out(output)?;
            } else {
                self.objects.push((output.into(), object));
            }
        }
        Ok(())
    }
}

/// Several steps of a plan write one dependency file, and the last stands.
fn without_overwritten_dependencies(step: &CommandLine, later: &[CommandLine]) -> CommandLine {
    let mut step = step.clone();
    let place = step.arguments.iter().position(|word| word == DEPENDENCY_FILE);
    if let Some(file) = place.and_then(|place| step.arguments.get_mut(place + 1))
        && file != "-"
        && !is_temporary(file)
        && later.iter().any(|later| later.values(DEPENDENCY_FILE, DEPENDENCY_FILE).contains(&&**file))
    {
        *file = "/dev/null".into();
    }
    step
}
