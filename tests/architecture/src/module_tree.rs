//! The modules of one crate, each with the names that it defines, imports and uses.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use proc_macro2::{Spacing, TokenStream, TokenTree};
use syn::visit::{self, Visit};
use syn::{Attribute, Item, UseTree, Visibility};

/// The segments of a path such as `crate::a::B`.
pub type Segments = Vec<String>;

/// Modules by their paths from the crate's root. Code under `#[cfg(test)]` is left out.
pub type ModuleTree = BTreeMap<Segments, Module>;

pub type ReadFile<'a> = &'a dyn Fn(&Path) -> Option<String>;

#[derive(Default)]
pub struct Module {
    pub file: PathBuf,
    /// Its own items, less those that a macro makes.
    pub defined: BTreeSet<String>,
    /// What each `use` calls a path, whether it is public or not.
    pub imports: Vec<(String, Segments)>,
    pub globs: Vec<Segments>,
    /// Every path in its code and its private `use`s.
    pub used: BTreeSet<Segments>,
}

pub fn load(crate_root: &Path, read: ReadFile) -> ModuleTree {
    let mut tree = ModuleTree::new();
    let place = Place { path: Vec::new(), file: crate_root.into(), folder: crate_root.with_file_name("") };
    add(&mut tree, &place, &parse(crate_root, read), read);
    tree
}

struct Place {
    path: Segments,
    file: PathBuf,
    /// Where its children's files are.
    folder: PathBuf,
}

fn parse(file: &Path, read: ReadFile) -> Vec<Item> {
    let text = read(file).unwrap_or_else(|| panic!("can't read {}", file.display()));
    syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display())).items
}

fn add(tree: &mut ModuleTree, place: &Place, items: &[Item], read: ReadFile) {
    let mut module = Module { file: place.file.clone(), ..Module::default() };
    for item in items.iter().filter(|item| !is_for_tests(attributes(item))) {
        let Item::Mod(child) = item else {
            module.defined.extend(name(item).map(ToString::to_string));
            module.visit_item(item);
            continue;
        };
        let path = [place.path.clone(), vec![child.ident.to_string()]].concat();
        let folder = place.folder.join(child.ident.to_string());
        if let Some((_, items)) = &child.content {
            add(tree, &Place { path, file: place.file.clone(), folder }, items, read);
            continue;
        }
        let (file, folder) = match path_attribute(&child.attrs) {
            Some(named) => {
                let file = place.file.with_file_name(named);
                (file.clone(), file.with_file_name(""))
            }
            None if read(&folder.join("mod.rs")).is_some() => (folder.join("mod.rs"), folder),
            None => (folder.with_extension("rs"), folder),
        };
        let items = parse(&file, read);
        add(tree, &Place { path, file, folder }, &items, read);
    }
    tree.insert(place.path.clone(), module);
}

impl Module {
    fn import(&mut self, mut path: Segments, tree: &UseTree, private: bool) {
        let (last, name) = match tree {
            UseTree::Path(tree) => {
                path.push(tree.ident.to_string());
                return self.import(path, &tree.tree, private);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.import(path.clone(), tree, private));
            }
            UseTree::Glob(_) => return self.globs.push(path),
            UseTree::Name(tree) => (&tree.ident, None),
            UseTree::Rename(tree) => (&tree.ident, Some(tree.rename.to_string())),
        };
        if last != "self" {
            path.push(last.to_string());
            if private {
                self.used.insert(path.clone());
            }
        }
        self.imports.push((name.or(path.last().cloned()).unwrap(), path));
    }

    /// A macro's arguments have no grammar, so any run of `a::b::c` in them counts as a path.
    fn scan(&mut self, tokens: TokenStream) {
        let mut path = Segments::new();
        let (mut colons, mut after_dot) = (0, false);
        for token in tokens {
            let continues = match &token {
                TokenTree::Punct(mark) => {
                    mark.as_char() == ':' && (colons == 1 || mark.spacing() == Spacing::Joint)
                }
                TokenTree::Ident(_) => colons == 2,
                _ => false,
            };
            if !continues {
                self.used.insert(std::mem::take(&mut path));
            }
            match &token {
                TokenTree::Ident(name) if !after_dot => path.push(name.to_string()),
                TokenTree::Group(group) => self.scan(group.stream()),
                _ => {}
            }
            let mark = if let TokenTree::Punct(mark) = &token { Some(mark.as_char()) } else { None };
            colons = if continues && mark.is_some() { colons + 1 } else { 0 };
            after_dot = mark == Some('.');
        }
        self.used.insert(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(Vec::new(), &item.tree, matches!(item.vis, Visibility::Inherited));
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if !is_for_tests(&function.attrs) {
            visit::visit_impl_item_fn(self, function);
        }
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.leading_colon.is_none() {
            self.used.insert(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.scan(call.tokens.clone());
    }
}

fn is_for_tests(attributes: &[Attribute]) -> bool {
    let lists = attributes.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.filter(|list| list.path.is_ident("cfg")).any(|list| list.tokens.to_string() == "test")
}

fn path_attribute(attributes: &[Attribute]) -> Option<String> {
    let attribute = attributes.iter().find(|attribute| attribute.path().is_ident("path"))?;
    match &attribute.meta.require_name_value().ok()?.value {
        syn::Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(path), .. }) => Some(path.value()),
        _ => None,
    }
}

fn attributes(item: &Item) -> &[Attribute] {
    match item {
        Item::Const(item) => &item.attrs,
        Item::Enum(item) => &item.attrs,
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Macro(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Static(item) => &item.attrs,
        Item::Struct(item) => &item.attrs,
        Item::Trait(item) => &item.attrs,
        Item::Type(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => &[],
    }
}

fn name(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Macro(item) => item.ident.as_ref(),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}
