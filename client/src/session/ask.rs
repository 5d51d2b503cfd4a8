//! Asks the daemon for device links, and chooses which of them may be split.

use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use kiln_command::LoadedLink;
use kiln_connection::{Connection, LinkResult};
use kiln_digest::{Digest, KeyBuilder};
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
        let doubts = self.doubts(requests)?;
        let links = requests.iter().zip(&doubts).map(|(request, doubt)| {
            (request, self.device_link(request, self.config.exact || request.exact || doubt.is_some()))
        });
        let mut answers = self.ask(links)?;
        let (mut links_again, mut places) = (Vec::new(), Vec::new());
        for ((request, doubt), answer) in requests.iter().zip(doubts).zip(&mut answers) {
            // Only a link's result shows which kernels it holds.
            if let Some(reason) = self.reason_to_be_exact(&answer.result) {
                links_again.push((request, self.device_link(request, true)));
                places.push((answer, reason));
            } else if let Some(reason) = doubt {
                answer.went_whole_for(reason);
            }
        }
        for (exact, (answer, reason)) in self.ask(links_again)?.into_iter().zip(places) {
            *answer = exact;
            answer.went_whole_for(reason);
        }
        Ok(answers)
    }

    /// For each link that could be split, why it must not be on this toolchain. The trials run at once.
    fn doubts(&self, requests: &[LoadedLink]) -> Result<Vec<Option<Reason>>> {
        let (mut doubts, mut trials) = (vec![None; requests.len()], Vec::new());
        for (request, doubt) in requests.iter().zip(&mut doubts) {
            let Some((key, recipe)) = self.trial_for(request) else { continue };
            match self.memory.recall::<Option<trial::Failure>>(key) {
                Some(known) => *doubt = known.map(|failure| self.trial_failed(request, failure)),
                None => trials.push((trial::link_like(request, recipe)?, key, request, doubt)),
            }
        }
        let both_ways = trials.iter().flat_map(|(trial, ..)| trial).flat_map(|trial| {
            // The history of the user's output must not have the trial in it.
            let link = |exact| DeviceLink { output: "kiln's trial".into(), ..self.device_link(trial, exact) };
            [(trial, link(true)), (trial, link(false))]
        });
        let mut answers = self.ask(both_ways)?.into_iter();
        let mut next = || answers.next().map(|answer| answer.result).context("the daemon did not answer");
        for (trial, key, request, doubt) in trials {
            let failure = match trial {
                Ok(_) => trial::judge(&next()?, &next()?).err(),
                Err(failure) => Some(failure),
            };
            if failure.as_ref().is_none_or(|failure| failure.is_lasting) {
                self.memory.remember(key, &failure, &Watched::default(), SystemTime::now());
            }
            *doubt = failure.map(|failure| self.trial_failed(request, failure)).inspect(|reason| {
                self.say_once("trial", &format!("{}, so its links go whole", text::reason(reason)));
            });
        }
        Ok(doubts)
    }

    /// The key of the trial that the link needs before it is split, if it needs one.
    fn trial_for<'a>(&self, request: &'a LoadedLink) -> Option<(Digest, &'a Recipe)> {
        let recipe = request.command.recipe().ok().filter(|_| !self.config.exact && !request.exact)?;
        let DeviceLink { toolchain, release, method, split, target, .. } = self.device_link(request, false);
        if release.is_some_and(|release| release.has(Trait::Tested)) {
            return None;
        }
        let mut key = KeyBuilder::for_result("trial");
        key.digest(toolchain.id().0).number(method as u64).number(split as u64);
        Some((key.texts(&[target.triple, target.id.0]).finish(), recipe))
    }

    fn trial_failed(&self, request: &LoadedLink, failure: trial::Failure) -> Reason {
        let release = request.toolchain.release(&self.memory);
        Reason::TrialFailed {
            release: release.map_or("an LLVM that gives no version".into(), |release| release.to_string()),
            why: failure.why,
        }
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

    /// One call for all links of a toolchain, since each call is a round trip to a farm.
    pub(super) fn ask<'a>(
        &self,
        links: impl IntoIterator<Item = (&'a LoadedLink, DeviceLink)>,
    ) -> Result<Vec<Answer>> {
        let (requests, links): (Vec<_>, Vec<_>) = links.into_iter().unzip();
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
