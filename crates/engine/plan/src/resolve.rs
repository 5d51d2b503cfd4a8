//! Gives each name its one definition, as lld would.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use kiln_ir::{Function, Global, GlobalId, Kind, Linkage, Module, Template, UnnamedAddress, Use, Visibility};
use kiln_reason::Reason;

use crate::Input;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId(pub u32);

#[derive(Debug)]
pub struct Symbol {
    /// Where the winning definition is, or else the first declaration.
    pub module: usize,
    pub global: GlobalId,
    pub is_defined: bool,
    pub visibility: Visibility,
    /// Whether the stock link leaves it in the dynamic symbol table.
    pub is_exported: bool,
    /// Whether every reference to it is weak.
    pub is_optional: bool,
}

pub struct Program {
    pub inputs: Vec<Input>,
    pub symbols: PerSymbol<Symbol>,
    /// What each module's globals stand for. An alias stands for its target.
    targets: Vec<Vec<SymbolId>>,
    /// Each exported alias, with its target.
    pub aliases: Vec<(SymbolId, SymbolId)>,
    by_name: HashMap<Box<str>, SymbolId>,
}

#[derive(Clone, Debug)]
pub struct PerSymbol<T>(Vec<T>);

impl<T> Index<SymbolId> for PerSymbol<T> {
    type Output = T;

    fn index(&self, id: SymbolId) -> &T {
        &self.0[id.0 as usize]
    }
}

impl<T> IndexMut<SymbolId> for PerSymbol<T> {
    fn index_mut(&mut self, id: SymbolId) -> &mut T {
        &mut self.0[id.0 as usize]
    }
}

impl Program {
    pub fn ids(&self) -> impl Iterator<Item = SymbolId> + use<> {
        (0..self.symbols.0.len() as u32).map(SymbolId)
    }

    pub fn per_symbol<T>(&self, value: impl FnMut(SymbolId) -> T) -> PerSymbol<T> {
        PerSymbol(self.ids().map(value).collect())
    }

    pub fn modules(&self) -> impl Iterator<Item = &Module> {
        self.inputs.iter().map(|input| &*input.module)
    }

    pub fn module_of(&self, id: SymbolId) -> &Module {
        &self.inputs[self.symbols[id].module].module
    }

    pub fn global(&self, id: SymbolId) -> &Global {
        self.module_of(id).global(self.symbols[id].global)
    }

    pub fn name(&self, id: SymbolId) -> &str {
        &self.global(id).name
    }

    pub fn named(&self, name: &str) -> Option<SymbolId> {
        self.by_name.get(name).copied()
    }

    pub fn target(&self, module: usize, global: GlobalId) -> SymbolId {
        self.targets[module][global.0 as usize]
    }

    pub fn defined_function(&self, id: SymbolId) -> Option<&Function> {
        self.global(id).function().filter(|_| self.symbols[id].is_defined)
    }

    pub fn is_kernel(&self, id: SymbolId) -> bool {
        self.defined_function(id).is_some_and(|function| function.is_kernel)
    }

    pub fn has_attribute(&self, id: SymbolId, attribute: &str) -> bool {
        let function = self.global(id).function();
        function.is_some_and(|function| self.module_of(id).attributes(function).any(|text| text == attribute))
    }

    /// What a symbol's body or initializer refers to.
    pub fn references(&self, id: SymbolId) -> impl Iterator<Item = (SymbolId, Use)> {
        let symbol = &self.symbols[id];
        let contents = self.global(id).contents().filter(|_| symbol.is_defined);
        contents
            .into_iter()
            .flat_map(Template::globals)
            .filter(|&(_, usage)| usage != Use::Debug)
            .map(|(global, usage)| (self.target(symbol.module, global), usage))
    }
}

pub fn resolve(inputs: Vec<Input>) -> Result<Program, Reason> {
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
                is_exported: is_defined && !is_private && !can_go_unexported(global),
                is_optional: global.linkage.is_weak(),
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
    for symbol in &mut symbols.0 {
        symbol.is_exported &= symbol.visibility != Visibility::Hidden;
    }
    let mut program = Program { inputs, symbols, targets, aliases: Vec::new(), by_name };
    look_through_aliases(&mut program)?;
    Ok(program)
}

/// An inline function, say, that every user defines and whose address means nothing.
fn can_go_unexported(global: &Global) -> bool {
    let is_mutable = global.variable().is_some_and(|variable| !variable.constant);
    global.linkage == Linkage::LinkOnceOdr
        && match global.unnamed_address {
            UnnamedAddress::Everywhere => true,
            UnnamedAddress::InModule => !is_mutable,
            UnnamedAddress::No => false,
        }
}

fn merge(old: &mut Symbol, new: Symbol, inputs: &[Input]) -> Result<(), Reason> {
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
