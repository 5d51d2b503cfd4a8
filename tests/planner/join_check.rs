//! The join's check, given objects that a faulty planner might have produced.

use kiln_amdgpu::{Lowerer, Stage, UnitObject, join};
use kiln_job::{Content, Manifest, Method};
use kiln_link::Recipe;
use kiln_plan::Renaming;

use crate::workbench::Workbench;

const NO_HIDDEN_ARGUMENTS: &str = "\"amdgpu-no-implicitarg-ptr\"";

fn lower(text: &str) -> Vec<u8> {
    let (toolchain, recipe) = (Manifest::default().into(), Recipe::for_link("gfx90a"));
    let lowerer = Lowerer {
        converters: kiln_job::Converters::among(&kiln_job::Tool::ALL.into()),
        toolchain: &toolchain,
        method: Method::Programs,
        recipe: &recipe,
        opt_features: &[],
    };
    let bench = Workbench::new(19);
    let text = bench.printed(&format!("target triple = \"amdgcn-amd-amdhsa\"\n{text}"));
    bench.job(&lowerer.lower(Stage::Generate { print_clobbers: false }, Content::in_memory(text.into()))).0
}

/// A function that uses registers up to `highest`, and a frame of `frame` bytes.
fn function(highest: &str, frame: u32, section: &str) -> String {
    format!(
        "define hidden void @callee() naked noinline norecurse {section} {{
           %frame = alloca [{frame} x i8], addrspace(5)
           store volatile i8 0, ptr addrspace(5) %frame
           call void asm sideeffect \"\", \"{highest}\"()
           unreachable
         }}\n"
    )
}

fn kernel(name: &str, attributes: &str, body: &str) -> String {
    format!("define amdgpu_kernel void @{name}(ptr %pointer) {attributes} {{\n{body}\nret void\n}}\n")
}

const SCAFFOLD: &str = "section \".kiln.scaffold\"";
const REGISTERS: &str = "~{v99},~{a19},~{s69}";
const LDS: &str = "\"amdgpu-lds-size\"=\"512\"";

fn function_unit() -> Vec<u8> {
    lower(
        &(function(REGISTERS, 64, "")
            + &kernel("__probe_0", &format!("{LDS} {SCAFFOLD}"), "call void @callee()")),
    )
}

fn verdict(objects: &[&[u8]], calls_indirectly: bool) -> Result<(), String> {
    let (renaming, tables) = (Renaming::default(), Default::default());
    let units: Vec<_> = objects
        .iter()
        .map(|bytes| UnitObject {
            tables: &tables,
            bytes,
            renaming: &renaming,
            positions: None,
            calls_indirectly,
            dynamic_lds_address: None,
        })
        .collect();
    join(&units).map(drop).map_err(|refusal| refusal.into_reason().unwrap().to_string())
}

#[test]
fn a_symbol_defined_twice_is_refused() {
    let unit = |name| {
        lower(&format!(
            "define weak_odr hidden void @shared() {{ ret void }}\n{}",
            kernel(name, "", "call void @shared()")
        ))
    };
    let (first, second) = (unit("first"), unit("second"));
    assert_eq!(verdict(&[&first], false), Ok(()));
    assert_eq!(verdict(&[&first, &second], false), Err("two units define `shared`".into()));
}

#[test]
fn a_descriptor_that_misses_anything_of_a_direct_callee_is_refused() {
    let callee = function_unit();
    let check = |registers, frame, attributes: &str| {
        let caller = lower(
            &(function(registers, frame, SCAFFOLD) + &kernel("caller", attributes, "call void @callee()")),
        );
        verdict(&[&caller, &callee], false)
    };
    assert_eq!(check(REGISTERS, 64, LDS), Ok(()));
    for (registers, frame, attributes, missing) in [
        ("~{v91},~{a19},~{s69}", 64, LDS, "VGPRs"),
        ("~{v99},~{a11},~{s69}", 64, LDS, "AGPRs"),
        ("~{v99},~{a19},~{s59}", 64, LDS, "SGPRs"),
        (REGISTERS, 32, LDS, "stack"),
        (REGISTERS, 64, "", "LDS"),
        (REGISTERS, 64, &format!("{LDS} {NO_HIDDEN_ARGUMENTS}"), "hidden arguments"),
    ] {
        assert_eq!(
            check(registers, frame, attributes),
            Err(format!("the kernel `caller` has too little for `callee`: {missing}"))
        );
    }
}

/// Alone in its module, the caller gets a few dozen registers and links without a word.
#[test]
fn a_kernel_that_calls_through_a_pointer_must_cover_what_another_stored() {
    let callee = function_unit();
    let storer = lower(&format!(
        "declare hidden void @callee()\n{}",
        kernel("storer", "", "store ptr @callee, ptr %pointer")
    ));
    let call = kernel("caller", LDS, "%target = load ptr, ptr %pointer\ncall void %target()");
    let covering = function(REGISTERS, 1, SCAFFOLD).replace("@callee", "@any");
    assert_eq!(verdict(&[&lower(&(covering + &call)), &storer, &callee], true), Ok(()));
    assert_eq!(
        verdict(&[&lower(&call), &storer, &callee], true),
        Err("the kernel `caller` has too little for `callee`: VGPRs".into())
    );
}

#[test]
fn a_pointer_in_a_table_is_followed_whatever_the_planner_says() {
    let table = lower("declare hidden void @callee()\n@table = hidden addrspace(1) global ptr @callee");
    let body = "%target = load ptr, ptr addrspace(1) @table\ncall void %target()";
    let caller =
        lower(&format!("@table = external hidden addrspace(1) global ptr\n{}", kernel("caller", LDS, body)));
    assert_eq!(
        verdict(&[&caller, &table, &function_unit()], false),
        Err("the kernel `caller` has too little for `callee`: VGPRs".into())
    );
}
