//! What was edited since the last link of an output, and which of it made each unit miss the cache.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use kiln_link::Cause;
use kiln_names::Region;
use kiln_plan::{Ingredient, Plan, UnitId};

use crate::snapshot::{Definition, FileMarks, Snapshot};

/// How a definition differs, the surest sign of an edit first. What is new is mostly a callee that an
/// edit brought in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Code,
    Heading,
    New,
    Places,
}

pub struct Changes<'a> {
    plan: &'a Plan,
    before: &'a Snapshot,
    now: &'a Snapshot,
    /// These are by an ingredient's number.
    changed: HashMap<u32, Change>,
    /// An edited definition that it leads to.
    reaches: HashMap<u32, Ingredient<'a>>,
    /// An edited definition that refers to it.
    used_by: HashMap<u32, Ingredient<'a>>,
}

impl<'a> Changes<'a> {
    pub fn new(
        plan: &'a Plan,
        definitions: &[Definition<'a>],
        before: &'a Snapshot,
        now: &'a Snapshot,
    ) -> Self {
        let change =
            |Definition { identity, marks, .. }: &Definition<'_>| match before.definitions.get(identity) {
                None => Some(Change::New),
                Some(old) if old.code != marks.code => Some(Change::Code),
                Some(old) if old.heading != marks.heading => Some(Change::Heading),
                Some(old) => (old.places != marks.places).then_some(Change::Places),
            };
        let mut changed: Vec<_> = definitions
            .iter()
            .filter_map(|definition| Some((definition.ingredient, change(definition)?)))
            .collect();
        changed.sort_by_key(|&(ingredient, change)| rank(ingredient, change));
        let edited =
            changed.iter().filter(|(_, change)| *change != Change::Places).map(|&(edited, _)| edited);

        let mut used_by = HashMap::default();
        for user in edited.clone() {
            for used in plan.ingredients_of(user).filter(|used| used.global.contents().is_some()) {
                used_by.entry(used.number).or_insert(user);
            }
        }
        let reaches = trace_callers(plan, edited.collect());
        let changed = changed.into_iter().map(|(ingredient, change)| (ingredient.number, change)).collect();
        Self { plan, before, now, changed, reaches, used_by }
    }

    /// `is_known` says whether the last link had a unit of this name, and `is_described_alike` whether its
    /// key has the same of its debug information as then, however the lines have moved.
    pub fn cause(&self, unit: UnitId, is_known: bool, is_described_alike: bool) -> Cause {
        let own: Vec<_> = self.plan.ingredients(unit).collect();
        let mut seen = HashSet::default();
        let files: Vec<&str> =
            own.iter().map(|own| &*own.input.name).filter(|&file| seen.insert(file)).collect();
        if let Some(cause) = files.iter().find_map(|file| self.changed_flags(file)) {
            return cause;
        }
        let change = |ingredient: &Ingredient<'_>| self.changed.get(&ingredient.number).copied();
        // A unit's name may change with a hash or a line, and the unit not be new.
        let namesake = own.iter().find(|own| *own.global.name == self.plan.units[unit].name);
        if !is_known && namesake.is_none_or(|namesake| change(namesake) == Some(Change::New)) {
            return Cause::NewUnit;
        }

        let changed = own.iter().filter_map(|&own| Some((own, change(&own)?)));
        let surest = changed.min_by_key(|&(own, change)| (change == Change::Places, rank(own, change)));
        let first_in =
            |map: &HashMap<u32, Ingredient<'a>>| own.iter().find_map(|own| map.get(&own.number).copied());
        let edited = surest.filter(|&(_, change)| change != Change::Places).map(|(edited, _)| edited);
        if let Some(edited) = edited.or_else(|| first_in(&self.reaches)) {
            let (symbol, file) = named(edited);
            return match self.marks(&file) {
                Some((old, new)) if old.command != new.command => Cause::SymbolChangedByFlag { symbol, file },
                _ => Cause::SymbolChanged { symbol, file },
            };
        }
        if let Some((moved, _)) = surest.filter(|_| !is_described_alike) {
            return Cause::DebugInformationChanged { file: moved.input.name.clone() };
        }
        // Another file's flags can change what all units share, such as the module's flags.
        if let Some(cause) = self.now.files.keys().find_map(|file| self.changed_flags(file)) {
            return cause;
        }
        if let Some((symbol, file)) = first_in(&self.used_by).map(named) {
            return Cause::NeighbourChanged { symbol, file };
        }
        match files.into_iter().find(|file| self.marks(file).is_some_and(|(old, new)| old.rest != new.rest)) {
            Some(file) if !is_described_alike => Cause::DebugInformationChanged { file: file.into() },
            _ => Cause::SurroundingsChanged,
        }
    }

    fn marks(&self, file: &str) -> Option<(&FileMarks, &FileMarks)> {
        self.before.files.get(file).zip(self.now.files.get(file))
    }

    fn changed_flags(&self, file: &str) -> Option<Cause> {
        let (old, new) = self.marks(file)?;
        // Under the same command, attributes that look like a flag's came from the source.
        let has_same_command = old.command.is_some() && old.command == new.command;
        let (old, new) = (old.flags.as_ref()?, new.flags.as_ref()?);
        (old != new && !has_same_command)
            .then(|| Cause::CompileFlagsChanged { removed: only_in(old, new), added: only_in(new, old) })
    }
}

pub fn only_in(these: &[String], those: &[String]) -> Vec<String> {
    these.iter().filter(|word| !those.contains(word)).cloned().collect()
}

/// Names that are reserved for the compiler and its libraries come last.
fn rank(ingredient: Ingredient<'_>, change: Change) -> (bool, Change) {
    let name = &ingredient.global.name;
    (name.starts_with("__") && Region::of(name).is_none(), change)
}

fn named(ingredient: Ingredient<'_>) -> (String, String) {
    (Region::entry_of(&ingredient.global.name).into(), ingredient.input.name.clone())
}

/// For all that leads to one of the `edited`, the nearest of them.
fn trace_callers<'a>(plan: &'a Plan, edited: Vec<Ingredient<'a>>) -> HashMap<u32, Ingredient<'a>> {
    let mut users: HashMap<u32, Vec<u32>> = HashMap::default();
    for user in plan.all_ingredients() {
        plan.ingredients_of(user).for_each(|used| users.entry(used.number).or_default().push(user.number));
    }
    let mut reaches = HashMap::default();
    let mut pending: VecDeque<_> = edited.into_iter().map(|edited| (edited.number, edited)).collect();
    while let Some((number, edited)) = pending.pop_front() {
        reaches.entry(number).or_insert(edited);
        pending.extend(users.remove(&number).into_iter().flatten().map(|user| (user, edited)));
    }
    reaches
}
