//! Edits that take a module from the target that it was written for to the one being linked.
//! `defaults` is always the text of the toolchain's own empty module for that target.

use std::collections::HashSet;

use kiln_ir::line::{
    AttributeGroup, GlobalKind, GlobalLine, MetadataTuple, count_token, lines_with, property,
    string_attribute,
};
use kiln_ir::{Class, Token, tokens};

use crate::module::code_object_version_flag;
use crate::text::{edit_lines, module_flags};
use crate::{Error, Gpu, Module};

/// Code that reads this variable suits any code object version.
const ABI_VERSION: &str = "@__oclc_ABI_version";

pub fn set_triple(text: &str, defaults: &str) -> String {
    let is_target = |line: &str| matches!(property(line), Some(("triple" | "datalayout", _)));
    let header: String = defaults.split_inclusive('\n').filter(|line| is_target(line)).collect();
    header + &edit_lines(text, |line| is_target(line).then(String::new))
}

/// A function's own attributes outrank the link's target, so one that named gfx900 would put gfx900
/// instructions into any code object. What was inferred about its implicit arguments (`amdgpu-no-*`)
/// also depends on the target, and is inferred again.
pub fn forget_processor(text: &str, gpu: &Gpu, allow_inlining: bool) -> String {
    let chosen_by_link = |feature: &&str| {
        ["wavefrontsize", "xnack", "sramecc", "ptx"]
            .iter()
            .any(|name| feature.trim_start_matches(['+', '-']).starts_with(name))
    };
    let depends_on_processor =
        |key: &str| matches!(key, "target-cpu" | "target-features") || key.starts_with("amdgpu-no-");
    edit_lines(text, |line| {
        let group = AttributeGroup::parse(line)?;
        let foreign = group.value("target-cpu").is_some_and(|cpu| cpu != gpu.id.processor());
        let features = group.value("target-features").filter(|_| !foreign).unwrap_or_default();
        let features =
            features.split(',').filter(|feature| !chosen_by_link(feature)).collect::<Vec<_>>().join(",");
        let AttributeGroup { name, mut items } = group;
        items.retain(|item| !string_attribute(item).is_some_and(|(key, _)| depends_on_processor(key)));
        if allow_inlining {
            items.retain(|item| !["noinline", "optnone"].contains(item));
        }
        let features = format!("\"target-features\"=\"{features}\"");
        // A group may not be empty.
        if items.is_empty() || !features.ends_with("\"\"") {
            items.push(&features);
        }
        Some(format!("attributes {name} = {{ {} }}", items.join(" ")))
    })
}

/// In a whole program only kernels are called from outside. The linker drops unused hidden functions.
pub fn hide_functions(text: &str) -> String {
    const STAYING: [&str; 6] =
        ["internal", "private", "hidden", "amdgpu_kernel", "ptx_kernel", "spir_kernel"];
    const KERNEL: &str = "!\"kernel\"";
    let tuples = lines_with(text, KERNEL).filter_map(MetadataTuple::parse);
    let operands = tuples.filter(|tuple| tuple.operands.contains(&KERNEL)).flat_map(|tuple| tuple.operands);
    let annotated: HashSet<_> = operands.flat_map(tokens).map(|token| token.text).collect();
    edit_lines(text, |line| {
        let function = GlobalLine::parse(line).filter(|global| global.kind == GlobalKind::Define)?;
        if function.has_any(&STAYING) || annotated.contains(function.name.text) {
            return None;
        }
        let before_visibility = |word: &str| {
            ["weak", "linkonce", "available_", "dso_"].iter().any(|start| word.starts_with(start))
        };
        let next = function.words.iter().find(|word| !before_visibility(word.text))?;
        let (head, tail) = line.split_at(next.start);
        let tail = if next.text == "protected" { line[next.end()..].trim_start() } else { tail };
        Some(format!("{head}hidden {tail}"))
    })
}

pub fn set_code_object_version(
    module: &Module,
    text: &str,
    version: u32,
    defaults: &str,
) -> Result<String, Error> {
    // Version 5 moved the implicit arguments.
    if let Some(own) = module.code_object_version().filter(|own| (*own >= 5) != (version >= 5))
        && count_token(text, "@llvm.amdgcn.implicitarg.ptr") > 0
        && count_token(text, ABI_VERSION) < 2
    {
        return Err(Error::about(&module.name)(format!(
            "it reads implicit arguments as code object version {own} lays them out; \
             compile it with -mcode-object-version={version}"
        )));
    }
    let value = version * 100;
    let text = edit_lines(text, |line| {
        let variable = line.starts_with(ABI_VERSION).then(|| GlobalLine::parse(line))??;
        let mut triples = variable.words.windows(3).filter(|_| variable.name.text == ABI_VERSION);
        let old = triples.find(|words| words[0].text == "constant" && words[1].text == "i32")?[2];
        old.text.parse::<u32>().ok()?;
        Some(format!("{}{value}{}", &line[..old.start], &line[old.end()..]))
    });
    let name = code_object_version_flag(defaults).map_or("amdgpu_code_object_version", |(name, _)| name);
    Ok(set_flag(&text, "_code_object_version", &format!("i32 1, !\"{name}\", i32 {value}")))
}

/// libdevice asks the module whether to flush denormal numbers.
pub fn flush_in_libdevice(text: &str) -> String {
    set_flag(text, "nvvm-reflect-ftz", "i32 4, !\"nvvm-reflect-ftz\", i32 1")
}

/// Replaces the module flag whose name ends so, or adds one.
fn set_flag(text: &str, name_end: &str, fields: &str) -> String {
    let flags = module_flags(text, name_end);
    if !flags.is_empty() {
        return edit_lines(text, |line| {
            let node = defined_node(line)?.text;
            flags.iter().any(|flag| flag.node == node).then(|| format!("{node} = !{{{fields}}}"))
        });
    }
    let numbers = text.lines().filter_map(|line| defined_node(line)?.name().parse::<u64>().ok());
    let free_number = numbers.max().map_or(0, |highest| highest + 1);
    // A named list that is given twice is joined.
    format!("{text}!llvm.module.flags = !{{!{free_number}}}\n!{free_number} = !{{{fields}}}\n")
}

fn defined_node(line: &str) -> Option<Token<'_>> {
    tokens(line).next().filter(|first| first.class == Class::Metadata && first.start == 0)
}
