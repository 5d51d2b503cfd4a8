//! What metadata and attribute groups say about symbols.

use crate::known::{STRING_ATTRIBUTES, is_listed};
use crate::lex::{split_brackets, split_list, split_words};
use crate::{GlobalId, Kind, Module, Node, NodeId, NodeKind, attribute_key};

pub fn find(module: &mut Module) {
    find_mentions(module);
    let kernel_groups = read_attributes(module);
    mark_kernels(module, &kernel_groups);
}

fn of_kind(nodes: &[Node], kind: NodeKind) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> {
    let numbered = nodes.iter().enumerate().map(|(index, node)| (NodeId(index as u32), node));
    numbered.filter(move |(_, node)| node.kind == kind)
}

/// Few modules have any. LLVM numbers a node before its operands, so a second round is the last.
fn find_mentions(module: &mut Module) {
    loop {
        let known = module.mentions.len();
        for (id, node) in of_kind(&module.nodes, NodeKind::Metadata).rev() {
            let own = node.template.globals().next().map(|(global, _)| global);
            let inherited =
                || node.template.nodes().find_map(|operand| module.mentions.get(&operand).copied());
            if let Some(global) = own.or_else(inherited) {
                module.mentions.entry(id).or_insert(global);
            }
        }
        if module.mentions.len() == known {
            return;
        }
    }
}

/// Returns the groups that mark a kernel.
fn read_attributes(module: &mut Module) -> Vec<NodeId> {
    let mut kernel_groups = Vec::new();
    for (id, node) in of_kind(&module.nodes, NodeKind::Attributes) {
        let words: Vec<Box<str>> = split_words(node.attributes()).map(Into::into).collect();
        for key in words.iter().filter_map(|word| attribute_key(word)) {
            if key == "kernel" {
                kernel_groups.push(id);
            } else if let Some(groups) = module.unlisted_attributes.get_mut(key) {
                groups.push(id);
            } else if !is_listed(STRING_ATTRIBUTES, key) {
                module.unlisted_attributes.insert(key.into(), vec![id]);
            }
        }
        module.attribute_words.insert(id, words);
    }
    kernel_groups
}

/// Where a target has no calling convention for kernels, an attribute marks them, or an entry of a
/// named list: `!{ptr @name, !"kernel", i32 1}`.
fn mark_kernels(module: &mut Module, kernel_groups: &[NodeId]) {
    let annotated = |entry: &NodeId| {
        let template = &module.node(*entry).template;
        let (global, _) = template.globals().next()?;
        let operands = split_list(split_brackets(template.text().strip_prefix('!')?)?.0);
        operands.windows(2).any(|pair| pair == ["!\"kernel\"", "i32 1"]).then_some(global)
    };
    let entries = module.named_metadata.iter().flat_map(|list| &list.operands);
    for GlobalId(index) in entries.filter_map(annotated).collect::<Vec<_>>() {
        if let Kind::Function(function) = &mut module.globals[index as usize].kind {
            function.is_kernel = true;
        }
    }
    for global in &mut module.globals {
        if let Kind::Function(function) = &mut global.kind {
            function.is_kernel |= function.attributes.is_some_and(|group| kernel_groups.contains(&group));
        }
    }
}
