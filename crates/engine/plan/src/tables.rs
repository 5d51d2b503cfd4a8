//! Tables: variables that have a short stand-in for their initialiser, until the join.
//!
//! A stand-in has neither the table's value nor its size, so the optimiser must learn nothing from it. Other units
//! only declare a variable that large, and the data unit has no code.

use kiln_ir::Table;

use crate::program::SymbolId;
use crate::{Plan, UnitId, UnitKind};

impl Plan {
    /// Those that the unit defines.
    pub fn tables(&self, unit: UnitId) -> impl Iterator<Item = &Table> {
        self.units[unit].homes.iter().filter_map(|&id| self.table(id))
    }

    /// A table whose stand-in could mislead the optimiser, as it does one that runs constructors. A plan that has
    /// one must not be lowered.
    pub fn exposed_table(&self) -> Option<&str> {
        let program = &self.program;
        let tables: Vec<_> = self.facts.live(program).filter(|&id| self.table(id).is_some()).collect();
        let &first = tables.first()?;
        let Some(data) = self.units.iter().find(|unit| matches!(unit.kind, UnitKind::Data)) else {
            return Some(program.name(first));
        };
        let mut exposed = tables.into_iter().find(|id| !data.homes.contains(id));
        for (id, _) in self.members(data).into_iter().filter(|(_, form)| form.has_contents()) {
            exposed = exposed.or(match program.global(id).variable() {
                // An offset would be past the end of a stand-in.
                Some(variable) if variable.has_offsets() => {
                    program.references(id).map(|(id, _)| id).find(|&id| self.table(id).is_some())
                }
                Some(_) => None,
                None => Some(first),
            });
        }
        exposed.map(|id| program.name(id))
    }

    fn table(&self, id: SymbolId) -> Option<&Table> {
        self.program.global(id).variable().filter(|_| self.program.symbols[id].is_defined)?.table.as_deref()
    }
}
