//! Gives each name its one definition, as lld would.

use foldhash::HashMap;
use kiln_ir::{Global, GlobalId, Kind, Linkage, UnnamedAddress, Visibility, is_listed};
use kiln_reason::Reason;

use crate::known::{OPENMP_RUNTIME, RUNTIME_CALLERS};
use crate::program::{PerSymbol, Program, Role, Scope, Symbol, SymbolId};
use crate::{InputModule, TargetRules};

pub fn resolve(
    inputs: Vec<InputModule>,
    rules: &'static TargetRules,
    scope: Scope,
) -> Result<Program, Reason> {
    let mut symbols: PerSymbol<Symbol> = PerSymbol(Vec::new());
    let mut by_name: HashMap<Box<str>, SymbolId> = HashMap::default();
    let mut comdat_owners: HashMap<&str, usize> = HashMap::default();
    let mut targets = Vec::with_capacity(inputs.len());
    for (module, input) in inputs.iter().enumerate() {
        let mut ids = Vec::with_capacity(input.module.globals.len());
        for (index, global) in input.module.globals.iter().enumerate() {
            let is_private = global.linkage.is_local() || global.linkage == Linkage::Appending;
            let comdat = global.comdat.as_deref().filter(|_| global.is_defined());
            let is_discarded =
                comdat.is_some_and(|comdat| *comdat_owners.entry(comdat).or_insert(module) != module);
            let is_defined = global.is_defined() && (is_private || !is_discarded);
            let new = Symbol {
                module,
                global: GlobalId(index as u32),
                is_defined,
                visibility: global.visibility,
                is_exported: is_defined && !is_private && !can_go_unexported(global, scope),
                is_optional: global.linkage.is_weak(),
                role: Role::Ordinary,
            };
            let known = if is_private { None } else { by_name.get(&global.name).copied() };
            let id = known.unwrap_or(SymbolId(symbols.0.len() as u32));
            if known.is_some() {
                merge(&mut symbols[id], new, &inputs)?;
            } else {
                symbols.0.push(new);
                by_name.extend((!is_private).then(|| (global.name.clone(), id)));
            }
            ids.push(id);
        }
        targets.push(ids);
    }
    for symbol in symbols.0.iter_mut().filter(|_| scope == Scope::Link) {
        symbol.is_exported &= symbol.visibility != Visibility::Hidden;
    }
    let mut program = Program { scope, rules, inputs, symbols, targets, aliases: Vec::new(), by_name };
    look_through_aliases(&mut program)?;
    assign_roles(&mut program);
    Ok(program)
}

/// An inline function, say, that every user defines and whose address means nothing.
fn can_go_unexported(global: &Global, scope: Scope) -> bool {
    if let Scope::File { internalises } = scope {
        let is_kernel = global.function().is_some_and(|function| function.is_kernel);
        return global.linkage.is_discardable()
            || (internalises && !is_kernel && global.variable().is_none());
    }
    let is_mutable = global.variable().is_some_and(|variable| !variable.constant);
    global.linkage == Linkage::LinkOnceOdr
        && match global.unnamed_address {
            UnnamedAddress::Everywhere => true,
            UnnamedAddress::InModule => !is_mutable,
            UnnamedAddress::No => false,
        }
}

fn merge(old: &mut Symbol, new: Symbol, inputs: &[InputModule]) -> Result<(), Reason> {
    let global = |symbol: &Symbol| inputs[symbol.module].module.global(symbol.global);
    let strength = |symbol: &Symbol| match global(symbol).linkage {
        _ if !symbol.is_defined => 0,
        linkage if linkage.is_weak() => 1,
        Linkage::Common => 2,
        _ => 3,
    };
    let shape = |symbol: &Symbol| global(symbol).variable().map(|v| (v.value_type.digest(), v.alignment));
    let clash = |strengths| (strength(old), strength(&new)) == strengths;
    if clash((3, 3)) || (clash((2, 2)) && shape(old) != shape(&new)) {
        let symbol = global(old).name.clone().into();
        let (first, second) = (inputs[old.module].name.clone(), inputs[new.module].name.clone());
        return Err(match strength(old) {
            3 => Reason::DefinedTwice { symbol, first, second },
            _ => Reason::CommonVariablesDiffer { symbol, first, second },
        });
    }
    if strength(&new) > strength(old) {
        (old.module, old.global, old.is_defined) = (new.module, new.global, true);
    }
    old.visibility = old.visibility.max(new.visibility);
    old.is_exported |= new.is_exported;
    old.is_optional &= new.is_optional;
    Ok(())
}

fn look_through_aliases(program: &mut Program) -> Result<(), Reason> {
    let mut final_targets = program.per_symbol(|id| id);
    for alias in program.ids().filter(|&id| program.symbols[id].is_defined) {
        let mut target = alias;
        for step in 0.. {
            let Kind::Alias(aliasee, _) = program.global(target).kind else { break };
            let module = program.symbols[target].module;
            target = program.target(module, aliasee);
            // An alias names its own module's definition, even one that lost to another. Only the
            // one-definition rule says that the winner will do.
            let linkage = program.inputs[module].module.global(aliasee).linkage;
            let is_same = program.symbols[target].module == module
                || matches!(linkage, Linkage::LinkOnceOdr | Linkage::WeakOdr);
            if !is_same || !program.symbols[target].is_defined || step > 100 {
                return Err(Reason::AliasOfOverridden { symbol: program.name(alias).into() });
            }
        }
        final_targets[alias] = target;
    }
    let is_exported_alias = |&id: &SymbolId| final_targets[id] != id && program.symbols[id].is_exported;
    program.aliases = program.ids().filter(is_exported_alias).map(|id| (id, final_targets[id])).collect();
    for target in program.targets.iter_mut().flatten() {
        *target = final_targets[*target];
    }
    Ok(())
}

fn assign_roles(program: &mut Program) {
    let is_openmp = program.is_openmp();
    for id in program.ids() {
        let name = program.name(id);
        program.symbols[id].role = if is_openmp && is_listed(&[OPENMP_RUNTIME], name) {
            Role::Runtime { is_done_with_arguments: is_listed(RUNTIME_CALLERS, name) }
        } else if !program.symbols[id].is_defined && is_listed(program.rules.formatting_functions, name) {
            Role::Formatter
        } else {
            Role::Ordinary
        };
    }
}
