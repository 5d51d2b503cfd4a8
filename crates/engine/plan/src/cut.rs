//! Gives every symbol that needs one a home, which makes the units.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use kiln_ir::{attribute_key, is_listed};

use crate::bonds::Bond;
use crate::escape::Facts;
use crate::groups::Groups;
use crate::metadata::Metadata;
use crate::order::Cycles;
use crate::program::{PerSymbol, Program, SymbolId, Usage};
use crate::unit::{Form, Members};
use crate::variables::Placement;
use crate::{FunctionUnit, Plan, PlanSettings, Unit, UnitId, UnitKind, callers, functions, lds, names};

pub fn cut(
    program: Program,
    metadata: Metadata,
    facts: Facts,
    placements: PerSymbol<Placement>,
    bonds: &[Bond],
    settings: PlanSettings,
) -> Plan {
    let cycles = Cycles::find(&program, &facts, &placements);
    let callers = settings.optimises_calls.then(|| callers::analyse(&program, &facts, &cycles));
    let bonds = if settings.optimises_calls { bonds } else { &[] };
    // The stock link may inline such a variable's function, which it can't do from a unit of its own.
    let wants_function_units = settings.function_units && !bonds.iter().any(|bond| bond.holds_function);
    let outlining =
        wants_function_units.then(|| functions::outline(&program, &facts, &placements, &cycles)).flatten();
    let (units, function_units, promoted_names) = Default::default();
    let mut plan = Plan {
        units,
        neutral_positions: settings.neutral_positions && metadata.allows_neutral_positions(),
        program,
        metadata,
        facts,
        placements: placements.clone(),
        outlining,
        callers,
        function_units,
        promoted_names,
    };
    let facts_before = plan.facts.of.clone();
    let mut members = plan.make_units(bonds);
    if plan.outlining.is_some() && lds::lay_out(&mut plan, &members).is_none() {
        (plan.outlining, plan.placements, plan.facts.of) = (None, placements, facts_before);
        members = plan.make_units(bonds);
    }
    plan.spread_launch_bounds(&members);
    plan.promoted_names = names::promote(&plan);
    plan
}

impl Plan {
    /// Returns the members of all but the last, which is the data unit.
    fn make_units(&mut self, bonds: &[Bond]) -> Vec<Members> {
        let (program, facts) = (&self.program, &self.facts);
        let is_unit = |id: SymbolId| self.outlining.as_ref().is_some_and(|outlining| outlining[id].is_unit);
        let functions: Vec<SymbolId> =
            facts.live(program).filter(|&id| program.defined_function(id).is_some()).collect();
        // Escaping functions with no unit of their own must be beside all that may call them.
        let escaping =
            functions.iter().copied().find(|&id| facts.is_escaping_function(program, id) && !is_unit(id));
        let unoptimised =
            if escaping.is_some() { self.unoptimised_holders(&functions) } else { Default::default() };
        let is_bound = |id: SymbolId| {
            facts.of[id].calls_printf
                || (escaping.is_some() && facts.of[id].calls_indirectly)
                || unoptimised.contains(&id)
        };
        let printf = program.rules.numbered_printf.map(|printf| printf.function);
        let binder = escaping.map(|id| program.name(id)).or(printf);

        let (mut groups, users_of_bank) = (Groups::new(program), self.users_of_bank());
        let (mut roots, mut function_units) = (Vec::new(), Vec::new());
        let mut exports: BTreeMap<usize, Vec<SymbolId>> = BTreeMap::new();
        for &id in &functions {
            let is_root = program.is_kernel(id) || facts.of[id].is_pinned;
            if is_unit(id) {
                function_units.push(id);
            } else if facts.is_escaping_function(program, id) || (is_root && is_bound(id)) {
                roots.push(id);
                groups.join(groups.bound, id, binder);
            } else if let Some(&variable) = users_of_bank.get(&id).filter(|_| is_root) {
                roots.push(id);
                groups.join(groups.bound, id, Some(program.name(variable)));
            } else if program.is_kernel(id) {
                roots.push(id);
            } else if is_root && program.rules.exports_functions {
                exports.entry(program.symbols[id].module).or_default().push(id);
            }
        }
        if facts.constructors.iter().any(|entry| is_bound(entry.function)) {
            groups.join(groups.bound, groups.constructors, binder);
        }
        for bond in bonds.iter().filter(|bond| !self.calls_function_units(&bond.kernels)) {
            let all: Vec<_> = bond
                .kernels
                .iter()
                .copied()
                .chain(bond.with_constructors.then_some(groups.constructors))
                .collect();
            all.windows(2).for_each(|pair| groups.join(pair[0], pair[1], Some(program.name(bond.holder))));
        }

        self.crowds(&groups.alone(&roots)).into_iter().for_each(|[one, other]| groups.join(one, other, None));

        let mut units = groups.units(program, &roots, !facts.constructors.is_empty());
        self.function_units = function_units.iter().copied().zip(units.len()..).collect();
        units.extend(function_units.into_iter().map(|id| self.function_unit(id)));
        for (module, homes) in exports {
            units.push(Unit::new(
                UnitKind::Exports { are_all_called: homes.iter().all(|&id| facts.of[id].is_called) },
                &format!("exports of {}", program.inputs[module].name),
                homes,
            ));
        }
        self.complete(&mut units);
        self.units = units;
        self.house_variables()
    }

    /// The kernels that were compiled at `-O0` and can come by an escaping function's address. Any call gives such
    /// a kernel a dynamic stack, so the join's check can't tell it from one that calls through the pointer.
    fn unoptimised_holders(&self, functions: &[SymbolId]) -> HashSet<SymbolId> {
        let (program, facts) = (&self.program, &self.facts);
        let is_unoptimised = |&id: &SymbolId| program.is_kernel(id) && program.has_attribute(id, "optnone");
        let mut holders = HashSet::default();
        if functions.iter().any(is_unoptimised) {
            let is_address = |(id, usage)| usage != Usage::Call && facts.is_escaping_function(program, id);
            let mut pending: Vec<_> =
                facts.live(program).filter(|&id| program.references(id).any(is_address)).collect();
            while let Some(id) = pending.pop() {
                if holders.insert(id) {
                    pending.extend(facts.users(program, id));
                }
            }
            holders.retain(is_unoptimised);
        }
        holders
    }

    fn calls_function_units(&self, kernels: &BTreeSet<SymbolId>) -> bool {
        let Some(outlining) = &self.outlining else { return false };
        let (mut pending, mut seen) = (Vec::from_iter(kernels.iter().copied()), HashSet::default());
        while let Some(id) = pending.pop() {
            if outlining[id].stays_call || self.facts.of[id].calls_indirectly {
                return true;
            }
            pending.extend(
                self.program.references(id).map(|(target, _)| target).filter(|&target| seen.insert(target)),
            );
        }
        false
    }

    fn function_unit(&self, id: SymbolId) -> Unit {
        let outlining = self.outlining.as_ref().map(|all| all[id]).unwrap_or_default();
        let function = FunctionUnit {
            has_fixed_signature: self.facts.has_fixed_signature(id),
            escapes: self.facts.of[id].escapes,
            is_called: outlining.stays_call && self.facts.of[id].is_called,
            is_noinline: self.program.has_attribute(id, "noinline"),
            launch_bounds: BTreeSet::new(),
            cycle: outlining.cycle,
        };
        Unit::new(UnitKind::Function(function), self.program.name(id), [id])
    }

    /// Sums up each unit's homes, and moves each kernel's own variables in with it.
    pub(crate) fn complete(&self, units: &mut [Unit]) {
        let mut companions: HashMap<SymbolId, Vec<SymbolId>> = HashMap::default();
        for id in self.program.ids() {
            if let Placement::WithKernel(kernel) = self.placements[id] {
                companions.entry(kernel).or_default().push(id);
            }
        }
        for unit in units {
            unit.kernels = unit.homes.iter().filter(|&&id| self.program.is_kernel(id)).count() as u32;
            unit.calls_indirectly = matches!(unit.kind, UnitKind::Kernels | UnitKind::Function(_))
                && !unit.has_constructors
                && unit.homes.iter().any(|&id| self.facts.of[id].calls_indirectly);
            let own: Vec<SymbolId> =
                unit.homes.iter().filter_map(|id| companions.remove(id)).flatten().collect();
            unit.homes.extend(own);
        }
    }

    /// Callers first, so that each passes on all that it was given.
    fn spread_launch_bounds(&mut self, members: &[Members]) {
        let mut callers: Vec<UnitId> = (0..members.len()).collect();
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
        self.program
            .attributes(id)
            .filter(|text| {
                attribute_key(text).is_some_and(|key| is_listed(self.program.rules.launch_attributes, key))
            })
            .collect::<Vec<_>>()
            .join(" ")
    }
}
