//! No files of one crate import each other, however long the way round.
//!
//! An item belongs to the file that defines it. `mod x;` and `pub use` only arrange names, so they
//! don't count, but a file's own use of what it re-exports does.

use std::collections::BTreeMap;
use std::path::Path;

use petgraph::Graph;
use petgraph::algo::tarjan_scc;

use crate::module_tree::{self, ReadFile};
use crate::resolve::definition;
use crate::workspace::{self, PACKAGES, assert_none};

/// Each set of files that reach each other, as one line for each import among them.
fn circles(crate_root: &Path, read: ReadFile) -> Vec<Vec<String>> {
    let tree = module_tree::load(crate_root, read);
    let mut imports = BTreeMap::new();
    for (path, module) in &tree {
        for item in module.used.iter().filter_map(|used| definition(&tree, path, used)) {
            let home = &tree[&item.module].file;
            if *home != module.file {
                imports.entry((&module.file, home)).or_insert(item.name);
            }
        }
    }

    let mut graph = Graph::new();
    let nodes: BTreeMap<_, _> = tree.values().map(|module| (&module.file, graph.add_node(()))).collect();
    for (user, home) in imports.keys() {
        graph.add_edge(nodes[user], nodes[home], ());
    }
    let describe = |circle: Vec<_>| {
        let among =
            imports.iter().filter(|((a, b), _)| circle.contains(&nodes[a]) && circle.contains(&nodes[b]));
        among.map(|((a, b), item)| format!("{} uses {item} of {}", a.display(), b.display())).collect()
    };
    tarjan_scc(&graph).into_iter().filter(|files| files.len() > 1).map(describe).collect()
}

#[test]
fn no_files_import_each_other() {
    let roots = PACKAGES.iter().flat_map(|package| &package.crate_roots);
    let found = roots.flat_map(|root| circles(root, &workspace::read));
    let faults: Vec<_> = found.map(|circle| circle.join("\n") + "\n").collect();
    assert_none("these files import each other", &faults);
}

fn circles_in(files: &[(&str, &str)]) -> Vec<String> {
    let read = |path: &Path| files.iter().find(|(name, _)| path == *name).map(|(_, text)| text.to_string());
    circles(Path::new("lib.rs"), &read).concat()
}

#[test]
fn a_circle_is_found_through_re_exports() {
    let files = [
        ("lib.rs", "mod a; mod b; mod c; mod d; pub use b::B as Renamed; pub use c::*;"),
        ("a.rs", "use crate::Renamed; pub struct A;"),
        ("b/mod.rs", "pub struct B(crate::C);"),
        ("c.rs", "use crate::{a::{self}}; pub struct C(a::A);"),
        ("d.rs", "use crate::a::A;"),
    ];
    let expected = ["a.rs uses B of b/mod.rs", "b/mod.rs uses C of c.rs", "c.rs uses A of a.rs"];
    assert_eq!(circles_in(&files), expected);
}

#[test]
fn a_parent_and_its_child_can_make_a_circle() {
    let parents = [
        "fn f() { child::run() }",
        "fn f() { println!(\"{}\", self::child::run()) }",
        "pub use child::run; fn f() { run() }",
        "use child::*; fn f() { run() }",
        "mod inline { fn f() { super::child::run() } }",
    ];
    for parent in parents {
        let parent = format!("mod child; make!(Shared); {parent}");
        let found =
            circles_in(&[("lib.rs", &parent), ("child.rs", "pub fn run() { super::Shared::new(); }")]);
        assert_eq!(found, ["child.rs uses Shared of lib.rs", "lib.rs uses run of child.rs"], "{parent}");
    }
}

#[test]
fn declarations_re_exports_and_tests_make_no_circle() {
    let parent = "mod child; pub use child::run; pub struct Shared;
        fn f(child: u8, x: X) -> u8 { println!(\"{}\", x.run()); child }
        #[cfg(test)] mod tests { use crate::child::run; }
        #[cfg(test)] fn helper() { child::run() }";
    let found = circles_in(&[("lib.rs", parent), ("child.rs", "use crate::Shared; pub fn run() {}")]);
    assert_eq!(found, [""; 0]);
}
