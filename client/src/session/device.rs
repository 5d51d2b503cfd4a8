//! Takes delivery of what the daemon answers, and runs the user's own linker where it has no result.

use std::process::Command;
use std::time::SystemTime;

use anyhow::Result;
use bytes::Bytes;
use kiln_command::Local;
use kiln_connection::LinkResult;
use kiln_digest::Digest;
use kiln_link::{LinkFailure, LinkOutcome, Linked, Linker, Route, TargetId, Timing};
use kiln_process::{self as process, Exit, say};
use kiln_reason::{Detours, GivenUp, Reason};

use super::account::single_run;
use super::ask::Answer;
use super::state::{Session, save};
use super::turn::wait_for_turn;
use crate::text;

pub enum Verdict {
    Linked(Done),
    Undone(Undone),
}

pub struct Done {
    pub(super) target: TargetId,
    pub(super) asked: SystemTime,
    pub(super) linked: Box<Linked>,
    pub(super) code_object: Bytes,
}

/// A link that the daemon declined, or that failed there. The user's own command must do it.
pub struct Undone {
    pub(super) target: TargetId,
    pub(super) detours: Detours,
    failure: Option<Box<LinkFailure>>,
}

impl Answer {
    pub fn verdict(self) -> Verdict {
        let Self { target, asked, result: LinkResult { outcome, code_object } } = self;
        match outcome {
            LinkOutcome::Linked(linked) => {
                Verdict::Linked(Done { target, asked, linked: linked.into(), code_object })
            }
            LinkOutcome::Declined(detours) => Verdict::Undone(Undone { target, detours, failure: None }),
            LinkOutcome::Failed(failure) => Verdict::Undone(Undone {
                target,
                detours: failure.detours.clone(),
                failure: Some(failure.into()),
            }),
        }
    }
}

impl Done {
    /// Whether the only warnings are a split link's, which are LLVM's own and one line each.
    pub fn has_only_code_warnings(&self) -> bool {
        self.linked.diagnostics.is_empty() || self.linked.report.route == Route::Split
    }

    pub fn code_object(&self) -> &[u8] {
        &self.code_object
    }
}

impl From<Local> for Undone {
    fn from(Local { target, detours, .. }: Local) -> Self {
        Self { target, detours, failure: None }
    }
}

impl Undone {
    /// For a link that the daemon was never asked for.
    pub fn refused(target: TargetId, reason: Reason) -> Self {
        Self { target, detours: Detours::one(GivenUp::Cache, reason), failure: None }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    pub fn into_detours(self) -> Detours {
        self.detours
    }
}

impl Session {
    /// Accounts for the link, and shows the linker's warnings under the name `linker`.
    pub fn accept(&self, done: Done, linker: &str) -> Bytes {
        let code_object = self.accept_quietly(done, linker);
        self.show_held();
        code_object
    }

    /// The same, but the warnings are only [held](Self::hold).
    pub fn accept_quietly(&self, done: Done, linker: &str) -> Bytes {
        let Done { target, asked, linked, code_object } = done;
        self.hold(&under_name(&linked.diagnostics, linker));
        self.warn_of_limits(code_object.clone());
        self.save_reproducer(linked.report.reproducer);
        self.add_report(target, linked.report, asked);
        code_object
    }

    /// `stock` runs the user's own command, whose verdict stands.
    pub fn leave_to_stock(&self, undone: Undone, stock: impl FnOnce() -> Result<Exit>) -> Result<Exit> {
        let Undone { target, detours, failure } = undone;
        let Some(failure) = failure else {
            return self.run_stock(Local { target, route: Route::Whole, detours }, stock);
        };
        if let Some(crash @ Reason::CompilerCrashed { .. }) = detours.last() {
            say(format_args!("{target}: {}", text::reason(crash)));
        }
        self.save_reproducer(failure.reproducer);
        let exit = self.run_stock(Local { target, route: Route::Whole, detours }, stock)?;
        if exit.failed() {
            return Ok(exit);
        }
        // Jobs have neither the user's environment nor the user's limits.
        let said = String::from_utf8_lossy(&failure.diagnostics);
        let error = format!("{:.300}", said.lines().next().unwrap_or("it crashed"));
        Ok(self.missed(Reason::FailedOnlyInKiln { error }))
    }

    /// Runs the user's own linker.
    pub fn link_locally(&self, local: Local, linker: &mut Command) -> Result<Exit> {
        self.run_stock(local, || process::run(linker))
    }

    fn run_stock(&self, local: Local, stock: impl FnOnce() -> Result<Exit>) -> Result<Exit> {
        self.show_held();
        let _turn = wait_for_turn();
        let started = SystemTime::now();
        let exit = stock()?;
        let mut report = single_run(local.route, local.detours);
        report.stages.push(Timing {
            name: "stock linker".to_owned(),
            start: Default::default(),
            duration: started.elapsed().unwrap_or_default(),
            worker: String::new(),
        });
        self.account.borrow_mut().add(local.target, report, started);
        Ok(exit)
    }

    fn save_reproducer(&self, reproducer: Option<Digest>) {
        if let (Some(path), Some(reproducer)) = (&self.config.repro, reproducer) {
            match self.connection().and_then(|connection| Ok(connection.blob(reproducer)?)) {
                Ok(archive) => {
                    save(path, &archive);
                    say(format_args!("the unit that failed, and its command, are in {}", path.display()));
                }
                Err(error) => say(format_args!("cannot fetch the reproducer: {error}")),
            }
        }
    }
}

/// A job's lld signs its messages `ld.lld`, and its NVIDIA linker signs its warnings with its path.
fn under_name(diagnostics: &[u8], linker: &str) -> Vec<u8> {
    let wrapper = format!("/{}: ", Linker::NvlinkWrapper.tool().program_name());
    let renamed = |line: &[u8]| {
        let after_path = || {
            let text = str::from_utf8(line).ok().filter(|_| linker.contains('/'))?;
            Some(text.split_once(&wrapper)?.1.as_bytes())
        };
        match line.strip_prefix(b"ld.lld: ").or_else(after_path) {
            Some(message) => [linker.as_bytes(), b": ", message].concat(),
            None => line.to_vec(),
        }
    };
    diagnostics.split_inclusive(|&byte| byte == b'\n').flat_map(renamed).collect()
}
