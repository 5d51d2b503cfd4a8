//! Finds homes for the variables, and makes private what only one unit uses.
//!
//! A private symbol is internal in its unit, so the optimiser sees all of its uses, just as it does in
//! the stock link. It may fold it, resolve calls through it, or drop it.

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use crate::known::DROPPED_IF_UNUSED;
use crate::program::{PerSymbol, SymbolId, Usage};
use crate::unit::{Form, Members};
use crate::variables::{Placement, can_move_to_sole_user};
use crate::{Plan, Unit, UnitId, UnitKind};

/// Each follows one more link of a chain such as object, table, function.
const ROUNDS: usize = 4;

#[derive(Clone, Copy, PartialEq)]
enum Users {
    None,
    One(UnitId),
    Several,
}

#[derive(Default)]
struct Moves {
    made: HashSet<SymbolId>,
    barred: HashSet<SymbolId>,
}

impl Plan {
    /// Adds the data unit. Returns the members of the others.
    ///
    /// What moves into a unit may show it code that refers to another unit's private symbol, which would
    /// then exist twice. So the outcome is checked, and such a symbol stays shared in the next try.
    pub(crate) fn house_variables(&mut self) -> Vec<Members> {
        let homes: Vec<_> = self.units.iter().map(|unit| unit.homes.clone()).collect();
        let (placements, facts) = (self.placements.clone(), self.facts.of.clone());
        let mut moves = Moves::default();
        loop {
            let (data, members) = self.try_housing(&mut moves);
            let doubled = self.in_several_units(&moves.made, &data, &members);
            if doubled.is_empty() {
                self.units.push(data);
                return members;
            }
            moves.made.clear();
            moves.barred.extend(doubled);
            (self.placements, self.facts.of) = (placements.clone(), facts.clone());
            self.units.iter_mut().zip(&homes).for_each(|(unit, homes)| unit.homes.clone_from(homes));
        }
    }

    /// Those of `private` whose address more than one unit takes.
    fn in_several_units(
        &self,
        private: &HashSet<SymbolId>,
        data: &Unit,
        members: &[Members],
    ) -> Vec<SymbolId> {
        if private.is_empty() {
            return Vec::new();
        }
        let (mut owners, mut doubled) = (HashMap::default(), Vec::new());
        for (unit, members) in members.iter().chain([&self.members(data)]).enumerate() {
            let with_contents = members.iter().filter(|(_, form)| form.has_contents());
            for (id, usage) in with_contents.flat_map(|&(id, _)| self.program.references(id)) {
                let is_address = usage != Usage::Call || self.program.defined_function(id).is_none();
                if is_address && private.contains(&id) && *owners.entry(id).or_insert(unit) != unit {
                    doubled.push(id);
                }
            }
        }
        doubled
    }

    fn try_housing(&mut self, moves: &mut Moves) -> (Unit, Vec<Members>) {
        let is_housed = |id: SymbolId| matches!(self.placements[id], Placement::Data | Placement::Constant);
        let mut data = Unit::new(UnitKind::Data, "variables", self.program.ids().filter(|&id| is_housed(id)));
        self.house_droppable(&mut data);
        let mut members: Vec<Members> = self.units.par_iter().map(|unit| self.members(unit)).collect();
        for _ in 0..ROUNDS {
            let changed = self.make_private(&mut data, &members, moves);
            if changed.is_empty() {
                break;
            }
            changed.into_iter().for_each(|unit| members[unit] = self.members(&self.units[unit]));
        }
        // The optimiser runs a constructor only if it can change the initializers that it sets.
        if let Some(unit) = self.units.iter().position(Unit::has_constructors) {
            let set =
                members[unit].iter().map(|&(id, _)| id).filter(|&id| self.placements[id] == Placement::Data);
            self.units[unit].homes.extend(set.filter(|id| data.homes.contains(id)));
            data.homes.retain(|id| !self.units[unit].homes.contains(id));
            members[unit] = self.members(&self.units[unit]);
        }
        if let Some(unit) = self.house_bank(&mut data) {
            members[unit] = self.members(&self.units[unit]);
        }
        (data, members)
    }

    /// The OpenMP optimiser does not run on a module without code.
    fn house_droppable(&mut self, data: &mut Unit) {
        let unused = self.program.named(DROPPED_IF_UNUSED).filter(|&id| !self.facts.of[id].is_referenced);
        if let Some(id) = unused.filter(|_| self.program.is_openmp())
            && let Some(unit) = self.units.iter_mut().find(|unit| unit.kernels > 0)
            && data.homes.shift_remove(&id)
        {
            unit.homes.insert(id);
        }
    }

    /// For each symbol, the units that refer to its one definition from outside its home.
    fn users(&self, data: &Unit, members: &[Members]) -> PerSymbol<Users> {
        let mut users = self.program.per_symbol(|_| Users::None);
        for (unit, members) in members.iter().enumerate() {
            for &(id, _) in members.iter().filter(|(_, form)| !matches!(form, Form::Home | Form::Copy)) {
                users[id] = if users[id] == Users::None { Users::One(unit) } else { Users::Several };
            }
        }
        let in_data = self.members(data).into_iter().filter(|(_, form)| form.has_contents());
        in_data
            .flat_map(|(id, _)| self.program.references(id))
            .for_each(|(id, _)| users[id] = Users::Several);
        users
    }

    /// Returns the units whose members may have changed.
    fn make_private(&mut self, data: &mut Unit, members: &[Members], moves: &mut Moves) -> Vec<UnitId> {
        let (users, mut changed) = (self.users(data, members), Vec::new());
        let (program, facts) = (&self.program, &mut self.facts);
        data.homes.retain(|&id| {
            let Users::One(unit) = users[id] else { return true };
            // Function units are lowered in an order that allows for no new references.
            let refers = program.references(id).next().is_some();
            let is_moved = can_move_to_sole_user(program, facts, id)
                && !moves.barred.contains(&id)
                && (!refers || matches!(self.units[unit].kind, UnitKind::Kernels));
            if is_moved {
                moves.made.insert(id);
                self.placements[id] = Placement::Copied;
                changed.extend(refers.then_some(unit));
            }
            !is_moved
        });
        // Such a unit has every call through a pointer, so an address that only it takes stays in it.
        for (index, unit) in self.units.iter_mut().enumerate().filter(|(_, unit)| unit.kernels > 0) {
            unit.homes.retain(|&id| {
                let is_moved = facts.is_escaping_function(program, id)
                    && !moves.barred.contains(&id)
                    && !facts.of[id].is_pinned
                    && users[id] == Users::None;
                if is_moved {
                    moves.made.insert(id);
                    facts.of[id].escapes = false;
                    changed.push(index);
                }
                !is_moved
            });
        }
        changed.sort_unstable();
        changed.dedup();
        changed
    }
}
