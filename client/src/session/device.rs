//! Sends device links to the daemon, and takes delivery of what comes back.

use std::collections::HashMap;
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Result, anyhow, ensure};
use bytes::Bytes;
use kiln_connection::{Connection, LinkResult};
use kiln_digest::Digest;
use kiln_job::Method;
use kiln_link::{Argument, DeviceLink, File, LinkFailure, LinkOutcome, Route, Split, TargetId, Timing};
use memchr::memmem;

use super::account::single_run;
use super::{Session, progress, save};
use crate::cli::text;
use crate::linker::{Input, Local, Module, Part, Request};
use crate::process::{self, Exit, say};
use crate::stand_in::StandIns;

pub struct Answer {
    target: TargetId,
    asked: SystemTime,
    result: LinkResult,
}

impl Answer {
    pub fn failed(&self) -> bool {
        matches!(self.result.outcome, LinkOutcome::Failed(_))
    }
}

impl Session {
    /// Does the links at once, and answers them in order. Nothing is shown until each is delivered.
    pub fn link(&self, requests: &[Request]) -> Result<Vec<Answer>> {
        let mut answers = Vec::new();
        for batch in requests.chunk_by(|one, other| one.toolchain.id() == other.toolchain.id()) {
            let mut contents = HashMap::new();
            let links: Vec<_> =
                batch.iter().map(|request| self.device_link(request, &mut contents)).collect();
            let (connection, asked) = (self.connection()?, SystemTime::now());
            let done =
                progress::shown(|update| connection.link(&batch[0].toolchain, &links, &contents, update))?;
            ensure!(done.results.len() == links.len(), "the daemon left out a target");
            if let Some(note) = done.note {
                self.say_once("note", &note);
                self.account.borrow_mut().notes.push(note);
            }
            let results = links.into_iter().zip(done.results);
            answers.extend(results.map(|(link, result)| Answer { target: link.target.id, asked, result }));
        }
        Ok(answers)
    }

    /// Shows the linker's diagnostics under the name `linker`, and passes a good code object to `keep`.
    pub fn deliver(
        &self,
        answer: Answer,
        linker: &str,
        keep: impl FnOnce(Bytes) -> Result<()>,
    ) -> Result<Exit> {
        let Answer { target, asked, result: LinkResult { outcome, code_object } } = answer;
        let (report, exit) = match outcome {
            LinkOutcome::Linked(linked) => {
                self.show_held();
                process::show(&under_name(&linked.diagnostics, linker));
                self.save_reproducer(linked.report.reproducer)?;
                let exit = self.judge(&code_object, linked.report.lowered > 0);
                if !exit.failed() {
                    keep(code_object)?;
                }
                (linked.report, exit)
            }
            LinkOutcome::Failed(failure) => {
                if crashed(&failure) && !failure.reason.is_empty() {
                    say(format_args!("{target}: {}", text::reason(&failure.reason)));
                }
                self.save_reproducer(failure.reproducer)?;
                // Jobs have the resource limits of whoever started the daemon, which may be lower.
                ensure!(!crashed(&failure) || self.config.strict, "the linker crashed under the daemon");
                self.show_held();
                process::show(&under_name(&failure.diagnostics, linker));
                let mut report = single_run(Route::Whole, &failure.reason);
                report.reproducer = failure.reproducer;
                (report, failure.exit_code.map_or(Exit::Signal(signal_hook::consts::SIGABRT), Exit::Code))
            }
        };
        self.account.borrow_mut().add(target, report, asked);
        Ok(exit)
    }

    fn save_reproducer(&self, reproducer: Option<Digest>) -> Result<()> {
        if let (Some(path), Some(reproducer)) = (&self.config.repro, reproducer) {
            match self.connection()?.blob(reproducer) {
                Ok(archive) => {
                    save(path, &archive);
                    say(format_args!("the unit that failed, and its command, are in {}", path.display()));
                }
                Err(error) => say(format_args!("cannot fetch the reproducer: {error}")),
            }
        }
        Ok(())
    }

    /// Runs the stock linker here.
    pub fn link_locally(&self, local: &Local, linker: &mut Command) -> Result<Exit> {
        self.show_held();
        let _turn = StandIns::wait_for_turn();
        let started = SystemTime::now();
        let exit = process::run(linker)?;
        let mut report = single_run(local.route, &local.reason);
        report.stages.push(Timing {
            name: "stock linker".to_owned(),
            start: Default::default(),
            duration: started.elapsed().unwrap_or_default(),
            worker: String::new(),
        });
        self.account.borrow_mut().add(local.target.clone(), report, started);
        Ok(exit)
    }

    fn connection(&self) -> Result<&Connection> {
        self.connection
            .get_or_init(|| Connection::open(&self.config))
            .as_ref()
            .map_err(|error| anyhow!("{error}"))
    }

    fn device_link(&self, request: &Request, contents: &mut HashMap<Digest, Bytes>) -> DeviceLink {
        let mut file = |module: &Module| {
            let digest = Digest::of(&module.data);
            contents.insert(digest, module.data.clone());
            File { name: module.name.clone(), digest }
        };
        let argument = |part: &Part| match part {
            Part::Word(word) => Argument::Word(word.clone()),
            Part::FileOption(prefix, module) => {
                Argument::FileOption { prefix: prefix.clone(), file: file(module) }
            }
            Part::Input(Input::File(module)) => Argument::Input(file(module)),
            Part::Input(Input::Archive(members)) => {
                Argument::Archive(members.iter().map(&mut file).collect())
            }
        };
        let (toolchain, config) = (&request.toolchain, &self.config);
        DeviceLink {
            toolchain: toolchain.identity().clone(),
            tools: toolchain.tools(),
            method: toolchain
                .library()
                .map_or(Method::Programs, |_| config.method.unwrap_or(Method::Library)),
            target: request.target.clone(),
            linker: request.linker,
            arguments: request.parts.iter().map(argument).collect(),
            split: match (config.exact || request.exact, config.function_units) {
                (true, _) => Split::Never,
                (false, false) => Split::Kernels,
                (false, true) => Split::KernelsAndFunctions,
            },
            output: self.output.to_string_lossy().into_owned(),
        }
    }

    /// A kernel over a limit fails the link only for a user who has set budgets: stock would link it.
    fn judge(&self, code_object: &[u8], is_new: bool) -> Exit {
        let budgets: Vec<_> = self.config.budgets.iter().map(|(budget, _)| budget.clone()).collect();
        if budgets.is_empty() && !is_new {
            return Exit::SUCCESS;
        }
        let complaints: Vec<_> = match kiln_inspect::budget::check(code_object, &budgets) {
            Ok(findings) => findings.violations.iter().map(ToString::to_string).collect(),
            Err(_) if budgets.is_empty() => Vec::new(),
            Err(error) => vec![format!("cannot check the budgets: {error}")],
        };
        for complaint in &complaints {
            say(format_args!("{}: {complaint}", if budgets.is_empty() { "warning" } else { "error" }));
        }
        if budgets.is_empty() || complaints.is_empty() { Exit::SUCCESS } else { Exit::FAILURE }
    }
}

fn crashed(failure: &LinkFailure) -> bool {
    failure.exit_code.is_none() || memmem::find(&failure.diagnostics, b"Stack dump:").is_some()
}

/// Jobs start lld as `ld.lld`, and it signs its messages with that name.
fn under_name(diagnostics: &[u8], linker: &str) -> Vec<u8> {
    let renamed = |line: &[u8]| match line.strip_prefix(b"ld.lld: ") {
        Some(message) => [linker.as_bytes(), b": ", message].concat(),
        None => line.to_vec(),
    };
    diagnostics.split_inclusive(|&byte| byte == b'\n').flat_map(renamed).collect()
}
