//! Asks the daemon for device links, and chooses which of them may be split.

use std::slice;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use kiln_command::LoadedLink;
use kiln_connection::{Connection, LinkResult};
use kiln_digest::KeyBuilder;
use kiln_inspect::budget::named_kernel;
use kiln_job::{Method, Trait};
use kiln_link::{DeviceLink, LinkOutcome, Recipe, Route, Split, TargetId};
use kiln_reason::{Detours, GivenUp, Reason};
use kiln_toolchain::Watched;

use super::state::Session;
use super::{progress, trial};
use crate::text;

pub struct Answer {
    pub(super) target: TargetId,
    pub(super) asked: SystemTime,
    pub(super) result: LinkResult,
}

impl Answer {
    fn went_whole_for(&mut self, reason: Reason) {
        if let LinkOutcome::Linked(linked) = &mut self.result.outcome {
            linked.report.detours = Detours::one(GivenUp::Split, reason);
        }
    }
}

impl Session {
    /// Does the links at once, and answers them in order. Nothing of them is shown yet.
    pub fn link(&self, requests: &[LoadedLink]) -> Result<Vec<Answer>> {
        let doubts = requests.iter().map(|request| self.doubt(request)).collect::<Result<Vec<_>>>()?;
        let links = requests.iter().zip(&doubts).map(|(request, doubt)| {
            self.device_link(request, self.config.exact || request.exact || doubt.is_some())
        });
        let mut answers = self.ask(requests, links.collect())?;
        for ((request, doubt), answer) in requests.iter().zip(doubts).zip(&mut answers) {
            // Only a link's result shows which kernels it holds.
            if let Some(reason) = self.reason_to_be_exact(&answer.result) {
                *answer = self.ask_one(request, self.device_link(request, true))?;
                answer.went_whole_for(reason);
            } else if let Some(reason) = doubt {
                answer.went_whole_for(reason);
            }
        }
        Ok(answers)
    }

    /// Why a link that could be split must not be, on this toolchain.
    fn doubt(&self, request: &LoadedLink) -> Result<Option<Reason>> {
        let recipe = request.command.recipe().ok().filter(|_| !self.config.exact && !request.exact);
        let Some(recipe) = recipe else { return Ok(None) };
        let DeviceLink { toolchain, release, method, split, target, .. } = self.device_link(request, false);
        if release.is_some_and(|release| release.has(Trait::Tested)) {
            return Ok(None);
        }
        let reason = |failure: trial::Failure| Reason::TrialFailed {
            release: release.map_or("an LLVM that gives no version".into(), |release| release.to_string()),
            why: failure.why,
        };
        let mut key = KeyBuilder::for_result("trial");
        key.digest(toolchain.id().0).number(method as u64).number(split as u64);
        let key = key.texts(&[target.triple, target.id.0]).finish();
        if let Some(known) = self.memory.recall::<Option<trial::Failure>>(key) {
            return Ok(known.map(reason));
        }
        let failure = self.run_trial(request, recipe)?.err();
        if failure.as_ref().is_none_or(|failure| failure.is_lasting) {
            self.memory.remember(key, &failure, &Watched::default(), SystemTime::now());
        }
        let say = |reason: &Reason| {
            self.say_once("trial", &format!("{}, so its links go whole", text::reason(reason)));
        };
        Ok(failure.map(reason).inspect(say))
    }

    fn run_trial(&self, users: &LoadedLink, recipe: &Recipe) -> Result<Result<(), trial::Failure>> {
        let request = match trial::link_like(users, recipe)? {
            Ok(request) => request,
            Err(failure) => return Ok(Err(failure)),
        };
        let result = |exact| {
            // The history of the user's output must not have the trial in it.
            let link = DeviceLink { output: "kiln's trial".into(), ..self.device_link(&request, exact) };
            self.ask_one(&request, link).map(|answer| answer.result)
        };
        Ok(trial::judge(&result(true)?, &result(false)?))
    }

    fn reason_to_be_exact(&self, result: &LinkResult) -> Option<Reason> {
        let patterns = &self.config.exact_kernels.0;
        let is_split =
            matches!(&result.outcome, LinkOutcome::Linked(linked) if linked.report.route == Route::Split);
        match (is_split && !patterns.is_empty()).then(|| named_kernel(&result.code_object, patterns))? {
            Ok(kernel) => Some(Reason::ExactKernel { kernel: kernel?.into() }),
            Err(error) => Some(Reason::KernelsUnreadable { error: error.to_string() }),
        }
    }

    fn ask_one(&self, request: &LoadedLink, link: DeviceLink) -> Result<Answer> {
        self.ask(slice::from_ref(request), vec![link])?.pop().context("the daemon did not answer")
    }

    /// `links` has one for each request.
    pub(super) fn ask(&self, requests: &[LoadedLink], links: Vec<DeviceLink>) -> Result<Vec<Answer>> {
        let (mut answers, mut links) = (Vec::new(), links.into_iter());
        for batch in requests.chunk_by(|one, other| one.toolchain.id() == other.toolchain.id()) {
            let contents = batch.iter().flat_map(|request| request.contents.clone()).collect();
            let links: Vec<_> = links.by_ref().take(batch.len()).collect();
            let (connection, asked) = (self.connection()?, SystemTime::now());
            let done =
                progress::shown(|update| connection.link(&batch[0].toolchain, &links, &contents, update))?;
            ensure!(done.results.len() == links.len(), "the daemon left out a target");
            if let Some(note) = done.note {
                self.say_once("note", &note);
                self.account.borrow_mut().notes.push(note);
            }
            self.account
                .borrow_mut()
                .methods
                .extend(links.iter().map(|link| (link.target.id.clone(), link.method)));
            let results = links.into_iter().zip(done.results);
            answers.extend(results.map(|(link, result)| Answer { target: link.target.id, asked, result }));
        }
        Ok(answers)
    }

    pub(super) fn connection(&self) -> Result<&Connection> {
        self.connection
            .get_or_init(|| Connection::open(&self.config))
            .as_ref()
            .map_err(|error| error.clone().into())
    }

    pub(super) fn device_link(&self, request: &LoadedLink, exact: bool) -> DeviceLink {
        let (toolchain, config) = (&request.toolchain, &self.config);
        DeviceLink {
            toolchain: toolchain.identity().clone(),
            release: toolchain.release(&self.memory),
            tools: toolchain.tools(),
            method: toolchain
                .library()
                .map_or(Method::Programs, |_| config.method.unwrap_or(Method::Library)),
            target: request.target.clone(),
            command: request.command.clone(),
            split: match (exact, config.function_units) {
                (true, _) => Split::Never,
                (false, false) => Split::Kernels,
                (false, true) => Split::KernelsAndFunctions,
            },
            output: self.output().to_string_lossy().into_owned(),
        }
    }
}
