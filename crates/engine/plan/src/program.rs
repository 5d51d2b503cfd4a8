//! The linked inputs as one program, in which each name has one meaning.

use std::ops::{Index, IndexMut};

use foldhash::HashMap;
use kiln_ir::line::string_attribute;
use kiln_ir::{Function, Global, GlobalId, Module, Template, UnnamedAddress, Use, Visibility, attribute_key};

use crate::known::OPENMP_FLAG;
use crate::{InputModule, TargetRules};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId(pub u32);

#[derive(Debug)]
pub struct Symbol {
    /// Where the winning definition is, or else the first declaration.
    pub module: usize,
    pub global: GlobalId,
    pub is_defined: bool,
    pub visibility: Visibility,
    /// Whether the stock link leaves it in the dynamic symbol table, or a file must define it though it is unused.
    pub is_exported: bool,
    /// Whether every reference to it is weak.
    pub is_optional: bool,
    pub role: Role,
}

/// What a function is known to do with its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ordinary,
    /// The target's own `printf`, or the like.
    Formatter,
    /// Part of the OpenMP runtime.
    Runtime {
        is_done_with_arguments: bool,
    },
}

/// What code or data does with a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Usage {
    Call,
    Load,
    Compare,
    /// Hands the address to the OpenMP runtime, which is done with it before the kernel ends.
    RuntimeArgument,
    /// The address may end up anywhere.
    Address,
}

/// How much of the final program the inputs are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// All of it.
    Link,
    /// One file that has yet to be optimised. Other files may use all that is not local.
    File {
        /// The optimiser makes every function but the kernels local.
        internalises: bool,
    },
}

pub struct Program {
    pub scope: Scope,
    pub rules: &'static TargetRules,
    pub inputs: Vec<InputModule>,
    pub symbols: PerSymbol<Symbol>,
    /// What each module's globals stand for. An alias stands for its target.
    pub targets: Vec<Vec<SymbolId>>,
    /// Each exported alias, with its target.
    pub aliases: Vec<(SymbolId, SymbolId)>,
    pub by_name: HashMap<Box<str>, SymbolId>,
}

#[derive(Clone, Debug)]
pub struct PerSymbol<T>(pub Vec<T>);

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

    /// Whether a unit's product can be given other names than its text has.
    pub fn renames_symbols(&self) -> bool {
        self.rules.renames_symbols || self.scope != Scope::Link
    }

    pub fn is_openmp(&self) -> bool {
        self.modules().any(|module| module.flag(OPENMP_FLAG).is_some())
    }

    pub fn is_openmp_runtime(&self, id: SymbolId) -> bool {
        matches!(self.symbols[id].role, Role::Runtime { .. })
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

    /// A function's attributes, each as it is written.
    pub fn attributes(&self, id: SymbolId) -> impl Iterator<Item = &str> {
        self.global(id)
            .function()
            .into_iter()
            .flat_map(move |function| self.module_of(id).attributes(function))
    }

    pub fn has_attribute(&self, id: SymbolId, attribute: &str) -> bool {
        self.attributes(id).any(|text| text == attribute)
    }

    /// The value of the function's attribute with this key.
    pub fn string_attribute(&self, id: SymbolId, key: &str) -> Option<&str> {
        let attribute = self.attributes(id).find(|attribute| attribute_key(attribute) == Some(key))?;
        string_attribute(attribute).map(|(_, value)| value)
    }

    /// Whether LLVM warns of each call to it, by its name.
    pub fn is_marked(&self, id: SymbolId) -> bool {
        self.string_attribute(id, "dontcall-warn").is_some()
    }

    /// What a symbol's body or initializer refers to.
    pub fn references(&self, id: SymbolId) -> impl Iterator<Item = (SymbolId, Usage)> {
        let symbol = &self.symbols[id];
        let contents = self.global(id).contents().filter(|_| symbol.is_defined);
        contents.into_iter().flat_map(Template::globals).filter_map(|(global, usage)| {
            let target = self.target(symbol.module, global);
            let usage = match usage {
                Use::Debug => return None,
                Use::Call => Usage::Call,
                Use::Load => Usage::Load,
                Use::Compare => Usage::Compare,
                Use::Argument { callee, is_first } => {
                    self.passing(target, self.target(symbol.module, callee), is_first)
                }
                Use::Address => Usage::Address,
            };
            Some((target, usage))
        })
    }

    fn passing(&self, argument: SymbolId, callee: SymbolId, is_first: bool) -> Usage {
        match self.symbols[callee].role {
            // After the format, `%p` may print the address itself.
            Role::Formatter if is_first || self.is_literal(argument) => Usage::Load,
            Role::Runtime { is_done_with_arguments: true } => Usage::RuntimeArgument,
            _ => Usage::Address,
        }
    }

    fn is_literal(&self, id: SymbolId) -> bool {
        let global = self.global(id);
        global.unnamed_address == UnnamedAddress::Everywhere && global.variable().is_some_and(|v| v.constant)
    }
}
