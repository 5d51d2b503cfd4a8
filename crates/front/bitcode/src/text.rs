//! Edits to a module's text, and the facts that its header and flags state.

use kiln_ir::line::{MetadataTuple, lines_with, property, string};

/// Each line replaced by what `edit` makes of it, or kept if that is `None`. Line endings are kept.
pub fn edit_lines(text: &str, mut edit: impl FnMut(&str) -> Option<String>) -> String {
    let mut edited = String::with_capacity(text.len());
    for whole in text.split_inclusive('\n') {
        let (line, ending) = whole.split_at(whole.trim_end_matches(['\r', '\n']).len());
        edited.extend([edit(line).as_deref().unwrap_or(line), ending]);
    }
    edited
}

/// The value of `target triple` or `target datalayout`.
pub fn target_property<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    text.lines().filter_map(property).find(|(own, _)| *own == name).map(|(_, value)| value)
}

/// The nodes in a named list of metadata, such as `!llvm.ident`. A list that is given twice is joined.
pub fn listed_nodes<'a>(text: &'a str, list: &str) -> Vec<&'a str> {
    let lists = lines_with(text, list).filter_map(MetadataTuple::parse).filter(|tuple| tuple.name == list);
    lists.flat_map(|tuple| tuple.operands).collect()
}

/// A module flag that holds a number.
pub struct Flag<'a> {
    /// Such as `!3`.
    pub node: &'a str,
    pub name: &'a str,
    pub value: u32,
}

/// The flags whose names end so.
pub fn module_flags<'a>(text: &'a str, name_end: &str) -> Vec<Flag<'a>> {
    let nodes = listed_nodes(text, "!llvm.module.flags");
    let read = |tuple: MetadataTuple<'a>| {
        let [_behaviour, name, value] = tuple.operands[..] else { return None };
        Some(Flag { node: tuple.name, name: string(name)?, value: value.strip_prefix("i32 ")?.parse().ok()? })
    };
    let flags = lines_with(text, name_end).filter_map(MetadataTuple::parse).filter_map(read);
    flags.filter(|flag| nodes.contains(&flag.node) && flag.name.ends_with(name_end)).collect()
}
