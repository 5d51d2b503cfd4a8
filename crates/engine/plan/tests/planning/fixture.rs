//! A made-up target, and short ways to write its IR and to read its plans.

use kiln_ir::Module;
use kiln_plan::{InputModule, KnownWords, NumberedPrintf, Plan, PlanSettings, TargetRules};
use kiln_reason::Reason;

pub const TOY: TargetRules = TargetRules {
    work_group: None,
    lds_address_space: 9,
    lds_size_attribute: Some("toy-lds"),
    launch_attributes: &["toy-threads"],
    renames_symbols: true,
    exports_functions: true,
    internalises_hidden: false,
    names_constructors: false,
    spoils_pointer_tables: false,
    fixed_bank: None,
    library_functions: &["__toy_*"],
    formatting_functions: &["say"],
    numbered_printf: Some(NumberedPrintf {
        function: "say",
        allocator: "__say_buffer",
        formats: "toy.formats",
        marker: "no format",
    }),
    whole_program_symbols: &[("*_toy_table", "the toy's table")],
    known: KnownWords {
        intrinsics: &["toy"],
        attachments: &["toy.*"],
        attributes: &["toy-*"],
        lists: &["toy.notes"],
    },
};

/// A definition as LLVM prints it. `body` has one instruction on each line.
pub fn function(header: &str, body: &str) -> String {
    let lines: String = body.lines().map(|line| format!("  {}\n", line.trim())).collect();
    format!("define {header} {{\n{lines}  ret void\n}}\n")
}

pub fn kernel(name: &str, body: &str) -> String {
    function(&format!("toy_kernel void @{name}(ptr %p)"), body)
}

/// The inputs are called `0.o`, `1.o` and so on. One that starts with `; lazy` is in an archive.
pub fn try_plan(rules: &'static TargetRules, function_units: bool, texts: &[&str]) -> Result<Plan, Reason> {
    let input = |(index, text): (usize, &&str)| {
        let name = format!("{index}.o");
        Ok(InputModule {
            module: Module::index(&name, text.as_bytes())?.into(),
            name,
            lazy: text.starts_with("; lazy"),
        })
    };
    let inputs: Vec<InputModule> = texts.iter().enumerate().map(input).collect::<Result<_, Reason>>()?;
    kiln_plan::plan(
        &inputs,
        PlanSettings { optimises_calls: true, neutral_positions: true, function_units, rules },
    )
}

#[track_caller]
pub fn plan(texts: &[&str]) -> Plan {
    try_plan(&TOY, false, texts).unwrap()
}

#[track_caller]
pub fn refusal(texts: &[&str]) -> Reason {
    try_plan(&TOY, false, texts).err().expect("a refusal")
}

pub fn unit_names(plan: &Plan) -> Vec<&str> {
    plan.units.iter().map(|unit| unit.name.as_str()).collect()
}

/// A unit's text, with its symbols' real names and no quotes round them.
#[track_caller]
pub fn text(plan: &Plan, unit: &str) -> String {
    let id = plan.units.iter().position(|other| other.name == unit).expect("a unit of that name");
    String::from_utf8_lossy(&plan.source(id).renaming.apply(plan.text(id).as_bytes())).replace('"', "")
}

/// The line that defines or declares a symbol in a unit.
#[track_caller]
pub fn line(plan: &Plan, unit: &str, symbol: &str) -> String {
    let text = text(plan, unit);
    let is_its = |line: &&str| {
        line.starts_with(&format!("@{symbol} ="))
            || (line.starts_with("de") && line.contains(&format!("@{symbol}(")))
    };
    text.lines().find(is_its).unwrap_or_else(|| panic!("no `{symbol}` in:\n{text}")).to_owned()
}

/// The input from which the plan takes a symbol's definition.
pub fn file_of<'a>(plan: &'a Plan, symbol: &str) -> Option<&'a str> {
    let mut defined = plan.all_ingredients().filter(|ingredient| ingredient.global.contents().is_some());
    defined.find(|ingredient| *ingredient.global.name == *symbol).map(|ingredient| &*ingredient.input.name)
}
