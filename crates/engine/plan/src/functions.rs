//! Which functions become units of their own.
//!
//! A function that stays a call gains nothing from being lowered again beside each caller. But the
//! stock link also specialises a callee for its callers: for an argument that is always a
//! constant, or a pointer that always leads into LDS. Where that could happen the function is
//! copied instead, so no kernel gets slower.

use foldhash::HashSet;
use kiln_ir::Origin;

use crate::escape::Facts;
use crate::order::Cycles;
use crate::program::{PerSymbol, Program, SymbolId, Usage};
use crate::variables::Placement;

/// With fewer instructions than this, counting what it would copy, a job costs more than a copy.
const LARGE: u32 = 64;

/// A function this short may well return a constant.
const GETTER: u32 = 4;

#[derive(Clone, Copy, Debug, Default)]
pub struct Outlining {
    /// It has a unit of its own.
    pub is_unit: bool,
    /// Direct calls go to that unit too, and not to a copy that could be inlined.
    pub stays_call: bool,
    /// Functions that can reach each other, by calls or through constants, share this number.
    pub cycle: u32,
}

/// `None` where function units can't be used, or there would be none.
pub fn outline(
    program: &Program,
    facts: &Facts,
    placements: &PerSymbol<Placement>,
    cycles: &Cycles,
) -> Option<PerSymbol<Outlining>> {
    // The OpenMP optimiser adds LDS of its own, printf is numbered per module, and the kernel that
    // runs constructors is made too late to be told what it may call.
    if program.rules.lds_size_attribute.is_none()
        || program.is_openmp()
        || facts.live(program).any(|id| facts.of[id].calls_printf)
        || facts.constructors.iter().any(|constructor| facts.of[constructor.function].calls_indirectly)
    {
        return None;
    }
    let constant_arguments = constant_arguments(program, facts, placements, cycles);
    let mut outlining = program.per_symbol(|_| Outlining::default());
    for (cycle, id, is_recursive) in cycles.callees_first(program) {
        outlining[id].cycle = cycle;
        let Some(function) = program.defined_function(id) else { continue };
        let is_unspecialised = function.takes_only_values && constant_arguments[id] == 0;
        outlining[id].stays_call = !is_recursive
            && (facts.has_fixed_signature(id) || is_unspecialised)
            && program.has_attribute(id, "noinline")
            && !program.is_marked(id)
            && is_large(program, &outlining, id);
        outlining[id].is_unit = outlining[id].stays_call || facts.of[id].escapes;
    }
    program.ids().any(|id| outlining[id].is_unit).then_some(outlining)
}

/// For each function, the arguments that may be constants at every call, as a bit each.
fn constant_arguments(
    program: &Program,
    facts: &Facts,
    placements: &PerSymbol<Placement>,
    cycles: &Cycles,
) -> PerSymbol<u64> {
    let mut constants = program
        .per_symbol(|id| if program.is_kernel(id) || facts.has_fixed_signature(id) { 0 } else { u64::MAX });
    for caller in cycles.callers_first(program).filter(|&id| facts.of[id].is_live) {
        let target = |global| program.target(program.symbols[caller].module, global);
        let own = constants[caller];
        let may_be_constant = |origin: &Origin| match *origin {
            Origin::Literal(_) => true,
            Origin::Parameter(index) => own.unbounded_shr(index) & 1 == 1,
            Origin::Global(global) => match program.defined_function(target(global)) {
                Some(function) => {
                    function.instructions <= GETTER
                        && program
                            .references(target(global))
                            .all(|(id, _)| placements[id] == Placement::Copied)
                }
                None => matches!(placements[target(global)], Placement::Copied | Placement::Constant),
            },
            Origin::Computed => false,
        };
        for call in program.defined_function(caller).iter().flat_map(|function| &function.calls) {
            let bits = (0..u64::BITS)
                .zip(&call.arguments)
                .map(|(bit, origin)| u64::from(may_be_constant(origin)) << bit);
            constants[target(call.callee)] &= bits.sum::<u64>();
        }
    }
    constants
}

fn is_large(program: &Program, outlining: &PerSymbol<Outlining>, id: SymbolId) -> bool {
    let (mut size, mut pending, mut seen) = (0, vec![id], HashSet::from_iter([id]));
    while size < LARGE
        && let Some(next) = pending.pop()
    {
        size += program.defined_function(next).map_or(0, |function| function.instructions);
        let copied = program
            .references(next)
            .filter(|&(callee, usage)| usage == Usage::Call && !outlining[callee].stays_call);
        pending.extend(copied.map(|(callee, _)| callee).filter(|&callee| seen.insert(callee)));
    }
    size >= LARGE
}
