//! The [bank](crate::TargetRules::fixed_bank) whose variables must be in one unit with all that uses them.

use std::collections::hash_map::Entry;

use foldhash::HashMap;

use crate::program::SymbolId;
use crate::{Plan, Unit, UnitId};

impl Plan {
    fn is_in_bank(&self, id: SymbolId) -> bool {
        let variable = self.program.global(id).variable();
        variable.is_some_and(|variable| Some(variable.address_space) == self.program.rules.fixed_bank)
    }

    /// Each symbol that reaches a variable of the bank, with one that it reaches.
    pub(crate) fn users_of_bank(&self) -> HashMap<SymbolId, SymbolId> {
        let mut users = HashMap::default();
        for variable in self.facts.live(&self.program).filter(|&id| self.is_in_bank(id)) {
            let mut pending = vec![variable];
            while let Some(id) = pending.pop() {
                if let Entry::Vacant(entry) = users.entry(id) {
                    entry.insert(variable);
                    pending.extend(self.facts.users(&self.program, id));
                }
            }
        }
        users
    }

    /// Moves the bank out of the data unit, if code uses it. Returns its new home.
    pub(crate) fn house_bank(&mut self, data: &mut Unit) -> Option<UnitId> {
        let users = self.users_of_bank();
        let unit = self.units.iter().position(|unit| unit.homes.iter().any(|id| users.contains_key(id)))?;
        // With the variables that hold such an address.
        self.units[unit].homes.extend(data.homes.iter().filter(|id| users.contains_key(id)));
        data.homes.retain(|id| !users.contains_key(id));
        Some(unit)
    }
}
