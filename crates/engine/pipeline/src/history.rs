//! What the last link of the same output was made of: enough to say why a unit had to be lowered
//! again, and to guess how long it will take.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use kiln_digest::{Digest, KeyBuilder};
use kiln_job::{Cache, ToolchainId};
use kiln_link::{Argument, Cause, DeviceLink};
use kiln_plan::Plan;
use serde::{Deserialize, Serialize};

use crate::changes::{Changes, only_in};
use crate::linking::Linking;
use crate::snapshot::{self, FileMarks, Snapshot, of_text, short};

/// Stored as a hint, so one that can't be read is only a first link.
#[derive(Default, Serialize, Deserialize)]
pub struct History {
    toolchain: Option<ToolchainId>,
    options: Vec<String>,
    /// Each unit's last job, and how long the unit took. Names and jobs are short digests.
    units: BTreeMap<u64, (u64, Duration)>,
    program: Snapshot,
    /// Each [`Done::sketch`].
    sketches: BTreeSet<u64>,
}

/// What became of a unit.
#[derive(Clone, Copy)]
pub struct Done {
    /// Its last one.
    pub job: Digest,
    pub duration: Duration,
    /// Whether it was lowered.
    pub ran: bool,
    /// Of its debug information, if that has neutral positions.
    pub sketch: Option<u64>,
}

/// A compile has two plans, and each has a history.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    Optimiser,
    Link,
}

/// Of the hint that says which link was the output's last.
fn key_of_output(link: &DeviceLink, round: Round) -> Digest {
    let mut key = KeyBuilder::for_result("last link");
    key.text(&link.output).text(&link.target.id.0);
    // One command may compile several files, and then link them.
    for source in link.command.files().filter(|_| link.command.is_compile()) {
        key.text(&source.name).number(round as u64);
    }
    key.finish()
}

/// Each link has a history of its own, so that a build can [return to](return_to) it.
fn key_of_history(link: &DeviceLink, round: Round) -> Digest {
    KeyBuilder::for_result("history of a link").digest(link.key()).digest(key_of_output(link, round)).finish()
}

async fn last_key(cache: &dyn Cache, link: &DeviceLink, round: Round) -> Option<Digest> {
    postcard::from_bytes(&cache.hint(key_of_output(link, round)).await?).ok()
}

async fn put(cache: &dyn Cache, key: Digest, hint: &(impl Serialize + Sync)) {
    if let Ok(bytes) = postcard::to_stdvec(hint).map(Bytes::from) {
        cache.put_hint(key, bytes).await;
    }
}

/// Makes a link that was answered from the cache its output's last, as after an edit that was undone.
pub async fn return_to(cache: &dyn Cache, link: &DeviceLink) {
    for round in link.command.is_compile().then_some(Round::Optimiser).into_iter().chain([Round::Link]) {
        let key = key_of_history(link, round);
        if last_key(cache, link, round).await != Some(key) && cache.hint(key).await.is_some() {
            put(cache, key_of_output(link, round), &key).await;
        }
    }
}

fn options(link: &DeviceLink) -> Vec<String> {
    let words = link.command.arguments().iter().flat_map(|argument| match argument {
        Argument::Word(word) => vec![word.clone()],
        Argument::FileOption { prefix, file } => vec![format!("{prefix}{} ({:.8})", file.name, file.digest)],
        Argument::Compile(steps) => [&steps.compiler[..], &steps.assembler].concat(),
        Argument::Input(_) | Argument::Archive(_) => Vec::new(),
    });
    words.collect()
}

impl History {
    fn new<'a>(
        link: &DeviceLink,
        units: impl Iterator<Item = (&'a str, &'a Done)> + Clone,
        program: Snapshot,
    ) -> Self {
        let sketches = units.clone().filter_map(|(_, done)| done.sketch).collect();
        let units = units.map(|(name, done)| (of_text(name), (short(done.job), done.duration)));
        Self {
            toolchain: Some(link.toolchain.id()),
            options: options(link),
            units: units.collect(),
            program,
            sketches,
        }
    }

    pub async fn load(linking: &Linking<'_>, round: Round) -> Self {
        let cache = linking.cache();
        let Some(key) = last_key(cache, linking.link, round).await else { return Self::default() };
        cache.hint(key).await.and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
    }

    pub async fn store(&self, linking: &Linking<'_>, round: Round) {
        let (cache, key) = (linking.cache(), key_of_history(linking.link, round));
        tokio::join!(put(cache, key, self), put(cache, key_of_output(linking.link, round), &key));
    }

    pub fn duration(&self, unit: &str) -> Option<Duration> {
        self.units.get(&of_text(unit)).map(|&(_, duration)| duration)
    }

    /// The history that follows this one, and why each unit that was lowered was not in the cache.
    pub fn after_split(&self, link: &DeviceLink, plan: &Plan, units: &[Done]) -> (Self, Vec<Option<Cause>>) {
        let definitions = snapshot::definitions(plan);
        let names = plan.units.iter().map(|unit| unit.name.as_str());
        let next = Self::new(link, names.zip(units), Snapshot::new(plan, &definitions));
        let causes = {
            let changes = LazyCell::new(|| Changes::new(plan, &definitions, &self.program, &next.program));
            let cause = |unit: usize| {
                let is_known = self.duration(&plan.units[unit].name).is_some();
                let is_described_alike = units[unit].sketch.is_some_and(|own| self.sketches.contains(&own));
                self.outer_cause(&next, units[unit].job)
                    .unwrap_or_else(|| changes.cause(unit, is_known, is_described_alike))
            };
            (0..units.len()).map(|unit| units[unit].ran.then(|| cause(unit))).collect()
        };
        (next, causes)
    }

    /// The same for a link that is one unit, of this `name`.
    pub fn after_whole(&self, link: &DeviceLink, name: &str, done: Done) -> (Self, Option<Cause>) {
        let files = link.command.files();
        let files = files
            .map(|file| (file.name.clone(), FileMarks { rest: short(file.digest), ..Default::default() }));
        let next = Self::new(
            link,
            [(name, &done)].into_iter(),
            Snapshot { files: files.collect(), ..Default::default() },
        );
        let (before, now) = (&self.program.files, &next.program.files);
        let differs =
            |file: &&String| before.get(*file).map(|old| old.rest) != now.get(*file).map(|new| new.rest);
        let cause = self.outer_cause(&next, done.job).unwrap_or_else(|| {
            match now.keys().chain(before.keys()).find(differs) {
                _ if self.duration(name).is_none() => Cause::NewUnit,
                Some(file) => Cause::InputChanged { file: file.clone() },
                None => Cause::SurroundingsChanged,
            }
        });
        (next, done.ran.then_some(cause))
    }

    /// A cause that is not in the program.
    fn outer_cause(&self, next: &Self, job: Digest) -> Option<Cause> {
        let job = short(job);
        if self.toolchain.is_none() {
            Some(Cause::FirstLink)
        } else if self.toolchain != next.toolchain {
            Some(Cause::ToolchainChanged)
        } else if self.options != next.options {
            let (removed, added) =
                (only_in(&self.options, &next.options), only_in(&next.options, &self.options));
            Some(Cause::OptionsChanged { removed, added })
        } else {
            self.units.values().any(|&(known, _)| known == job).then_some(Cause::Evicted)
        }
    }
}
