//! Which kernels, and what else, can't be parted.

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use petgraph::unionfind::UnionFind;

use crate::program::{Program, SymbolId};
use crate::{Unit, UnitKind};

pub struct Groups<'a> {
    sets: UnionFind<u32>,
    /// A member of some group, and the name of a symbol that holds that group together.
    holders: Vec<(SymbolId, &'a str)>,
    /// No symbols, but members all the same: one for all that pointers or `printf` bind, and one for
    /// the lists of constructors and destructors.
    pub bound: SymbolId,
    pub constructors: SymbolId,
}

impl<'a> Groups<'a> {
    pub fn new(program: &Program) -> Self {
        let count = program.symbols.0.len();
        let (bound, constructors) = (SymbolId(count as u32), SymbolId(count as u32 + 1));
        Self { sets: UnionFind::new(count + 2), holders: Vec::new(), bound, constructors }
    }

    pub fn join(&mut self, one: SymbolId, other: SymbolId, holder: Option<&'a str>) {
        if self.sets.union(one.0, other.0) {
            self.holders.extend(holder.map(|name| (one, name)));
        }
    }

    /// Those of `roots` that nothing has been joined to.
    pub fn alone(&self, roots: &[SymbolId]) -> Vec<SymbolId> {
        let held: HashSet<u32> = self.holders.iter().map(|(member, _)| self.sets.find(member.0)).collect();
        roots.iter().copied().filter(|id| !held.contains(&self.sets.find(id.0))).collect()
    }

    /// A unit for each group, in the order of `roots`.
    pub fn units(&self, program: &Program, roots: &[SymbolId], has_constructors: bool) -> Vec<Unit> {
        let mut units: IndexMap<u32, Unit, RandomState> = IndexMap::default();
        for &id in roots {
            let unit = units.entry(self.sets.find(id.0));
            unit.or_insert_with(|| Unit::new(UnitKind::Kernels, "", [])).homes.insert(id);
        }
        for unit in units.values_mut() {
            let first = unit.homes.iter().find(|&&id| program.is_kernel(id)).or(unit.homes.first());
            unit.name.extend(first.map(|&id| program.name(id)));
        }
        if has_constructors {
            let unit = units.entry(self.sets.find(self.constructors.0));
            unit.or_insert_with(|| Unit::new(UnitKind::Kernels, "constructors", [])).has_constructors = true;
        }
        for &(member, name) in &self.holders {
            if let Some(unit) = units.get_mut(&self.sets.find(member.0)) {
                unit.held_by.get_or_insert_with(|| name.to_owned());
            }
        }
        units.into_values().collect()
    }
}
