//! What the whole program does with each variable that only it can see.
//!
//! The variable's address is followed from every function that names it, into callees and back to
//! callers. A fact holds only if every path ends in a plain load or store.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};
use kiln_ir::{Literal, Origin, Sink, Source, Template};

use crate::escape::Facts;
use crate::program::{Program, SymbolId, Usage};

/// Through how many calls a stored value is traced back.
const SETTERS: u32 = 2;

#[derive(Default)]
pub struct Access {
    pub is_read: bool,
    /// The functions that name it on the way to a store.
    pub writers: BTreeSet<SymbolId>,
    pub has_computed_store: bool,
    /// What the other stores write. An address is in terms of no one module.
    pub stored: BTreeSet<Literal>,
    pub holds_function: bool,
}

/// The variables that are more than loaded from, and whose every use is known.
pub fn analyse(program: &Program, facts: &Facts) -> Vec<(SymbolId, Access)> {
    let is_candidate = |&id: &SymbolId| {
        let is_plain = program.global(id).variable().is_some_and(|variable| {
            !(variable.constant || variable.externally_initialized || variable.has_section)
                && variable.address_space != program.rules.lds_address_space
        });
        is_plain && program.symbols[id].is_defined && facts.of[id].escapes && !facts.of[id].is_pinned
    };
    let candidates = facts.live(program).filter(is_candidate);
    candidates.filter_map(|id| Some((id, Walk { program, facts }.access(id)?))).collect()
}

struct Walk<'a> {
    program: &'a Program,
    facts: &'a Facts,
}

impl Walk<'_> {
    fn access(&self, variable: SymbolId) -> Option<Access> {
        let mut by_origin: HashMap<SymbolId, Vec<Source>> = HashMap::default();
        for &user in self.facts.users(self.program, variable) {
            by_origin.insert(user, self.names_for(user, variable).map(Source::Global).collect());
        }
        let mut access = Access::default();
        for (origin, sources) in by_origin {
            self.follow(origin, sources, &mut access)?;
        }
        Some(access)
    }

    fn note_store(&self, function: SymbolId, value: Origin, depth: u32, access: &mut Access) {
        let program = self.program;
        let target = |user: SymbolId, global| program.target(program.symbols[user].module, global);
        match (value, self.callers(function).filter(|_| depth > 0)) {
            (Origin::Literal(literal), _) => {
                access.stored.insert(literal);
                access.holds_function |= matches!(literal, Literal::Address(global) if program.defined_function(target(function, global)).is_some());
            }
            (Origin::Parameter(index), Some(callers)) => {
                for &caller in callers {
                    let calls = program.defined_function(caller).into_iter().flat_map(|caller| &caller.calls);
                    for call in calls.filter(|call| target(caller, call.callee) == function) {
                        let argument =
                            call.arguments.get(index as usize).copied().unwrap_or(Origin::Computed);
                        self.note_store(caller, argument, depth - 1, access);
                    }
                }
            }
            _ => access.has_computed_store = true,
        }
    }

    /// With aliases, one module may have several names for a symbol.
    fn names_for(&self, user: SymbolId, symbol: SymbolId) -> impl Iterator<Item = kiln_ir::GlobalId> {
        let named = self.program.global(user).contents().into_iter().flat_map(Template::globals);
        let module = self.program.symbols[user].module;
        named.map(|(global, _)| global).filter(move |&global| self.program.target(module, global) == symbol)
    }

    fn follow(&self, origin: SymbolId, sources: Vec<Source>, access: &mut Access) -> Option<()> {
        let program = self.program;
        let mut pending: Vec<_> = sources.into_iter().map(|source| (origin, source)).collect();
        let mut seen = HashSet::default();
        while let Some((function, source)) = pending.pop() {
            if !seen.insert((function, source)) {
                continue;
            }
            let target = |global| program.target(program.symbols[function].module, global);
            for sink in self.flow(function)?.sinks(source) {
                match *sink {
                    Sink::Read => access.is_read = true,
                    Sink::Write(value) => {
                        access.writers.insert(origin);
                        self.note_store(function, value, SETTERS, access);
                    }
                    Sink::Argument { callee, index, count } => {
                        (self.flow(target(callee))?.parameters == Some(count)).then_some(())?;
                        pending.push((target(callee), Source::Parameter(index)));
                    }
                    Sink::Return => {
                        for &caller in self.callers(function)? {
                            pending.extend(
                                self.names_for(caller, function).map(|name| (caller, Source::Result(name))),
                            );
                        }
                    }
                    Sink::Seal => {}
                    Sink::Unknown => return None,
                }
            }
        }
        Some(())
    }

    /// `None` for a variable, a declaration, or assembly that takes its arguments unseen.
    fn flow(&self, id: SymbolId) -> Option<&kiln_ir::Flow> {
        let function =
            self.program.defined_function(id).filter(|_| !self.program.has_attribute(id, "naked"))?;
        Some(self.program.module_of(id).flow(function))
    }

    /// `None` unless every call is known.
    fn callers(&self, function: SymbolId) -> Option<&[SymbolId]> {
        let users = self.facts.users(self.program, function);
        let only_calls = |&user: &SymbolId| {
            self.program.references(user).all(|(target, usage)| target != function || usage == Usage::Call)
        };
        (!self.facts.of[function].is_pinned
            && !self.program.is_kernel(function)
            && users.iter().all(only_calls))
        .then_some(users)
    }
}
