//! The index of IR text, against what LLVM itself makes of the same text.

use fastrand::Rng;
use kiln_ir::Module;
use kiln_plan::{InputModule, PlanSettings};

use crate::workbench::{Workbench, input, seeds};

const TARGET: &str = "target triple = \"amdgcn-amd-amdhsa\"\n";

/// Has a numbered type in every place where one could be taken for the value of the same number.
const NUMBERED_TYPES: &str = r#"
%0 = type { i32, i32 }
%1 = type { %0, [2 x %0] }
@table = internal addrspace(4) constant [1 x %0] [%0 { i32 1, i32 2 }]
@lds = internal addrspace(3) global %1 undef
@slot = protected addrspace(1) global ptr @pair
@llvm.used = appending global [1 x ptr] [ptr @pair], section "llvm.metadata"
define internal %0 @pair(i32 %0, %0 %1, ptr addrspace(5) byval(%1) %2) noinline {
  %4 = insertvalue %0 %1, i32 %0, 0
  %5 = add i32 %0, %0
  %6 = icmp eq i32 %5, %0, !annotation !0
  br i1 %6, label %7, label %8
7:
  br label %8
8:
  %9 = phi %0 [ %1, %3 ], [ %4, %7 ]
  %10 = select i1 %6, %0 %1, %0 %9
  ret %0 %10
}
define amdgpu_kernel void @kernel(ptr %0, i32 %1) {
  %3 = alloca %1, addrspace(5)
  %4 = getelementptr inbounds %1, ptr %0, i32 %1, i32 1
  %5 = load %0, ptr addrspace(4) @table
  %6 = call %0 @pair(i32 %1, %0 %5, ptr addrspace(5) byval(%1) %3)
  store %0 %6, ptr %0
  store %0 zeroinitializer, ptr addrspace(3) @lds
  store atomic i32 %1, ptr %0 monotonic, align 4
  %7 = zext i32 %1 to i64
  %8 = insertvalue { %0, %1 } undef, %0 %6, 0
  call void asm sideeffect "; %0 @slot #1", "v"(i32 %1), !srcloc !1
  ret void
}
!0 = !{!"a, b"}
!1 = !{i64 99}
"#;

fn unit_texts(inputs: &[InputModule], function_units: bool) -> Vec<String> {
    let Ok(plan) = kiln_plan::plan(
        inputs,
        PlanSettings {
            optimises_calls: true,
            neutral_positions: false,
            function_units,
            rules: &kiln_amdgpu::RULES,
        },
    ) else {
        return Vec::new();
    };
    (0..plan.units.len()).map(|unit| plan.text(unit)).collect()
}

#[test]
fn numbered_types_are_told_from_numbered_values() {
    let bench = Workbench::new(19);
    let units = unit_texts(&[input("a", &bench.printed(&[TARGET, NUMBERED_TYPES].concat()), false)], false);
    assert_eq!(units.len(), 3);
    for text in &units {
        bench.write("unit.ll", text);
        bench.run("llvm-as", ["unit.ll"]);
    }
    let all = units.concat();
    assert!(all.contains("\"; %0 @slot #1\"") && !all.contains("srcloc"), "{all}");
}

#[test]
fn damaged_text_is_refused_or_indexed_without_a_panic() {
    let original = Workbench::new(19).printed(&[TARGET, NUMBERED_TYPES].concat());
    let (mut refused, mut planned) = (0, 0);
    for seed in seeds(4000) {
        let (mut rng, mut text) = (Rng::with_seed(seed), original.clone());
        for _ in 0..rng.usize(1..4) {
            let (at, from) = (rng.usize(..text.len()), rng.usize(..original.len() - 40));
            match rng.usize(..5) {
                0 => text.truncate(at + 1),
                1 => text[at] = *rng.choice(b"\"%@!#(){}[]<>,;=\\\n 0x").unwrap(),
                2 => drop(text.drain(at + 1..text.len().min(at + rng.usize(2..30)))),
                3 => drop(text.splice(at..at, "é".bytes())),
                _ => drop(text.splice(at..at, original[from..from + rng.usize(1..40)].iter().copied())),
            }
        }
        match Module::index("a", &text) {
            Ok(module) => {
                planned +=
                    unit_texts(&[InputModule { name: "a".into(), module: module.into(), lazy: false }], true)
                        .len()
                        .min(1)
            }
            Err(_) => refused += 1,
        }
    }
    assert!(refused > 0 && planned > 0, "{refused} refused, {planned} planned");
}

fn random_type(rng: &mut Rng, depth: u32) -> String {
    const SCALARS: [&str; 13] = [
        "i1",
        "i8",
        "i16",
        "i24",
        "i32",
        "i64",
        "i128",
        "half",
        "float",
        "double",
        "ptr",
        "ptr addrspace(3)",
        "ptr addrspace(1)",
    ];
    let scalar = SCALARS[rng.usize(..SCALARS.len())];
    let fields = |rng: &mut Rng| {
        (0..rng.usize(1..4)).map(|_| random_type(rng, depth - 1)).collect::<Vec<_>>().join(", ")
    };
    match rng.usize(..if depth == 0 { 2 } else { 5 }) {
        0 => scalar.into(),
        1 => format!("<{} x {scalar}>", rng.usize(1..9)),
        2 => format!("{{ {} }}", fields(rng)),
        3 => format!("<{{ {} }}>", fields(rng)),
        _ => format!("[{} x {}]", rng.usize(1..5), random_type(rng, depth - 1)),
    }
}

/// LDS addresses rest on these sizes.
#[test]
fn sizes_and_alignments_are_llvms() {
    for llvm in [19, 22] {
        let mut rng = Rng::with_seed(llvm.into());
        let mut text = TARGET.to_owned();
        for n in 0..300 {
            let value_type = random_type(&mut rng, 3);
            text += &format!("%t{n} = type {{ {value_type} }}\n@v{n} = global %t{n} undef\n");
            text += &format!(
                "@size{n} = global i64 ptrtoint (ptr getelementptr (%t{n}, ptr null, i32 1) to i64)\n"
            );
            text += &format!(
                "@align{n} = global i64 ptrtoint (ptr getelementptr ({{ i8, %t{n} }}, ptr null, i32 0, i32 1) to i64)\n"
            );
        }
        let bench = Workbench::new(llvm);
        bench.write("types.ll", text);
        let module =
            Module::index("types", &bench.run("opt", ["-S", "-passes=globalopt", "types.ll"])).unwrap();
        assert_eq!(module.globals.len(), 900);
        for globals in module.globals.chunks(3) {
            let number = |index: usize| globals[index].contents().unwrap().text().parse::<u64>().unwrap();
            let layout = module.layout(&globals[0].variable().unwrap().value_type).unwrap();
            assert_eq!(
                (layout.size, layout.alignment),
                (number(1), number(2)),
                "{} on LLVM {llvm}",
                globals[0].name
            );
        }
    }
}
