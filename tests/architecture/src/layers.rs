//! Dependencies between the groups of crates point one way.

use std::path::Path;

use crate::workspace::{PACKAGES, assert_none};

/// Each folder, and the folders whose crates it may use besides its own. A row names only rows above
/// it. The programs (`client`, `daemon` and `worker`) and the tests have no row: they may use any
/// crate, and none of these may use them.
const LAYERS: &[(&str, &[&str])] = &[
    ("crates/model", &[]),
    ("proto", &["crates/model"]),
    ("crates/cache", &["crates/model"]),
    ("crates/formats/offload", &["crates/model"]),
    ("crates/engine", &["crates/model", "crates/formats/offload"]),
    ("crates/run", &["crates/model", "crates/engine/ir", "crates/formats/offload"]),
    ("crates/wire", &["crates/model", "proto", "crates/run/toolchain"]),
    ("crates/formats", &["crates/model", "crates/wire/config"]),
    // Not `codeobject` or `inspect`, which check what the targets write.
    ("crates/targets", &["crates/model", "crates/engine", "crates/formats/offload"]),
    (
        "crates/front",
        &["crates/model", "crates/engine/ir", "crates/run/toolchain", "crates/run/process", "crates/formats"],
    ),
];

fn may_use(user: &Path, used: &Path) -> bool {
    match LAYERS.iter().find(|(folder, _)| user.starts_with(folder)) {
        Some((own, others)) => used.starts_with(own) || others.iter().any(|other| used.starts_with(other)),
        None => !user.starts_with("crates"),
    }
}

#[test]
fn dependencies_point_one_way() {
    let mut faults = Vec::new();
    for package in PACKAGES.iter() {
        let refused = package.dependencies.iter().filter(|used| !may_use(&package.folder, used));
        faults.extend(refused.map(|used| format!("{} uses {}", package.folder.display(), used.display())));
    }
    assert_none("the table of layers doesn't allow these", &faults);
}

#[test]
fn each_row_names_only_rows_above_it() {
    for (row, (folder, others)) in LAYERS.iter().enumerate() {
        for other in *others {
            let is_above = LAYERS[..row].iter().any(|(above, _)| Path::new(other).starts_with(above));
            assert!(is_above, "{folder} may use {other}");
        }
    }
}

#[test]
fn a_dependency_the_wrong_way_is_refused() {
    let refused = [
        ("crates/model/job", "crates/engine/ir"),
        ("crates/engine/pipeline", "crates/targets/amdgpu"),
        ("crates/targets/amdgpu", "crates/formats/codeobject"),
        ("crates/front/hcc", "client"),
        ("crates/new/thing", "crates/model/job"),
    ];
    for (user, used) in refused {
        assert!(!may_use(Path::new(user), Path::new(used)), "{user} uses {used}");
    }
    assert!(may_use(Path::new("crates/targets/amdgpu"), Path::new("crates/engine/plan")));
}
