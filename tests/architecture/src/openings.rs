//! Each library opens with its job and its invariants, and no package can be published.

use std::path::PathBuf;

use crate::workspace::{self, PACKAGES, Package, assert_none};

fn lacks(package: &Package, library: Option<&str>) -> Option<&'static str> {
    if package.publishable {
        return Some("`publish = false`");
    }
    let comment = library?.lines().map_while(|line| line.strip_prefix("//!"));
    let lines: Vec<_> = comment.map(str::trim).filter(|line| !line.is_empty()).collect();
    let is_text = |line: Option<&&str>| line.is_some_and(|line| !line.starts_with('#'));
    let heading = lines.iter().position(|line| line.trim_start_matches('#') == " Invariants");
    if !is_text(lines.first()) {
        Some("a doc comment that starts with its job")
    } else if !heading.is_some_and(|heading| is_text(lines.get(heading + 1))) {
        Some("an `# Invariants` section in its opening comment")
    } else {
        None
    }
}

#[test]
fn each_crate_is_private_and_opens_with_its_job_and_invariants() {
    let fault = |package: &Package| {
        let library = package.library.as_deref().map(|file| workspace::read(file).unwrap());
        Some(format!("{} lacks {}", package.folder.display(), lacks(package, library.as_deref())?))
    };
    assert_none("these crates are incomplete", &PACKAGES.iter().filter_map(fault).collect::<Vec<_>>());
}

#[test]
fn an_incomplete_crate_is_refused() {
    let package = |publishable| Package {
        folder: PathBuf::new(),
        publishable,
        library: None,
        crate_roots: Vec::new(),
        dependencies: Vec::new(),
    };
    let complete = "//! Adds.\n//!\n//! # Invariants\n//!\n//! - No I/O.\n\nmod add;";
    assert_eq!(lacks(&package(false), Some(complete)), None);
    assert_eq!(lacks(&package(true), Some(complete)), Some("`publish = false`"));
    let incomplete = [
        "mod add;",
        "//! Adds.",
        "//! # Invariants\n//! - No I/O.",
        "//! Adds.\n//! # Invariants\n\nmod add;",
        "//! Adds.\nmod add;\n//! # Invariants\n//! - No I/O.",
    ];
    for library in incomplete {
        assert!(lacks(&package(false), Some(library)).is_some(), "{library}");
    }
}
