//! Gives every symbol that needs one a home, which makes the units.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use kiln_ir::{attribute_key, is_listed};

use crate::escape::Facts;
use crate::functions::{self, has_fixed_signature};
use crate::metadata::Metadata;
use crate::program::{PerSymbol, Program, SymbolId};
use crate::unit::{Form, Members};
use crate::variables::{Placement, can_move_to_sole_user};
use crate::{FunctionUnit, Plan, Unit, UnitId, UnitKind, lds, names};

pub fn cut(
    program: Program,
    metadata: Metadata,
    facts: Facts,
    placements: PerSymbol<Placement>,
    wants_function_units: bool,
) -> Plan {
    let outlining = wants_function_units.then(|| functions::outline(&program, &facts, &placements)).flatten();
    let (units, function_units, promoted_names) = Default::default();
    let mut plan =
        Plan { units, program, metadata, facts, placements, outlining, function_units, promoted_names };
    let mut members = plan.make_code_units();
    if plan.outlining.is_some() && lds::lay_out(&mut plan, &members).is_none() {
        plan.outlining = None;
        members = plan.make_code_units();
    }
    plan.spread_launch_bounds(&members);
    plan.make_data_unit(&members);
    plan.promoted_names = names::promote(&plan);
    plan
}

impl Plan {
    fn make_code_units(&mut self) -> Vec<Members> {
        let (program, facts) = (&self.program, &self.facts);
        let is_unit = |id: SymbolId| self.outlining.as_ref().is_some_and(|outlining| outlining[id].is_unit);
        let functions: Vec<SymbolId> =
            facts.live(program).filter(|&id| program.defined_function(id).is_some()).collect();
        // Escaping functions with no unit of their own must be beside all that may call them.
        let escaping =
            functions.iter().copied().find(|&id| facts.is_escaping_function(program, id) && !is_unit(id));
        let is_bound =
            |id: SymbolId| facts.of[id].calls_printf || (escaping.is_some() && facts.of[id].calls_indirectly);

        let (mut units, mut bound) = (Vec::new(), Vec::new());
        let mut exports: BTreeMap<usize, Vec<SymbolId>> = BTreeMap::new();
        self.function_units.clear();
        for &id in &functions {
            let is_root = program.is_kernel(id) || facts.of[id].is_pinned;
            if is_unit(id) {
                self.function_units.insert(id, units.len());
                units.push(self.function_unit(id));
            } else if facts.is_escaping_function(program, id) || (is_root && is_bound(id)) {
                bound.push(id);
            } else if program.is_kernel(id) {
                units.push(Unit::new(UnitKind::Kernels, program.name(id), [id]));
            } else if is_root && program.rules.exports_functions {
                exports.entry(program.symbols[id].module).or_default().push(id);
            }
        }
        let constructors_are_bound = facts.constructors.iter().any(|entry| is_bound(entry.function));
        if let Some(&first) = bound.iter().find(|&&id| program.is_kernel(id)).or(bound.first()) {
            let printf = program.rules.numbered_printf.map(|printf| printf.function);
            let held_by = escaping.map(|id| program.name(id)).or(printf).map(str::to_owned);
            let unit = Unit::new(UnitKind::Kernels, program.name(first), bound.iter().copied());
            units.push(Unit { held_by, has_constructors: constructors_are_bound, ..unit });
        }
        if !facts.constructors.is_empty() && (bound.is_empty() || !constructors_are_bound) {
            units.push(Unit { has_constructors: true, ..Unit::new(UnitKind::Kernels, "constructors", []) });
        }
        for (module, homes) in exports {
            units.push(Unit::new(
                UnitKind::Exports { are_all_called: homes.iter().all(|&id| facts.of[id].is_called) },
                &format!("exports of {}", program.inputs[module].name),
                homes,
            ));
        }
        self.complete(&mut units);
        self.units = units;
        self.units.iter().map(|unit| self.members(unit)).collect()
    }

    fn function_unit(&self, id: SymbolId) -> Unit {
        let outlining = self.outlining.as_ref().map(|all| all[id]).unwrap_or_default();
        let function = FunctionUnit {
            has_fixed_signature: has_fixed_signature(&self.facts, id),
            escapes: self.facts.of[id].escapes,
            is_called: outlining.stays_call && self.facts.of[id].is_called,
            launch_bounds: BTreeSet::new(),
            cycle: outlining.cycle,
        };
        Unit::new(UnitKind::Function(function), self.program.name(id), [id])
    }

    /// Sums up each unit's homes, and moves each kernel's own variables in with it.
    fn complete(&self, units: &mut [Unit]) {
        let mut companions: HashMap<SymbolId, Vec<SymbolId>> = HashMap::default();
        for id in self.program.ids() {
            if let Placement::WithKernel(kernel) = self.placements[id] {
                companions.entry(kernel).or_default().push(id);
            }
        }
        for unit in units {
            unit.kernels = unit.homes.iter().filter(|&&id| self.program.is_kernel(id)).count() as u32;
            unit.calls_indirectly =
                unit.can_call_out() && unit.homes.iter().any(|&id| self.facts.of[id].calls_indirectly);
            let own: Vec<SymbolId> =
                unit.homes.iter().filter_map(|id| companions.remove(id)).flatten().collect();
            unit.homes.extend(own);
        }
    }

    /// Callers first, so that each passes on all that it was given.
    fn spread_launch_bounds(&mut self, members: &[Members]) {
        let mut callers: Vec<UnitId> = (0..self.units.len()).collect();
        callers.sort_by_key(|&id| std::cmp::Reverse(self.units[id].function().map_or(u32::MAX, |f| f.cycle)));
        for caller in callers {
            let bounds = match self.units[caller].function() {
                Some(function) if !function.has_fixed_signature => function.launch_bounds.clone(),
                _ => self.units[caller]
                    .homes
                    .first()
                    .map(|&id| self.launch_attributes(id))
                    .into_iter()
                    .collect(),
            };
            for (callee, _) in members[caller].iter().filter(|(_, form)| *form == Form::Pending) {
                if let UnitKind::Function(callee) = &mut self.units[self.function_units[callee]].kind {
                    callee.launch_bounds.extend(bounds.iter().cloned());
                }
            }
        }
    }

    fn launch_attributes(&self, id: SymbolId) -> String {
        let attributes = self
            .program
            .global(id)
            .function()
            .into_iter()
            .flat_map(|f| self.program.module_of(id).attributes(f));
        attributes
            .filter(|text| {
                attribute_key(text).is_some_and(|key| is_listed(self.program.rules.launch_attributes, key))
            })
            .collect::<Vec<_>>()
            .join(" ")
    }

    fn make_data_unit(&mut self, members: &[Members]) {
        let is_housed = |id: SymbolId| matches!(self.placements[id], Placement::Data | Placement::Constant);
        let mut users = self.program.per_symbol(|_| 0u32);
        let all_data = Unit::new(UnitKind::Data, "", self.program.ids().filter(|&id| is_housed(id)));
        let used_by_data =
            self.members(&all_data).into_iter().flat_map(|(id, _)| self.program.references(id));
        used_by_data.for_each(|(id, _)| users[id] += 2);
        members.iter().flatten().for_each(|&(id, _)| users[id] += 1);

        let is_mutable =
            |id: SymbolId| self.program.global(id).variable().is_some_and(|variable| !variable.constant);
        let (moved, homes): (Vec<SymbolId>, Vec<SymbolId>) = all_data.homes.iter().partition(|&&id| {
            users[id] == 1 && is_mutable(id) && can_move_to_sole_user(&self.program, &self.facts, id)
        });
        for id in moved {
            self.placements[id] = Placement::Copied;
        }
        self.units.push(Unit::new(UnitKind::Data, "variables", homes));
    }
}
