//! What the stock link knows of a function from all of its callers, of which a unit has only some.
//!
//! With fewer callers a copy would be inlined as its last call, specialised for one kernel's
//! arguments, and given registers for one kernel's work-group. Each can make a kernel slower. These
//! facts let [`crate::write`] show the optimiser the other callers, in outline. They only ever hold
//! it back, so no code is wrong where one is inexact.

use kiln_ir::{Function, Literal, Origin, is_listed};

use crate::escape::Facts;
use crate::known::{OPENMP_RUNTIME, PLAIN_LOOP_RUNTIME, RUNTIME_STATE_SETTERS};
use crate::order::Cycles;
use crate::program::{PerSymbol, Program, Scope, SymbolId, Usage};

/// In instructions, with those of its callees. GPU targets inline a smaller function whoever calls it:
/// their threshold is 11 times 225, and an instruction costs 5. See llvm/lib/Analysis/InlineCost.cpp.
const ALWAYS_INLINED: u32 = 300;
const ALWAYS_INLINED_FOR_SIZE: u32 = 60;
/// In a front end's instructions. A smaller function, such as one that reads a thread's index, comes to the same
/// code whenever its arguments are folded, and must not tie a kernel's key to what others pass it.
const TRIVIAL: u32 = 100;

/// What all the calls of a function pass for one parameter.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Passed {
    Same(Constant),
    /// Several integers, from the first to the second.
    Between(i64, i64),
    /// No constants. One unit's calls are then taken to tell as much as all do.
    Computed,
    Anything,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Constant {
    Address(SymbolId),
    Other(Literal),
}

#[derive(Clone, Debug, Default)]
pub struct Callers {
    /// Whether the optimiser may leave a call to it.
    pub may_stay_call: bool,
    /// Whether the optimiser simplifies it for its arguments before it inlines it, and may so come to other code.
    pub is_simplified_first: bool,
    /// Whether it sets state of the OpenMP runtime that the optimiser can't follow through all kernels.
    pub sets_shared_state: bool,
    /// The references that call it.
    pub count: u32,
    pub passed: Vec<Passed>,
    /// The least and the greatest work-group that it may run in.
    pub work_group: Option<(u32, u32)>,
    reached_from: Option<Roots>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Roots {
    One(SymbolId),
    Several,
}

impl Callers {
    /// Whether a unit's own calls may pass a constant that not all do.
    pub fn may_be_folded_early(&self) -> bool {
        self.is_simplified_first
            && self.passed.iter().any(|passed| matches!(passed, Passed::Between(..) | Passed::Anything))
    }

    pub fn serves_several_kernels(&self) -> bool {
        self.reached_from == Some(Roots::Several)
    }
}

impl Passed {
    fn merge(self, other: Self) -> Self {
        let range = |passed| match passed {
            Self::Same(Constant::Other(Literal::Integer(number))) => Some((number, number)),
            Self::Between(least, most) => Some((least, most)),
            _ => None,
        };
        match range(self).zip(range(other)) {
            _ if self == other => self,
            Some((one, other)) => Self::Between(one.0.min(other.0), one.1.max(other.1)),
            None => Self::Anything,
        }
    }
}

pub fn analyse(program: &Program, facts: &Facts, cycles: &Cycles) -> PerSymbol<Callers> {
    let mut all = program.per_symbol(|_| Callers::default());
    find_calls_that_may_stay(program, cycles, &mut all);
    if program.is_openmp() && !has_only_plain_loops(program, facts) {
        for id in facts.live(program).filter(|&id| is_listed(RUNTIME_STATE_SETTERS, program.name(id))) {
            all[id].sets_shared_state = true;
        }
    }
    for id in cycles.callers_first(program).filter(|&id| facts.of[id].is_live) {
        let Some(function) = program.defined_function(id) else { continue };
        if function.is_kernel || facts.has_fixed_signature(id) {
            all[id].passed.clear();
            all[id].work_group = work_group(program, id);
            all[id].reached_from = Some(if function.is_kernel { Roots::One(id) } else { Roots::Several });
        }
        pass_down(program, id, function, &mut all);
    }
    all
}

fn has_only_plain_loops(program: &Program, facts: &Facts) -> bool {
    let is_plain = |caller: SymbolId, callee: SymbolId| {
        program.symbols[caller].module == program.symbols[callee].module
            || !is_listed(&[OPENMP_RUNTIME, "omp_*"], program.name(callee))
            || is_listed(PLAIN_LOOP_RUNTIME, program.name(callee))
    };
    facts.live(program).all(|caller| program.references(caller).all(|(callee, _)| is_plain(caller, callee)))
}

fn find_calls_that_may_stay(program: &Program, cycles: &Cycles, all: &mut PerSymbol<Callers>) {
    let mut inlined_sizes = program.per_symbol(|_| 0u32);
    for (_, id, is_recursive) in cycles.callees_first(program) {
        let Some(function) = program.defined_function(id) else { continue };
        let callees =
            function.calls.iter().map(|call| program.target(program.symbols[id].module, call.callee));
        let size =
            callees.fold(function.instructions, |size, callee| size.saturating_add(inlined_sizes[callee]));
        let has = |attribute| program.has_attribute(id, attribute);
        let is_noinline = has("noinline");
        let is_large = size > ALWAYS_INLINED || (size > ALWAYS_INLINED_FOR_SIZE && has("optsize"));
        // No code may grow for the sake of a call that is seldom made.
        let is_seldom_called = has("noreturn") || has("cold");
        inlined_sizes[id] = if is_noinline { 0 } else { size };
        all[id].is_simplified_first = program.scope != Scope::Link && size > TRIVIAL;
        all[id].may_stay_call =
            is_noinline || is_recursive || ((is_large || is_seldom_called) && !has("alwaysinline"));
    }
}

/// What a function's own attribute allows.
pub fn work_group(program: &Program, id: SymbolId) -> Option<(u32, u32)> {
    let rules = program.rules.work_group?;
    let attribute = program.string_attribute(id, rules.attribute);
    let stated = attribute.and_then(|value| value.split_once(','));
    stated.and_then(|(least, most)| least.parse().ok().zip(most.parse().ok())).or(Some((1, rules.largest)))
}

pub fn widest(one: (u32, u32), other: (u32, u32)) -> (u32, u32) {
    (one.0.min(other.0), one.1.max(other.1))
}

fn pass_down(program: &Program, caller: SymbolId, function: &Function, all: &mut PerSymbol<Callers>) {
    let own = all[caller].clone();
    for (callee, usage) in program.references(caller) {
        let callee = &mut all[callee];
        callee.count += u32::from(usage == Usage::Call);
        if matches!(usage, Usage::Call | Usage::RuntimeArgument) {
            callee.work_group = callee.work_group.into_iter().chain(own.work_group).reduce(widest);
            let roots = callee.reached_from.into_iter().chain(own.reached_from);
            callee.reached_from = roots.reduce(|one, other| if one == other { one } else { Roots::Several });
        }
    }
    let target = |global| program.target(program.symbols[caller].module, global);
    for call in &function.calls {
        let arguments = call.arguments.iter().map(|origin| match *origin {
            Origin::Literal(Literal::Address(global)) => Passed::Same(Constant::Address(target(global))),
            Origin::Literal(literal) => Passed::Same(Constant::Other(literal)),
            Origin::Parameter(index) => own.passed.get(index as usize).copied().unwrap_or(Passed::Computed),
            Origin::Global(_) | Origin::Computed => Passed::Computed,
        });
        let passed = &mut all[target(call.callee)].passed;
        for (index, argument) in arguments.enumerate() {
            match passed.get_mut(index) {
                Some(known) => *known = known.merge(argument),
                None => passed.push(argument),
            }
        }
    }
}
