//! Cuts a file for its optimiser.
//!
//! Each function that the file must define gets a slice, with copies of all that it reaches. Every symbol
//! keeps its linkage, so LLVM assumes no more of one than it does in the whole file, with one exception:
//! of a local symbol it takes itself to see every use. That is harmless for a function or a constant, whose
//! copy is the slice's own. The slices that share a local variable become one.

use foldhash::HashMap;
use kiln_ir::{Kind, Linkage, is_listed};
use kiln_reason::Reason;

use crate::escape::Facts;
use crate::groups::Groups;
use crate::known::PARALLEL_STARTERS;
use crate::metadata::Metadata;
use crate::order::Cycles;
use crate::program::{Program, SymbolId};
use crate::unit::{Form, Members};
use crate::variables::{MAX_VISIBLE_SIZE, Placement, kernel_of_companion};
use crate::{Plan, Unit, UnitKind, callers};

/// Refuses what a link may take as settled, and a file may not.
pub fn admit(program: &Program, facts: &Facts) -> Result<(), Reason> {
    let module = &program.inputs[0].module;
    let mut comdat_sizes: HashMap<&str, u32> = HashMap::default();
    for comdat in module.globals.iter().filter_map(|global| global.comdat.as_deref()) {
        *comdat_sizes.entry(comdat).or_default() += 1;
    }
    let is_alias = |global| matches!(module.global(global).kind, Kind::Alias(..));
    let is_settled = |linkage| matches!(linkage, Linkage::External | Linkage::WeakOdr);
    for id in program.ids() {
        let global = program.global(id);
        let target = program.global(program.target(0, program.symbols[id].global));
        let is_in_group = global.comdat.as_deref().is_some_and(|comdat| comdat_sizes[comdat] > 1);
        let what = match &global.kind {
            Kind::Alias(..) if target.function().is_none() => "is an alias of a variable",
            Kind::Alias(..) if !is_settled(global.linkage) || !is_settled(target.linkage) => {
                "is an alias that another file may override, or that stands for a local function"
            }
            Kind::Used(members) if members.iter().copied().any(is_alias) => "lists an alias",
            Kind::Used(_) if &*global.name == "llvm.global.annotations" => "annotates symbols",
            Kind::Used(_) | Kind::Structors(_) if global.list_space.is_none() => {
                "has entries of an unusual type"
            }
            Kind::Structors(entries) if entries.iter().any(|entry| entry.associated.is_some()) => {
                "has an entry that goes with a variable"
            }
            _ if !facts.of[id].is_live => continue,
            _ if global.linkage == Linkage::AvailableExternally => "has a body only for inlining",
            _ if is_in_group && global.linkage.is_discardable() => {
                "is one of a group that must stay together"
            }
            _ => continue,
        };
        return Err(Reason::NotSliced { symbol: program.name(id).into(), what: what.into() });
    }
    Ok(())
}

pub fn cut(program: Program, metadata: Metadata, mut facts: Facts) -> Plan {
    // An optimiser that internalises spares a variable that even dead code uses.
    for (id, _) in program.ids().flat_map(|user| program.references(user)) {
        facts.of[id].is_referenced = true;
    }
    let placements = program.per_symbol(|id| {
        let kernel = kernel_of_companion(&program, id).filter(|_| program.symbols[id].is_exported);
        kernel.map_or(Placement::None, Placement::WithKernel)
    });
    let callers = Some(callers::analyse(&program, &facts, &Cycles::find(&program, &facts, &placements)));
    let (units, outlining, function_units, promoted_names) = Default::default();
    let mut plan = Plan {
        units,
        // A slice's text goes into the compile's output.
        neutral_positions: false,
        program,
        metadata,
        facts,
        placements,
        outlining,
        callers,
        function_units,
        promoted_names,
    };
    plan.units = plan.make_slices();
    plan
}

impl Plan {
    fn make_slices(&self) -> Vec<Unit> {
        let (program, facts) = (&self.program, &self.facts);
        let is_root = |&id: &SymbolId| {
            facts.of[id].is_pinned && program.symbols[id].is_defined && self.placements[id] == Placement::None
        };
        let (functions, variables): (Vec<_>, Vec<_>) =
            facts.live(program).filter(is_root).partition(|&id| program.defined_function(id).is_some());
        let mut groups = Groups::new(program);
        variables.windows(2).for_each(|pair| groups.join(pair[0], pair[1], None));
        let roots = [functions, variables].concat();
        let slices = |groups: &Groups<'_>| {
            let mut units = groups.units(program, &roots, !facts.constructors.is_empty());
            self.complete(&mut units);
            units
        };

        // A slice that has grown may be shown more, and so be bound to yet another.
        let mut units = slices(&groups);
        loop {
            self.bind(&units, &mut groups);
            let fewer = slices(&groups);
            if std::mem::replace(&mut units, fewer).len() == units.len() {
                break;
            }
        }
        for unit in units.iter_mut().filter(|unit| unit.kernels == 0 && !unit.has_constructors) {
            if unit.homes.iter().any(|&id| program.defined_function(id).is_some()) {
                unit.kind = UnitKind::Exports { are_all_called: false };
            } else {
                (unit.kind, unit.name) = (UnitKind::Data, "variables".into());
            }
        }
        units
    }

    fn bind<'a>(&'a self, units: &[Unit], groups: &mut Groups<'a>) {
        let constructed = units.iter().find(|unit| unit.has_constructors).map(|unit| self.members(unit));
        let (constructed, mut first_users) = (constructed.unwrap_or_default(), HashMap::default());
        for unit in units {
            let root = unit.homes.first().copied().unwrap_or(groups.constructors);
            for (id, _) in self.members(unit).into_iter().filter(|&member| self.binds(member, &constructed)) {
                groups.join(*first_users.entry(id).or_insert(root), root, Some(self.program.name(id)));
            }
        }
    }

    /// What the OpenMP optimiser makes of such a function depends on the modes of all the kernels that call it.
    fn is_shared_parallel_region(&self, id: SymbolId) -> bool {
        let starts_region = |(callee, _)| is_listed(PARALLEL_STARTERS, self.program.name(callee));
        self.callers.as_ref().is_some_and(|callers| callers[id].may_stay_call)
            && self.program.references(id).any(starts_region)
    }

    /// Whether all the slices that have this member must be one. `constructed` are the constructors' members:
    /// the optimiser may run those, and write what they store into initializers.
    fn binds(&self, (id, form): (SymbolId, Form), constructed: &Members) -> bool {
        let global = self.program.global(id);
        let Some(variable) = global.variable().filter(|_| self.program.symbols[id].is_defined) else {
            return form.has_contents() && self.is_shared_parallel_region(id);
        };
        let is_constructed =
            [Form::Copy, Form::Declared].iter().any(|&form| constructed.contains(&(id, form)));
        let is_too_large_to_copy = form.has_contents()
            && global.contents().is_some_and(|initializer| initializer.text().len() > MAX_VISIBLE_SIZE);
        let can_change = !variable.constant || variable.externally_initialized;
        is_too_large_to_copy || (can_change && (global.linkage.is_local() || is_constructed))
    }
}
