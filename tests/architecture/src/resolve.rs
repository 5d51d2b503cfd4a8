//! Follows a path through imports and re-exports to the module that defines its item.
//!
//! This is Rust's name resolution without types or scopes, so it doesn't see calls of methods.

use crate::module_tree::{ModuleTree, Segments};

/// More steps than this can only be imports that lead back to themselves.
const MAX_STEPS: usize = 12;

pub struct Definition {
    pub module: Segments,
    pub name: String,
}

/// `None` if the path names a module, a local variable or something of another crate.
pub fn definition(tree: &ModuleTree, from: &[String], path: &[String]) -> Option<Definition> {
    Resolver { tree, steps: 0 }.item(from, path)
}

#[derive(Clone, Copy)]
struct Resolver<'a> {
    tree: &'a ModuleTree,
    steps: usize,
}

impl Resolver<'_> {
    fn deeper(self) -> Option<Self> {
        (self.steps < MAX_STEPS).then_some(Self { steps: self.steps + 1, ..self })
    }

    fn item(self, from: &[String], path: &[String]) -> Option<Definition> {
        let mut module = from.to_vec();
        for (index, name) in path.iter().enumerate() {
            // A module and a function may share a name, and only the last segment can be the function.
            let inner = self.module_named(&module, name);
            match inner {
                Some(inner) if index + 1 < path.len() => module = inner,
                _ => {
                    // A name that a module of this crate is known to have, but doesn't spell out.
                    let by_macro = index > 0 && inner.is_none() && !self.imports(&module, name);
                    let made = by_macro.then(|| Definition { module: module.clone(), name: name.clone() });
                    return self.item_named(&module, name).or(made);
                }
            }
        }
        None
    }

    fn imports(self, module: &[String], name: &str) -> bool {
        self.tree[module].imports.iter().any(|(imported, _)| imported == name)
    }

    fn item_named(self, module: &[String], name: &str) -> Option<Definition> {
        let (scope, deeper) = (&self.tree[module], self.deeper()?);
        if scope.defined.contains(name) {
            return Some(Definition { module: module.to_vec(), name: name.into() });
        }
        let mut imports = scope.imports.iter().filter(|(imported, _)| imported == name);
        imports.find_map(|(_, path)| deeper.item(module, path)).or_else(|| {
            scope.globs.iter().find_map(|glob| deeper.item_named(&deeper.module(module, glob)?, name))
        })
    }

    fn module(self, from: &[String], path: &[String]) -> Option<Segments> {
        path.iter().try_fold(from.to_vec(), |module, name| self.module_named(&module, name))
    }

    fn module_named(self, module: &[String], name: &str) -> Option<Segments> {
        let child = [module, &[name.into()]].concat();
        match name {
            "crate" => Some(Vec::new()),
            "self" => Some(module.to_vec()),
            "super" => Some(module.split_last()?.1.to_vec()),
            _ if self.tree.contains_key(&child) => Some(child),
            _ => {
                let mut imports = self.tree[module].imports.iter().filter(|(imported, _)| imported == name);
                imports.find_map(|(_, path)| self.deeper()?.module(module, path))
            }
        }
    }
}
