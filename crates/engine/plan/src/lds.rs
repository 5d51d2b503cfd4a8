//! Lays out LDS for kernels that call function units.
//!
//! The back end gives LDS variables their addresses one module at a time, so a caller and a callee
//! in different units would disagree. Here each variable that a function unit uses gets one address
//! for the whole program, and a kernel that reaches any such variable has its own placed round
//! them. With constant addresses, no callee needs a kernel ID or an offset table.
//!
//! A layout that would cost any kernel more LDS than it needs is refused.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;
use kiln_ir::Layout;

use crate::program::{Program, SymbolId, Usage};
use crate::unit::{Form, Members};
use crate::variables::Placement;
use crate::{Plan, UnitId};

/// The widest LDS access. The back end, too, aligns each variable for the widest that fits it.
const MAX_USEFUL_ALIGNMENT: u64 = 16;

type Variables = BTreeSet<SymbolId>;

/// Dynamic LDS, which begins where a kernel's static LDS ends, has size 0.
pub fn layout(program: &Program, id: SymbolId) -> Option<Layout> {
    let variable = program.global(id).variable()?;
    let natural = program.module_of(id).layout(&variable.value_type)?;
    let useful = natural.size.min(MAX_USEFUL_ALIGNMENT).next_power_of_two();
    let is_sane = natural.size < 1 << 32 && program.symbols[id].is_defined != (natural.size == 0);
    is_sane.then(|| Layout {
        size: natural.size,
        alignment: variable.alignment.unwrap_or(natural.alignment).max(useful),
    })
}

pub fn lay_out(plan: &mut Plan, members: &[Members]) -> Option<()> {
    let reached = reached_variables(plan, members);
    let is_function = |unit: &UnitId| plan.units[*unit].function().is_some();
    let (functions, others): (Vec<UnitId>, Vec<UnitId>) = (0..members.len()).partition(is_function);
    let shared: Variables = functions.iter().flat_map(|&unit| &reached[unit]).copied().collect();
    let is_affected = |&unit: &UnitId| plan.units[unit].can_call_out() && !reached[unit].is_disjoint(&shared);
    let kernels: Vec<UnitId> = others.into_iter().filter(is_affected).collect();

    let all = shared.iter().chain(kernels.iter().flat_map(|&unit| &reached[unit]));
    let layouts: HashMap<SymbolId, Layout> =
        all.map(|&id| Some((id, layout(&plan.program, id)?))).collect::<Option<_>>()?;
    let packer = Packer { layouts: &layouts };
    let mut addresses = packer.place_shared(&shared, kernels.iter().map(|&unit| &reached[unit]));

    for &unit in &kernels {
        let (frame, size) = packer.frame(&reached[unit], &addresses);
        if size > packer.frame(&reached[unit], &HashMap::default()).1.next_multiple_of(MAX_USEFUL_ALIGNMENT) {
            return None;
        }
        for &dynamic in reached[unit].intersection(&shared).filter(|&id| layouts[id].size == 0) {
            if *addresses.entry(dynamic).or_insert(size) != size {
                return None;
            }
        }
        (plan.units[unit].lds_addresses, plan.units[unit].lds_size) = (frame, Some(size));
        plan.units[unit].dynamic_lds_address =
            reached[unit].iter().any(|id| layouts[id].size == 0).then_some(size);
    }
    for unit in functions.into_iter().filter(|&unit| !reached[unit].is_empty()) {
        // Dynamic LDS has no address only in a function that no kernel can call.
        let own: HashMap<SymbolId, u64> =
            reached[unit].iter().map(|&id| (id, addresses.get(&id).copied().unwrap_or(0))).collect();
        plan.units[unit].lds_size = own.iter().map(|(id, address)| address + layouts[id].size).max();
        plan.units[unit].lds_addresses = own;
    }
    Some(())
}

/// For each unit, the LDS that it or its callees use.
fn reached_variables(plan: &Plan, members: &[Members]) -> Vec<Variables> {
    let own = |members: &Members| {
        members.iter().map(|&(id, _)| id).filter(|&id| plan.placements[id] == Placement::Lds).collect()
    };
    let mut reached: Vec<Variables> = members.iter().map(own).collect();
    let mut callees_first: Vec<UnitId> = (0..members.len()).collect();
    callees_first
        .sort_by_key(|&unit| plan.units[unit].function().map_or(u32::MAX, |function| function.cycle));
    let mut escaping = Variables::new();
    for unit in callees_first {
        let is_called = |id: SymbolId| {
            let mut with_contents = members[unit].iter().filter(|(_, form)| form.has_contents());
            with_contents
                .any(|&(user, _)| plan.program.references(user).any(|edge| edge == (id, Usage::Call)))
        };
        for &(id, form) in
            members[unit].iter().filter(|(_, form)| matches!(form, Form::Declared | Form::Pending))
        {
            if let Some(&callee) = plan.function_units.get(&id)
                && !reached[callee].is_subset(&reached[unit])
                && (form == Form::Pending || is_called(id))
            {
                let inherited = reached[callee].clone();
                reached[unit].extend(inherited);
            }
        }
        match plan.units[unit].function() {
            Some(function) if function.escapes => escaping.extend(&reached[unit]),
            None if plan.units[unit].calls_indirectly => reached[unit].extend(&escaping),
            _ => {}
        }
    }
    reached
}

struct Packer<'a> {
    layouts: &'a HashMap<SymbolId, Layout>,
}

impl Packer<'_> {
    /// The most widely used first. Two variables may overlap if no kernel reaches both.
    fn place_shared<'k>(
        &self,
        shared: &Variables,
        kernels: impl Iterator<Item = &'k Variables>,
    ) -> HashMap<SymbolId, u64> {
        let mut users: BTreeMap<SymbolId, Vec<usize>> = shared.iter().map(|&id| (id, Vec::new())).collect();
        let mut taken: Vec<Vec<Range<u64>>> = Vec::new();
        for variables in kernels {
            for &id in variables.intersection(shared) {
                users.entry(id).or_default().push(taken.len());
            }
            taken.push(Vec::new());
        }
        let mut order: Vec<_> = users.into_iter().filter(|(id, _)| self.layouts[id].size > 0).collect();
        order.sort_by_key(|(id, users)| Reverse((users.len(), self.layouts[id].alignment)));
        let mut addresses = HashMap::default();
        for (id, users) in order {
            let range =
                first_fit(users.iter().flat_map(|&user| taken[user].clone()).collect(), self.layouts[&id]);
            addresses.insert(id, range.start);
            users.iter().for_each(|&user| taken[user].push(range.clone()));
        }
        addresses
    }

    /// A kernel's addresses and static size, given those that are already fixed.
    fn frame(&self, variables: &Variables, fixed: &HashMap<SymbolId, u64>) -> (HashMap<SymbolId, u64>, u64) {
        let (dynamic, mut sized): (Vec<SymbolId>, Vec<SymbolId>) =
            variables.iter().partition(|&id| self.layouts[id].size == 0);
        sized.sort_by_key(|id| Reverse((fixed.contains_key(id), self.layouts[id].alignment)));
        let (mut addresses, mut taken) = (HashMap::default(), Vec::new());
        for id in sized {
            let layout = self.layouts[&id];
            let range = fixed
                .get(&id)
                .map_or_else(|| first_fit(taken.clone(), layout), |&start| start..start + layout.size);
            addresses.insert(id, range.start);
            taken.push(range);
        }
        let end = taken.iter().map(|range| range.end).max().unwrap_or(0);
        let size =
            end.next_multiple_of(dynamic.iter().map(|id| self.layouts[id].alignment).max().unwrap_or(1));
        addresses.extend(dynamic.into_iter().map(|id| (id, size)));
        (addresses, size)
    }
}

fn first_fit(mut taken: Vec<Range<u64>>, layout: Layout) -> Range<u64> {
    taken.sort_by_key(|range| range.start);
    let mut start = 0;
    for range in taken {
        if start + layout.size > range.start {
            start = start.max(range.end.next_multiple_of(layout.alignment));
        }
    }
    start..start + layout.size
}
