//! Edits that take a module from the target that it was written for to the one being linked.
//! `defaults` is always the text of the toolchain's own empty module for that target.

use std::collections::HashSet;

use crate::module::code_object_version_flag;
use crate::text::{attribute, attribute_group, edit_lines, module_flag, offset, tokens};
use crate::{Error, Gpu, Module};

pub fn set_triple(text: &str, defaults: &str) -> String {
    let is_target = |line: &str| line.starts_with("target ");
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
    edit_lines(text, |line| {
        let (name, mut group) = attribute_group(line)?;
        let foreign = attribute(&group, "target-cpu").is_some_and(|cpu| cpu != gpu.id.processor());
        let features = attribute(&group, "target-features").filter(|_| !foreign).unwrap_or_default();
        let features =
            features.split(',').filter(|feature| !chosen_by_link(feature)).collect::<Vec<_>>().join(",");
        group.retain(|item| {
            !["\"target-cpu\"", "\"target-features\"", "\"amdgpu-no-"].iter().any(|key| item.starts_with(key))
        });
        if allow_inlining {
            group.retain(|item| !["noinline", "optnone"].contains(item));
        }
        let features = format!("\"target-features\"=\"{features}\"");
        // A group may not be empty.
        if group.is_empty() || !features.ends_with("\"\"") {
            group.push(&features);
        }
        Some(format!("attributes {name} = {{ {} }}", group.join(" ")))
    })
}

/// In a whole program only kernels are called from outside. The linker drops unused hidden functions.
pub fn hide_functions(text: &str) -> String {
    let annotations = text.lines().filter(|line| line.starts_with('!') && line.contains("!\"kernel\""));
    let annotated: HashSet<_> =
        annotations.flat_map(|line| tokens(line.split_once('{').unwrap_or_default().1)).collect();
    edit_lines(text, |line| {
        let words = tokens(line.strip_prefix("define ")?);
        let stays = |word: &&str| {
            ["internal", "private", "hidden", "amdgpu_kernel", "ptx_kernel", "spir_kernel"].contains(word)
        };
        if words.iter().any(stays) || annotated.contains(words.iter().find(|word| word.starts_with('@'))?) {
            return None;
        }
        let before_visibility = |word: &str| {
            ["weak", "linkonce", "available_", "dso_"].iter().any(|start| word.starts_with(start))
        };
        let (head, tail) = line.split_at(offset(line, words.iter().find(|word| !before_visibility(word))?));
        Some(format!("{head}hidden {}", tail.strip_prefix("protected ").unwrap_or(tail)))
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
        && text.contains("@llvm.amdgcn.implicitarg.ptr(")
        && text.matches("@__oclc_ABI_version").count() < 2
    {
        return Err(Error::about(&module.name)(format!(
            "it reads implicit arguments as code object version {own} lays them out; \
             compile it with -mcode-object-version={version}"
        )));
    }
    let value = version * 100;
    let text = edit_lines(text, |line| {
        let (head, tail) =
            line.split_once(" constant i32 ").filter(|_| line.starts_with("@__oclc_ABI_version = "))?;
        Some(format!("{head} constant i32 {value}{}", tail.trim_start_matches(|c: char| c.is_ascii_digit())))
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
    let (mut replaced, mut free_number) = (false, 0);
    let text = edit_lines(text, |line| {
        let number: u64 = line.strip_prefix('!')?.split_once(" = ")?.0.parse().ok()?;
        free_number = free_number.max(number + 1);
        module_flag(line).filter(|(name, _)| name.ends_with(name_end))?;
        replaced = true;
        Some(format!("!{number} = !{{{fields}}}"))
    });
    if replaced {
        return text;
    }
    // A named list that is given twice is joined.
    format!("{text}!llvm.module.flags = !{{!{free_number}}}\n!{free_number} = !{{{fields}}}\n")
}
