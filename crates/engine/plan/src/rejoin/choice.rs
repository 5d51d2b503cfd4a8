//! Which versions the joined module has, and what each use comes to mean.

use foldhash::{HashMap, HashSet};
use kiln_ir::{Kind, Template, UnnamedAddress, Use};
use kiln_reason::Reason;

use super::classes::{self, means_own_version};
use super::versions::{Version, Versions};
use crate::program::{Scope, SymbolId};

pub struct Choice<'a> {
    pub versions: &'a Versions<'a>,
    /// For each version, the first of those that equal it.
    first_equal: HashMap<Version, Version>,
    /// For each version that is not local, the one that the joined module has by its name.
    named: HashMap<Version, Version>,
    /// What holds of a version for all the slices that it stands in for.
    promises: HashMap<Version, Promises>,
    /// In the file's order, and then what the optimiser made.
    pub kept: Vec<Version>,
    /// What the file lists as used.
    pub listed: Vec<(SymbolId, Version)>,
}

#[derive(Clone, Copy)]
pub struct Promises {
    pub alignment: Option<u64>,
    pub unnamed_address: UnnamedAddress,
}

impl<'a> Choice<'a> {
    pub fn make(versions: &'a Versions<'a>) -> Result<Self, Reason> {
        let (first_equal, named, promises, kept, listed) = Default::default();
        let mut choice = Self { versions, first_equal, named, promises, kept, listed };
        let classes = classes::find(versions);
        for group in versions.groups() {
            // A definition at home comes first, and then any other.
            let mut group = group.to_vec();
            group.sort_by_key(|&version| {
                (!versions.global(version).is_defined(), !versions.is_at_home(version))
            });
            let mut firsts = HashMap::default();
            for &version in &group {
                let first =
                    classes.get(&version).map_or(version, |class| *firsts.entry(class).or_insert(version));
                choice.first_equal.insert(version, first);
                let is_local = versions.global(version).linkage.is_local();
                choice.named.extend((!is_local).then_some((version, group[0])));
                choice.stand_in(if is_local { first } else { group[0] }, version);
            }
        }
        let roots = choice.roots()?;
        choice.keep(roots)?;
        Ok(choice)
    }

    /// Each slice may have raised a variable's alignment, or found that it compares no address.
    fn stand_in(&mut self, chosen: Version, other: Version) {
        let global = self.versions.global(other);
        let own = Promises {
            alignment: global.variable().and_then(|variable| variable.alignment),
            unnamed_address: global.unnamed_address,
        };
        let all = self.promises.entry(chosen).or_insert(own);
        (all.alignment, all.unnamed_address) =
            (all.alignment.max(own.alignment), all.unnamed_address.min(own.unnamed_address));
    }

    /// `None` for a private copy of a function that is not local.
    pub fn promises(&self, version: Version) -> Option<Promises> {
        self.promises.get(&version).copied()
    }

    /// Whether the joined module has it under a name that other files see.
    pub fn is_public(&self, version: Version) -> bool {
        self.named.get(&version) == Some(&version)
    }

    pub fn meaning(&self, target: Version, usage: Use) -> Version {
        if means_own_version(self.versions, target, usage) {
            self.first_equal[&target]
        } else {
            self.named[&target]
        }
    }

    fn roots(&mut self) -> Result<Vec<(Version, Use)>, Reason> {
        let (versions, mut roots) = (self.versions, Vec::new());
        let (program, facts) = (&versions.plan.program, &versions.plan.facts);
        for (slice, unit) in versions.plan.units.iter().enumerate() {
            let aliases = program.aliases.iter().filter(|(_, target)| unit.homes.contains(target));
            for &id in unit.homes.iter().chain(aliases.map(|(alias, _)| alias)) {
                let may_go = program.scope == Scope::File { internalises: true }
                    && program.global(id).variable().is_some()
                    && !facts.of[id].is_referenced;
                match versions.of(id, slice).filter(|&version| versions.global(version).is_defined()) {
                    Some(version) => {
                        roots.push((version, Use::Address));
                        self.listed.extend(facts.of[id].is_listed.then_some((id, version)));
                    }
                    None if may_go => {}
                    None => return Err(Reason::OptimiserDropped { symbol: program.name(id).into() }),
                }
            }
        }
        self.listed.sort_unstable();
        for version in versions.all() {
            if let Kind::Structors(entries) = &versions.global(version).kind {
                roots.extend(
                    entries.iter().map(|entry| (Version { global: entry.function, ..version }, Use::Call)),
                );
            }
        }
        Ok(roots)
    }

    fn keep(&mut self, mut pending: Vec<(Version, Use)>) -> Result<(), Reason> {
        let versions = self.versions;
        let (mut seen, mut addressed) = (HashSet::default(), HashMap::default());
        while let Some((target, usage)) = pending.pop() {
            let version = self.meaning(target, usage);
            let has_one_address = !matches!(usage, Use::Call | Use::Load) && self.has_identity(version);
            let has_two =
                has_one_address && *addressed.entry(versions.name(version)).or_insert(version) != version;
            if has_two || !self.can_stand_for(version, target) {
                return Err(Reason::CopiesDiffer { symbol: versions.shown_name(version).into() });
            }
            if seen.insert(version) {
                let uses = versions.global(version).templates().flat_map(Template::globals);
                let uses = uses.filter(|&(_, usage)| usage != Use::Debug);
                pending.extend(uses.map(|(global, usage)| (Version { global, ..version }, usage)));
            }
        }
        self.kept = seen.into_iter().collect();
        self.kept
            .sort_by_cached_key(|&version| (versions.original(version).map_or(u32::MAX, |id| id.0), version));
        Ok(())
    }

    /// Whether a program could tell two addresses of it apart.
    fn has_identity(&self, version: Version) -> bool {
        let plan = self.versions.plan;
        self.versions.original(version).is_some_and(|id| {
            let facts = plan.facts.of[id];
            (facts.escapes || facts.is_listed)
                && plan.program.global(id).unnamed_address == UnnamedAddress::No
        })
    }

    fn can_stand_for(&self, chosen: Version, other: Version) -> bool {
        let value = |version| {
            let variable = self.versions.global(version).variable()?;
            Some((variable.constant, variable.initializer.as_ref()?.digest()))
        };
        let was_defined = self
            .versions
            .original(chosen)
            .is_some_and(|id| self.versions.plan.program.symbols[id].is_defined);
        let is_lost = was_defined && !self.versions.global(chosen).is_defined();
        !is_lost && value(other).is_none_or(|own| value(chosen) == Some(own))
    }
}
