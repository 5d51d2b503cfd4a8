//! Every slice's version of every symbol, under its real name.

use foldhash::{HashMap, HashSet};
use kiln_ir::{Global, GlobalId, Kind, Module, is_listed, unescape};
use kiln_reason::Reason;

use crate::known::DROPPED_LISTS;
use crate::names::real_name;
use crate::program::SymbolId;
use crate::{Plan, Renaming};

pub struct OptimisedSlice<'a> {
    pub module: &'a Module,
    pub renaming: &'a Renaming,
}

/// A global of one slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Version {
    pub slice: usize,
    pub global: GlobalId,
}

pub struct Versions<'a> {
    pub plan: &'a Plan,
    pub slices: &'a [OptimisedSlice<'a>],
    names: Vec<Vec<Vec<u8>>>,
    /// Local and other symbols apart, since the optimiser may give a new local one any name.
    by_name: HashMap<(Vec<u8>, bool), Vec<Version>>,
    originals: HashMap<Vec<u8>, SymbolId>,
}

impl<'a> Versions<'a> {
    pub fn new(plan: &'a Plan, slices: &'a [OptimisedSlice<'a>]) -> Result<Self, Reason> {
        let names_in = |slice: &OptimisedSlice<'_>| {
            let name = |global: &Global| match global.name.parse::<u32>() {
                // The file's own unnamed globals have placeholders.
                Ok(number) => format!("__unnamed.{number}").into_bytes(),
                Err(_) => slice.renaming.apply(&unescape(&global.name)).into_owned(),
            };
            slice.module.globals.iter().map(name).collect()
        };
        let mut versions = Self {
            plan,
            slices,
            names: slices.iter().map(names_in).collect(),
            by_name: HashMap::default(),
            originals: plan.program.ids().map(|id| (real_name(plan.program.name(id)), id)).collect(),
        };
        for version in versions.all().collect::<Vec<_>>() {
            let global = versions.global(version);
            let is_new =
                global.is_defined() && !global.linkage.is_local() && versions.original(version).is_none();
            if is_new && !matches!(global.kind, Kind::Used(_) | Kind::Structors(_)) {
                return Err(Reason::OptimiserAdded { name: global.name.clone().into() });
            }
            let key = (versions.name(version).to_vec(), global.linkage.is_local());
            versions.by_name.entry(key).or_default().push(version);
        }
        versions.check_metadata()?;
        Ok(versions)
    }

    /// The joined module has the file's own flags and lists, so the optimiser must have added to none.
    fn check_metadata(&self) -> Result<(), Reason> {
        let entries = |module: &'a Module| {
            let is_copied = |name: &str| {
                !is_listed(DROPPED_LISTS, name) && !is_listed(self.plan.program.rules.known.lists, name)
            };
            let lists = module.named_metadata.iter().filter(move |list| is_copied(&list.name));
            let listed = lists.flat_map(|list| list.operands.iter().map(|&node| (&list.name, node)));
            let flags = module.flags.iter().map(|flag| (&flag.name, flag.node));
            listed.chain(flags).map(|(name, node)| (name, module.node(node).content))
        };
        let known: HashSet<_> = entries(self.file()).collect();
        let added =
            self.slices.iter().flat_map(|slice| entries(slice.module)).find(|entry| !known.contains(entry));
        added.map_or(Ok(()), |(name, _)| Err(Reason::OptimiserAdded { name: name.as_str().into() }))
    }

    /// As it was before the optimiser.
    pub fn file(&self) -> &'a Module {
        &self.plan.program.inputs[0].module
    }

    pub fn all(&self) -> impl Iterator<Item = Version> {
        self.slices.iter().enumerate().flat_map(|(slice, OptimisedSlice { module, .. })| {
            (0..module.globals.len() as u32).map(move |index| Version { slice, global: GlobalId(index) })
        })
    }

    pub fn global(&self, version: Version) -> &'a Global {
        self.slices[version.slice].module.global(version.global)
    }

    pub fn name(&self, version: Version) -> &[u8] {
        &self.names[version.slice][version.global.0 as usize]
    }

    pub fn shown_name(&self, version: Version) -> String {
        String::from_utf8_lossy(self.name(version)).into_owned()
    }

    /// `None` for what the optimiser has made.
    pub fn original(&self, version: Version) -> Option<SymbolId> {
        self.originals.get(self.name(version)).copied()
    }

    /// The versions of each symbol, in the order of the slices.
    pub fn groups(&self) -> impl Iterator<Item = &[Version]> {
        self.by_name.values().map(Vec::as_slice)
    }

    /// What a slice has made of one of the file's symbols.
    pub fn of(&self, id: SymbolId, slice: usize) -> Option<Version> {
        let name = real_name(self.plan.program.name(id));
        let groups =
            [false, true].into_iter().filter_map(|is_local| self.by_name.get(&(name.clone(), is_local)));
        groups.flatten().copied().find(|version| version.slice == slice)
    }

    pub fn is_at_home(&self, version: Version) -> bool {
        self.original(version).is_some_and(|id| self.plan.units[version.slice].homes.contains(&id))
    }
}
