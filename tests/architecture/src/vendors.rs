//! The planner and the pipeline name no vendor. What a target needs reaches them as data or a trait.

use std::path::{Path, PathBuf};

use heck::ToSnakeCase;

use crate::workspace::{self, assert_none};

const GENERIC_CRATES: [&str; 2] = ["crates/engine/plan", "crates/engine/pipeline"];

/// These are inside ordinary words too, such as "ownership", so they count only at a word's start.
const AT_THE_START: [&str; 3] = ["amd", "hip", "hsa"];
const ANYWHERE: [&str; 13] = [
    "amdgpu", "amdgcn", "gfx", "rocm", "ocml", "ockl", "nvidia", "nvptx", "nvvm", "nvlink", "ptx", "cuda",
    "cubin",
];

fn names_a_vendor(line: &str) -> bool {
    let line = line.to_snake_case();
    let words: Vec<_> = line.split('_').collect();
    let is_vendors = |word: &&str| {
        AT_THE_START.iter().any(|name| word.starts_with(name))
            || ANYWHERE.iter().any(|name| word.contains(name))
    };
    let is_processor = |pair: &[&str]| pair[0] == "sm" && pair[1].starts_with(|c: char| c.is_ascii_digit());
    words.iter().any(is_vendors) || words.windows(2).any(is_processor)
}

fn files_under(path: &Path) -> Vec<PathBuf> {
    let on_disk = workspace::root().join(path);
    if on_disk.is_file() {
        return vec![path.into()];
    }
    on_disk
        .read_dir()
        .unwrap()
        .flat_map(|entry| files_under(&path.join(entry.unwrap().file_name())))
        .collect()
}

#[test]
fn the_planner_and_the_pipeline_name_no_vendor() {
    let mut faults = Vec::new();
    for file in GENERIC_CRATES.iter().flat_map(|folder| files_under(Path::new(folder))) {
        let text = workspace::read(&file).unwrap_or_default();
        let lines = (1..).zip(text.lines()).filter(|(_, line)| names_a_vendor(line));
        faults.extend(lines.map(|(number, line)| format!("{}:{number}: {}", file.display(), line.trim())));
    }
    assert_none("these lines name a vendor", &faults);
}

#[test]
fn vendors_are_found_in_words_and_identifiers() {
    let named = [
        "kiln-amdgpu.workspace = true",
        "// as AMD's loader does",
        "Target::NvptxKernel",
        "fn isHipModule()",
        "const MAX_HSA_QUEUES: u8",
        "\"gfx90a\"",
        "-march=sm_90a",
        "@__ockl_get_local_id",
        "libcudart",
    ];
    for line in named {
        assert!(names_a_vendor(line), "{line}");
    }
    for line in ["// ownership of a chip", "let asm_0 = prism_1;", "fn lambda(sm: Small)"] {
        assert!(!names_a_vendor(line), "{line}");
    }
}
