//! Executes what the planner cuts. It is not tied to a target, so it can cut programs for this CPU.

use std::process::Command;

use kiln_harness::{stdout, succeed};
use kiln_plan::{InputModule, KnownWords, Plan, PlanSettings, TargetRules};
use kiln_relocatable::Object;

use crate::generator::{FIRST_LAZY_FILE, Generator, KERNEL_SECTION, KERNELS};
use crate::workbench::{Workbench, input, seeds};

/// Its objects are ELF, and lld links them, as AMDGPU's.
const HOST_RULES: TargetRules = TargetRules {
    known: KnownWords { intrinsics: &[], attachments: &[], attributes: &[], lists: &[] },
    ..kiln_amdgpu::RULES
};

#[test]
fn random_programs_print_the_same_when_split() {
    let mut most_units = 0;
    for seed in seeds(6) {
        let bench = Workbench::new([22, 19, 15][seed as usize % 3]);
        let level = ["-O2", "-O0"][seed as usize / 3 % 2];
        let inputs = compile(&bench, &Generator::new(seed).files(), level);
        let stock = inputs.iter().map(|input| {
            if input.lazy { ["--start-lib", &input.name, "--end-lib"].to_vec() } else { vec![&*input.name] }
        });
        let expected = link_and_run(&bench, &stock.flatten().collect::<Vec<_>>());

        let plan = kiln_plan::plan(
            &inputs,
            PlanSettings {
                optimises_calls: true,
                neutral_positions: false,
                function_units: false,
                rules: &HOST_RULES,
            },
        );
        let plan = plan.unwrap_or_else(|reason| panic!("seed {seed} was not split: {reason}"));
        let objects: Vec<String> = (0..plan.units.len()).map(|unit| lower(&bench, &plan, unit)).collect();
        assert_eq!(
            link_and_run(&bench, &objects.iter().map(String::as_str).collect::<Vec<_>>()),
            expected,
            "seed {seed}"
        );
        most_units = most_units.max(objects.len());
    }
    assert!(most_units > KERNELS, "no program was cut into more than {most_units} units");
}

fn compile(bench: &Workbench, files: &[String], level: &str) -> Vec<InputModule> {
    let flags = [
        "-c",
        "-flto",
        "-fPIC",
        "-fvisibility=hidden",
        "-fno-rtti",
        "-fno-exceptions",
        "-fno-threadsafe-statics",
        "-w",
        level,
    ];
    let compile_one = |(index, source): (usize, &String)| {
        let name = format!("{index}.bc");
        bench.write("file.cpp", source);
        bench.run("clang++", flags.iter().copied().chain(["file.cpp", "-o", &name]));
        let text = String::from_utf8(bench.run("llvm-dis", [&name, "-o", "-"])).unwrap();
        input(
            &name,
            &bench.printed(&text.replace(&format!("section \"{KERNEL_SECTION}\""), "\"kernel\"")),
            index >= FIRST_LAZY_FILE,
        )
    };
    files.iter().enumerate().map(compile_one).collect()
}

fn lower(bench: &Workbench, plan: &Plan, unit: usize) -> String {
    bench.write("unit.ll", plan.text(unit));
    bench.run("clang", ["-c", "-O2", "-fPIC", "-w", "unit.ll", "-o", "unit.o"]);
    let (bytes, renaming) = (bench.read("unit.o"), plan.source(unit).renaming);
    let mut object = Object::read(&bytes).unwrap();
    for symbol in &mut object.symbols {
        symbol.name = renaming.apply(&symbol.name).into_owned().into();
    }
    let name = format!("unit-{unit}.o");
    bench.write(&name, object.write());
    name
}

/// The library's exported symbols, and what its kernels return when each is called three times.
fn link_and_run(bench: &Workbench, inputs: &[&str]) -> (Vec<String>, String) {
    bench.run("ld.lld", ["-shared", "-o", "libkernels.so"].iter().chain(inputs));
    if !bench.path("main").exists() {
        let declarations: String =
            (0..KERNELS).map(|k| format!("unsigned long kernel{k}(unsigned long);\n")).collect();
        let calls: String =
            (0..KERNELS * 3).map(|n| format!("printf(\"%lu\\n\", kernel{}({n}));\n", n % KERNELS)).collect();
        bench.write(
            "main.c",
            format!("int printf(const char*, ...);\n{declarations}int main() {{\n{calls}}}\n"),
        );
        bench.run(
            "clang",
            [
                "main.c",
                "-L.",
                "-lkernels",
                "-Wl,--allow-shlib-undefined,-rpath,$ORIGIN",
                "-lstdc++",
                "-o",
                "main",
            ],
        );
    }
    let exports =
        bench.run("llvm-nm", ["--dynamic", "--defined-only", "--just-symbol-name", "libkernels.so"]);
    (
        String::from_utf8(exports).unwrap().lines().map(String::from).collect(),
        stdout(&succeed(&mut Command::new(bench.path("main")))),
    )
}
