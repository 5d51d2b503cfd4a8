//! The flags that an object was compiled with, as far as its IR shows them. A link's own words don't.

use kiln_ir::{Function, Module, NodeKind};

/// Flags, each with the attributes that clang gives a function for it. Of one group the first that fits counts.
const GROUPS: [&[(&str, &[&str])]; 3] = [
    &[("-O0", &["optnone"]), ("-Oz", &["minsize"]), ("-Os", &["optsize"])],
    &[("-ffast-math", &[r#""no-nans-fp-math"="true""#, r#""no-signed-zeros-fp-math"="true""#])],
    &[("-fgpu-flush-denormals-to-zero", &[r#""denormal-fp-math-f32"="preserve-sign,preserve-sign""#])],
];
const DEBUG_LEVELS: [(&str, &str); 2] =
    [("-g", "emissionKind: FullDebug"), ("-gline-tables-only", "emissionKind: LineTablesOnly")];
/// Functions enough to outvote the few that have such an attribute from their source.
const SAMPLE: usize = 32;

/// `None` if it has no function to tell by.
pub fn of(module: &Module) -> Option<Vec<String>> {
    // Local functions may be a library's, which was compiled otherwise.
    let own = module.globals.iter().filter(|global| !global.linkage.is_local());
    let has = |function: &Function, wanted: &str| module.attributes(function).any(|own| own == wanted);
    let functions = own.filter_map(|global| global.function());
    let sample: Vec<_> = functions
        .filter(|function| function.body.is_some() && !has(function, "alwaysinline"))
        .take(SAMPLE)
        .collect();
    let most_have = |attributes: &[&str]| {
        let having = sample.iter().filter(|function| attributes.iter().all(|wanted| has(function, wanted)));
        2 * having.count() > sample.len()
    };
    let by_attributes =
        GROUPS.iter().filter_map(|group| group.iter().find(|(_, attributes)| most_have(attributes)));

    let compile_unit = module.nodes.iter().find(|node| node.kind == NodeKind::CompileUnit);
    let level = DEBUG_LEVELS
        .iter()
        .find(|(_, kind)| compile_unit.is_some_and(|node| node.template.text().contains(kind)));
    let flags = by_attributes.map(|&(flag, _)| flag).chain(level.map(|&(flag, _)| flag));
    (!sample.is_empty()).then(|| flags.map(String::from).collect())
}
