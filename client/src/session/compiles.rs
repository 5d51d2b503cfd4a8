//! Asks the daemon for what follows a compile's front end, and accounts for it.

use std::time::SystemTime;

use anyhow::Result;
use bytes::Bytes;
use kiln_command::LoadedLink;
use kiln_inspect::budget::is_named;
use kiln_ir::Printed;
use kiln_link::{Route, TargetId, TargetReport};
use kiln_reason::{Detours, GivenUp, Reason};

use super::account::single_run;
use super::ask::Answer;
use super::device::{Done, Undone};
use super::state::Session;

impl Session {
    /// Does the requests at once, and answers them in order.
    pub fn compile(&self, requests: &[LoadedLink]) -> Result<Vec<Answer>> {
        self.ask(requests.iter().map(|request| (request, self.device_link(request, false))))
    }

    /// Connects to the daemon, if that has not been tried. A failure shows when it is needed.
    pub fn prepare_connection(&self) {
        let _ = self.connection();
    }

    /// Bitcode shows no kernels, so it is the front end's IR that tells whether `exact_kernels` names one.
    pub fn exact_kernel_in(&self, ir: &[u8]) -> Option<Reason> {
        let patterns = Some(&self.config.exact_kernels.0).filter(|patterns| !patterns.is_empty())?;
        let text = String::from_utf8_lossy(ir);
        let printed = Printed::read(&text);
        let defined = printed.functions().filter(|function| function.body.is_some());
        let mut names = defined.map(|function| function.name[1..].trim_matches('"'));
        names
            .find(|name| is_named(name, patterns))
            .map(|kernel| Reason::ExactKernel { kernel: kernel.into() })
    }

    pub fn accept_compile(&self, done: Done, source: &str) -> Bytes {
        let Done { target, asked, linked, code_object } = done;
        self.add_compile(target, source, linked.report, asked);
        code_object
    }

    /// The compiler's own steps are to do it.
    pub fn decline_compile(&self, undone: Undone, source: &str) {
        self.add_compile(undone.target, source, single_run(Route::Whole, undone.detours), SystemTime::now());
    }

    /// The same, where the daemon was never asked.
    pub fn left_compile(&self, target: TargetId, source: &str, reason: Reason) {
        let report = single_run(Route::Whole, Detours::one(GivenUp::Split, reason));
        self.add_compile(target, source, report, SystemTime::now());
    }

    /// Records that the driver does a compile by itself.
    pub fn left_command(&self, reason: Reason) {
        let route = if reason == Reason::NoDeviceCompile { Route::Passthrough } else { Route::Whole };
        self.account.borrow_mut().note_route(route, reason);
    }

    /// The command links nothing.
    pub fn only_compiles(&self) {
        self.account.borrow_mut().only_compiles = true;
    }

    fn add_compile(&self, target: TargetId, source: &str, report: TargetReport, asked: SystemTime) {
        self.add_report(target, TargetReport { source: Some(source.into()), ..report }, asked);
    }
}
