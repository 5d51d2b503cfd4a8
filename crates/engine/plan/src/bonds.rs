//! Symbols that keep their kernels in one unit.
//!
//! The stock link learns a variable's values if it is only ever set to constants, or only by
//! constructors that it can run itself. What it makes of that depends on the release. So the
//! kernels that use such a variable share a unit, the variable moves in with them, and LLVM sees
//! there what it sees in the stock link. A bond proves nothing, and no code is wrong without one.

use std::collections::BTreeSet;

use foldhash::HashSet;
use kiln_ir::{Literal, Sink, Source, Template, is_listed};

use crate::access::Access;
use crate::escape::Facts;
use crate::known::PARALLEL_STARTERS;
use crate::program::{Program, SymbolId};

/// More kernels than this stay apart, unless the optimiser would learn a single value. It learns nothing
/// of a flag that is raised.
const FEW_KERNELS: usize = 8;

pub struct Bond {
    pub holder: SymbolId,
    pub kernels: BTreeSet<SymbolId>,
    pub with_constructors: bool,
    /// Calls through the variable may become direct.
    pub holds_function: bool,
}

pub fn find(program: &Program, facts: &Facts, accesses: &[(SymbolId, Access)]) -> Vec<Bond> {
    let bond = |&(variable, ref access): &(SymbolId, Access)| {
        let (kernels, with_constructors) = roots(program, facts, [variable])?;
        let (writing_kernels, _) = roots(program, facts, access.writers.iter().copied())?;
        let is_flag = |number: i64| {
            let initial = program.global(variable).contents().map(Template::text);
            matches!(number, 0 | 1) && initial != Some(&number.to_string())
        };
        let is_one_value = access.stored.len() == 1
            && !access.has_computed_store
            && !matches!(access.stored.first(), Some(&Literal::Integer(number)) if is_flag(number));
        // A computed store too may turn out to be constant or dead, or to set only one field.
        let tells = writing_kernels.is_empty() || is_one_value || kernels.len() <= FEW_KERNELS;
        let holds_function = access.holds_function;
        (tells && kernels.len() + usize::from(with_constructors) > 1).then_some(Bond {
            holder: variable,
            kernels,
            with_constructors,
            holds_function,
        })
    };
    accesses
        .iter()
        .filter(|(_, access)| access.is_read && !access.writers.is_empty())
        .filter_map(bond)
        .chain(constructed_constants(program, facts))
        .chain(shared_parallel_regions(program, facts))
        .collect()
}

/// Once a constructor has set one, it is a constant, whoever else has its address.
fn constructed_constants(program: &Program, facts: &Facts) -> Vec<Bond> {
    let mut sealed = BTreeSet::new();
    for id in facts.constructors.iter().map(|entry| entry.function) {
        let Some((function, body)) = program.defined_function(id).zip(program.global(id).contents()) else {
            continue;
        };
        let flow = program.module_of(id).flow(function);
        let named =
            body.globals().filter(|&(global, _)| flow.sinks(Source::Global(global)).contains(&Sink::Seal));
        sealed.extend(named.map(|(global, _)| program.target(program.symbols[id].module, global)));
    }
    let bond = |holder| {
        let users =
            facts.users(program, holder).iter().copied().filter(|&id| program.defined_function(id).is_some());
        Some(Bond {
            holder,
            kernels: roots(program, facts, users)?.0,
            with_constructors: true,
            holds_function: false,
        })
    };
    sealed.into_iter().filter_map(bond).collect()
}

/// What the OpenMP optimiser makes of a function with a parallel region depends on the modes of all
/// the kernels that call it.
fn shared_parallel_regions(program: &Program, facts: &Facts) -> Vec<Bond> {
    let starters = facts
        .live(program)
        .filter(|&id| program.is_openmp_runtime(id) && is_listed(PARALLEL_STARTERS, program.name(id)));
    let bond = |&holder: &SymbolId| {
        let (kernels, _) =
            roots(program, facts, [holder]).filter(|_| program.has_attribute(holder, "noinline"))?;
        (2..=FEW_KERNELS).contains(&kernels.len()).then_some(Bond {
            holder,
            kernels,
            with_constructors: false,
            holds_function: false,
        })
    };
    starters.flat_map(|id| facts.users(program, id)).filter_map(bond).collect()
}

/// The kernels that reach `symbols`, and whether a constructor does. `None` if anything else can.
fn roots(
    program: &Program,
    facts: &Facts,
    symbols: impl IntoIterator<Item = SymbolId>,
) -> Option<(BTreeSet<SymbolId>, bool)> {
    let mut pending: Vec<_> = symbols.into_iter().collect();
    let (mut kernels, mut seen) = (BTreeSet::new(), HashSet::default());
    while let Some(id) = pending.pop() {
        if program.is_kernel(id) {
            kernels.insert(id);
        } else if facts.of[id].is_pinned || facts.is_escaping_function(program, id) {
            return None;
        } else if seen.insert(id) {
            pending.extend(facts.users(program, id));
        }
    }
    Some((kernels, facts.constructors.iter().any(|entry| seen.contains(&entry.function))))
}
