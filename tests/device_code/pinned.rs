//! What today's planner, jobs and join make of fixed inputs.
//!
//! Results are stored under their inputs and `KEY_VERSION`. If the same inputs come to give another
//! result and the version stays, users go on getting the old one.

use std::fs;
use std::path::Path;

use kiln_amdgpu::{Lowerer, Stage};
use kiln_digest::{Digest, KEY_VERSION, KeyBuilder};
use kiln_harness::{Line, llvm_tool, sandbox};
use kiln_ir::Module;
use kiln_job::{Content, Manifest, Method};
use kiln_link::{Passes, Recipe};
use kiln_plan::{InputModule, PlanSettings, TargetRules};
use object::{Object, ObjectSection, ObjectSymbol, SectionKind};

const PINNED_VERSION: u64 = 3;
const PINNED: [(&str, &str); 9] = [
    ("AMD's units", "0c9a7c6dd8c55b62"),
    ("AMD's units, with function units", "477b213b14c81ebf"),
    ("NVIDIA's units", "3647413c4dda89a7"),
    ("AMD's jobs", "9a659c616326b021"),
    ("LLVM 19's code object, by programs", "c5f6de9417f57178"),
    ("LLVM 19's code object, by library", "226a46566a723d90"),
    ("LLVM 22's code object, by library", "20ca165ac55f0e7b"),
    ("AMD's units, with debug information", "6b9a504f2a945d80"),
    ("LLVM 22's code object, with debug information", "e3343fc1c0e34cb4"),
];

const MODULES: &[&str] = &["kernels.ll", "library.ll"];
const WITH_DEBUG: &[&str] = &["debug.ll"];

/// They are as LLVM prints them, so no toolchain has a say in the units.
fn text(module: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/device_code/pinned").join(module))
        .unwrap()
}

fn units(
    modules: &[&str],
    rules: &'static TargetRules,
    function_units: bool,
    edit: impl Fn(String) -> String,
) -> Digest {
    let input = |&name: &&str| InputModule {
        name: name.into(),
        module: Module::index(name, edit(text(name)).as_bytes()).unwrap().into(),
        lazy: false,
    };
    let plan = kiln_plan::plan(
        &modules.iter().map(input).collect::<Vec<_>>(),
        PlanSettings { optimises_calls: true, neutral_positions: true, rules, function_units },
    )
    .unwrap();
    assert_eq!(plan.has_function_units(), function_units);
    let mut all = KeyBuilder::new("pinned");
    for unit in 0..plan.units.len() {
        all.text(&plan.text(unit)).digest(plan.source(unit).fingerprint);
    }
    all.finish()
}

fn jobs() -> Digest {
    let (toolchain, link) = (Manifest::default().into(), Recipe::for_link("gfx90a"));
    let [compile, generate] =
        [Passes::PerModule, Passes::None].map(|passes| Recipe { passes, ..link.clone() });
    let stages = [false, true]
        .map(|flag| [Stage::Whole { keep_unused: flag }, Stage::Generate { print_clobbers: flag }]);
    let mut all = KeyBuilder::new("pinned");
    for recipe in [&link, &compile, &generate] {
        for method in [Method::Library, Method::Programs] {
            for stage in stages.into_iter().flatten().chain([Stage::Optimise]) {
                let lowerer = Lowerer {
                    converters: kiln_job::Converters::among(&kiln_job::Tool::ALL.into()),
                    toolchain: &toolchain,
                    method,
                    recipe,
                    opt_features: &[],
                };
                all.digest(lowerer.lower(stage, Content::in_memory("".into())).key());
            }
        }
    }
    all.finish()
}

/// Less the linker's own name and version.
fn code_object(modules: &[&str], release: u32, method: &str) -> Digest {
    let sandbox = sandbox!();
    for &module in modules {
        sandbox.write(module, text(module));
        sandbox.run(&Line::new(llvm_tool(release, "opt")).args([module, "-o", &format!("{module}.o")]));
    }
    let options = ["-m", "elf64_amdgpu", "-shared", "-plugin-opt=mcpu=gfx90a", "-plugin-opt=O3", "-o", "out"];
    let line = Line::new(llvm_tool(release, "ld.lld"))
        .args(options)
        .args(modules.iter().map(|name| format!("{name}.o")));
    assert_eq!(sandbox.link(&line.env("KILN_METHOD", method)).assert_route("split").reason, "");
    let bytes = sandbox.read("out");
    let (file, mut all) = (object::File::parse(&bytes[..]).unwrap(), KeyBuilder::new("pinned"));
    for section in file.sections().filter(|section| {
        section.address() > 0
            || section.kind() == SectionKind::Note
            || section.name().unwrap().starts_with(".debug")
    }) {
        all.text(section.name().unwrap()).bytes(section.data().unwrap());
    }
    for symbol in file.symbols() {
        all.text(symbol.name().unwrap()).number(symbol.address());
    }
    all.finish()
}

#[test]
fn the_same_inputs_give_the_same_results_for_as_long_as_the_key_version_stays() {
    let for_nvidia =
        |text: String| text.replace("amdgpu_kernel", "ptx_kernel").replace("\"amdgpu-", "\"nvvm.");
    let found = [
        units(MODULES, &kiln_amdgpu::RULES, false, |text| text),
        units(MODULES, &kiln_amdgpu::RULES, true, |text| text),
        units(MODULES, &kiln_nvptx::RULES, false, for_nvidia),
        jobs(),
        code_object(MODULES, 19, "programs"),
        code_object(MODULES, 19, "library"),
        code_object(MODULES, 22, "library"),
        units(WITH_DEBUG, &kiln_amdgpu::RULES, false, |text| text),
        code_object(WITH_DEBUG, 22, "library"),
    ];
    let found: Vec<_> =
        PINNED.iter().zip(found).map(|((name, _), digest)| (*name, format!("{digest:.16}"))).collect();
    assert!(
        KEY_VERSION == PINNED_VERSION && found.iter().map(|(name, digest)| (*name, &**digest)).eq(PINNED),
        "The same inputs now give other results. Raise KEY_VERSION in crates/model/digest, unless it has been \
         raised since the last release, or only LLVM's packages changed. Then pin the version and these:\n{found:#?}"
    );
}
