//! What is live, whose address gets out, and who may call through a pointer.
//!
//! A function's address *escapes* unless all that the program does with it is call it, compare
//! it, or hand it to the OpenMP runtime, which calls it before the kernel ends. An address that
//! escapes may be stored by one kernel and called by another, so any call through a pointer may
//! reach any such function, or any that the output exports. The runtime's own indirect calls reach
//! only what it was handed.

use std::sync::OnceLock;

use foldhash::HashMap;
use kiln_ir::Kind;
use kiln_reason::Reason;

use crate::known::RUNTIME_CALLED_LATE;
use crate::program::{PerSymbol, Program, Scope, SymbolId, Usage};

#[derive(Clone, Copy, Debug, Default)]
pub struct SymbolFacts {
    pub is_live: bool,
    /// Exported, itself or through an alias, or listed as used: it must be in the output.
    pub is_pinned: bool,
    /// In `llvm.used` or `llvm.compiler.used`.
    pub is_listed: bool,
    /// In `llvm.used`, which the linker obeys too.
    pub is_retained: bool,
    /// A function that files which the planner does not see may call.
    pub is_open: bool,
    pub is_referenced: bool,
    pub is_called: bool,
    /// For a function, as above. For a variable, that something does more than load from it.
    pub escapes: bool,
    /// Whether it, or something that it calls, may call an escaping function through a pointer.
    pub calls_indirectly: bool,
    /// Whether it reaches a `printf` that the back end has yet to number.
    pub calls_printf: bool,
    /// Whether it is part of the OpenMP runtime, or calls that.
    pub reaches_runtime: bool,
}

/// An entry of `llvm.global_ctors` or `llvm.global_dtors`.
pub struct Constructor {
    pub list: Box<str>,
    pub priority: i64,
    pub function: SymbolId,
}

pub struct Facts {
    pub of: PerSymbol<SymbolFacts>,
    pub constructors: Vec<Constructor>,
    /// What every OpenMP kernel's unit needs, though nothing calls it yet.
    pub runtime_called_late: Vec<SymbolId>,
    users: OnceLock<PerSymbol<Vec<SymbolId>>>,
}

impl Facts {
    pub fn live(&self, program: &Program) -> impl Iterator<Item = SymbolId> {
        program.ids().filter(|&id| self.of[id].is_live)
    }

    /// The live symbols that refer to one. Most plans never ask.
    pub fn users(&self, program: &Program, id: SymbolId) -> &[SymbolId] {
        let find = || {
            let mut users = program.per_symbol(|_| Vec::new());
            for user in self.live(program) {
                program.references(user).for_each(|(id, _)| users[id].push(user));
            }
            users.0.iter_mut().for_each(Vec::dedup);
            users
        };
        &self.users.get_or_init(find)[id]
    }

    /// Whether a function's signature must stay as it is, because not all of its callers are known.
    pub fn has_fixed_signature(&self, id: SymbolId) -> bool {
        self.of[id].escapes || self.of[id].is_pinned || self.of[id].is_open
    }

    pub fn is_escaping_function(&self, program: &Program, id: SymbolId) -> bool {
        self.of[id].escapes && program.defined_function(id).is_some_and(|function| !function.is_kernel)
    }
}

pub fn analyse(program: &Program) -> Result<Facts, Reason> {
    let defined = |name: &&str| program.named(name).filter(|&id| program.defined_function(id).is_some());
    let mut facts = Facts {
        of: program.per_symbol(|_| SymbolFacts::default()),
        constructors: Vec::new(),
        runtime_called_late: RUNTIME_CALLED_LATE.iter().filter_map(defined).collect(),
        users: OnceLock::new(),
    };
    find_roots(program, &mut facts);
    mark_live(program, &mut facts)?;
    mark_callers(program, &mut facts);
    match program.scope {
        Scope::Link if program.rules.exports_functions => mark_exports_escaping(program, &mut facts),
        Scope::File { internalises: false } => {
            for id in program.ids().filter(|&id| program.defined_function(id).is_some()) {
                facts.of[id].is_open = !program.global(id).linkage.is_local();
            }
        }
        Scope::Link | Scope::File { internalises: true } => {}
    }
    Ok(facts)
}

fn find_roots(program: &Program, facts: &mut Facts) {
    for id in program.ids() {
        let (symbol, global) = (&program.symbols[id], program.global(id));
        match &global.kind {
            Kind::Used(members) => {
                let members = members.iter().map(|&member| program.target(symbol.module, member));
                let is_emitted =
                    |&id: &SymbolId| program.global(id).variable().is_none_or(|variable| variable.is_emitted);
                for member in members.filter(is_emitted) {
                    let member = &mut facts.of[member];
                    (member.is_pinned, member.is_listed) = (true, true);
                    member.is_retained |= &*global.name == "llvm.used";
                }
            }
            Kind::Structors(entries) => {
                let won =
                    |global| program.symbols[program.target(symbol.module, global)].module == symbol.module;
                facts.constructors.extend(
                    entries.iter().filter(|entry| entry.associated.is_none_or(won)).map(|entry| {
                        let function = program.target(symbol.module, entry.function);
                        Constructor { list: global.name.clone(), priority: entry.priority, function }
                    }),
                );
            }
            _ => facts.of[program.target(symbol.module, symbol.global)].is_pinned |= symbol.is_exported,
        }
    }
}

fn mark_live(program: &Program, facts: &mut Facts) -> Result<(), Reason> {
    let mut pending: Vec<SymbolId> = program.ids().filter(|&id| facts.of[id].is_pinned).collect();
    pending.extend(facts.constructors.iter().map(|constructor| constructor.function));
    pending.extend(&facts.runtime_called_late);
    while let Some(id) = pending.pop() {
        if std::mem::replace(&mut facts.of[id].is_live, true) {
            continue;
        }
        let name = program.name(id);
        if matches!(program.global(id).kind, Kind::Alias(..) | Kind::Used(_) | Kind::Structors(_)) {
            return Err(Reason::NoAddress { symbol: name.into() });
        }
        for (target, usage) in program.references(id) {
            let is_function = program.global(target).function().is_some();
            if usage == Usage::Call && (program.is_kernel(target) || !is_function) {
                return Err(Reason::CalledAsFunction {
                    caller: name.into(),
                    callee: program.name(target).into(),
                });
            }
            facts.of[target].is_referenced = true;
            facts.of[target].is_called |= usage == Usage::Call;
            facts.of[target].escapes |= usage == Usage::Compare && program.symbols[target].is_exported;
            facts.of[target].escapes |= if is_function {
                matches!(usage, Usage::Address | Usage::Load)
            } else {
                usage != Usage::Load
            };
            pending.push(target);
        }
    }
    Ok(())
}

/// The host can look up an exported function, and give its address to a kernel.
fn mark_exports_escaping(program: &Program, facts: &mut Facts) {
    if program.ids().any(|id| facts.of[id].calls_indirectly && facts.of[id].is_pinned) {
        let exported = program.ids().filter(|&id| program.symbols[id].is_exported);
        for id in exported.map(|id| program.target(program.symbols[id].module, program.symbols[id].global)) {
            // Every C++ file may export the stubs for pure and deleted virtual functions.
            facts.of[id].escapes |=
                program.defined_function(id).is_some() && !program.name(id).starts_with("__cxa_");
        }
    }
}

fn mark_callers(program: &Program, facts: &mut Facts) {
    let is_runtime = |id: SymbolId| program.is_openmp_runtime(id);
    let mut callers: HashMap<SymbolId, Vec<SymbolId>> = HashMap::default();
    let mut indirect = Vec::new();
    for id in facts.live(program) {
        let Some(function) = program.defined_function(id) else { continue };
        let (mut calls_runtime, mut holds_escaping) = (false, false);
        for (target, usage) in program.references(id) {
            calls_runtime |= is_runtime(target);
            holds_escaping |= usage != Usage::Call && facts.is_escaping_function(program, target);
            if matches!(usage, Usage::Call | Usage::RuntimeArgument) {
                callers.entry(target).or_default().push(id);
            }
        }
        if function.calls_indirectly || (calls_runtime && holds_escaping) {
            indirect.push(id);
        }
    }
    let spread =
        |facts: &mut Facts, mut pending: Vec<SymbolId>, mark: &dyn Fn(SymbolId, &mut SymbolFacts) -> bool| {
            while let Some(id) = pending.pop() {
                if mark(id, &mut facts.of[id]) {
                    pending.extend(callers.get(&id).into_iter().flatten());
                }
            }
        };
    spread(facts, indirect, &|id, facts| {
        !is_runtime(id) && !std::mem::replace(&mut facts.calls_indirectly, true)
    });
    let runtime = program.ids().filter(|&id| is_runtime(id)).collect();
    spread(facts, runtime, &|_, facts| !std::mem::replace(&mut facts.reaches_runtime, true));
    if let Some(rules) = program.rules.numbered_printf
        && let Some(printf) = program.named(rules.function)
        && facts.of[printf].is_live
        && !program.symbols[printf].is_defined
    {
        let functions = [printf].into_iter().chain(program.named(rules.allocator));
        spread(facts, functions.collect(), &|_, facts| !std::mem::replace(&mut facts.calls_printf, true));
    }
}
