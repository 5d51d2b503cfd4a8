//! What the last link of the same output was made of: enough to say why a unit had to be lowered
//! again, and to guess how long it will take.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kiln_digest::{Digest, KeyBuilder};
use kiln_job::ToolchainId;
use kiln_link::{Argument, Cause, DeviceLink};
use kiln_plan::Ingredient;
use serde::{Deserialize, Serialize};

use crate::linking::Linking;

/// Stored as a hint, so one that can't be read is only a first link.
#[derive(Default, Serialize, Deserialize)]
pub struct History {
    toolchain: Option<ToolchainId>,
    options: Vec<String>,
    /// Each unit's last job, and how long the unit took.
    units: BTreeMap<String, (Digest, Duration)>,
    ingredients: BTreeSet<u64>,
}

/// A compile has two plans, and each has a history.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Round {
    Optimiser,
    Link,
}

fn key(link: &DeviceLink, round: Round) -> Digest {
    let mut key = KeyBuilder::for_result("history");
    key.text(&link.output).text(&link.target.id.0);
    // One command may compile several files, and then link them.
    for source in link.command.files().filter(|_| link.command.is_compile()) {
        key.text(&source.name).number(round as u64);
    }
    key.finish()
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

fn identity(ingredient: &Ingredient<'_>) -> u64 {
    let digest = KeyBuilder::new("ingredient").text(ingredient.symbol).digest(ingredient.digest).finish();
    digest.as_bytes()[..8].iter().fold(0, |identity, &byte| identity << 8 | u64::from(byte))
}

impl History {
    pub fn new<'a>(
        link: &DeviceLink,
        units: impl IntoIterator<Item = (&'a str, Digest, Duration)>,
        ingredients: impl Iterator<Item = Ingredient<'a>>,
    ) -> Self {
        Self {
            toolchain: Some(link.toolchain.id()),
            options: options(link),
            units: units
                .into_iter()
                .map(|(name, key, duration)| (name.to_owned(), (key, duration)))
                .collect(),
            ingredients: ingredients.map(|ingredient| identity(&ingredient)).collect(),
        }
    }

    pub async fn load(linking: &Linking<'_>, round: Round) -> Self {
        let hint = linking.cache().hint(key(linking.link, round)).await;
        hint.and_then(|bytes| postcard::from_bytes(&bytes).ok()).unwrap_or_default()
    }

    pub async fn store(&self, linking: &Linking<'_>, round: Round) {
        if let Ok(bytes) = postcard::to_stdvec(self) {
            linking.cache().put_hint(key(linking.link, round), bytes.into()).await;
        }
    }

    pub fn duration(&self, unit: &str) -> Option<Duration> {
        self.units.get(unit).map(|&(_, duration)| duration)
    }

    /// Why `unit`, whose last job is now `job`, was not in the cache.
    pub fn cause<'a>(
        &self,
        link: &DeviceLink,
        unit: &str,
        job: Digest,
        ingredients: impl Iterator<Item = Ingredient<'a>>,
    ) -> Cause {
        let Some(toolchain) = self.toolchain else { return Cause::FirstLink };
        let options = options(link);
        let only_in = |these: &[String], those: &[String]| {
            these.iter().filter(|word| !those.contains(word)).cloned().collect()
        };
        if toolchain != link.toolchain.id() {
            return Cause::ToolchainChanged;
        } else if options != self.options {
            return Cause::OptionsChanged {
                removed: only_in(&self.options, &options),
                added: only_in(&options, &self.options),
            };
        }
        match self.units.get(unit) {
            None => Cause::NewUnit,
            Some(&(known, _)) if known == job => Cause::Evicted,
            Some(_) => {
                let changed =
                    ingredients.filter(|ingredient| !self.ingredients.contains(&identity(ingredient)));
                // A string's name, such as `.str.3`, tells the user nothing.
                match changed.min_by_key(|ingredient| ingredient.symbol.starts_with('.')) {
                    Some(changed) => {
                        Cause::SymbolChanged { symbol: changed.symbol.into(), file: changed.file.into() }
                    }
                    None => Cause::SurroundingsChanged,
                }
            }
        }
    }
}
