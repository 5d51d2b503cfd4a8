//! Finds the closed nodes, and folds their content into the digests of their users.
//!
//! Most of what code refers to (types, attribute groups, TBAA) is closed. With that settled once
//! per module, a unit's key takes a few digests per function, and no unit is written to be keyed.

use kiln_digest::{Digest, KeyBuilder};

use crate::error::IndexError;
use crate::{Module, NodeKind, Reference, Template};

pub fn digest_contents(module: &mut Module) -> Result<(), IndexError> {
    let mut contents: Vec<Option<Digest>> = vec![None; module.nodes.len()];
    // Users come after what they use, except round a cycle, whose nodes are never closed.
    for index in post_order(module) {
        let node = &module.nodes[index];
        let is_closed = |reference: &Reference| matches!(reference, Reference::Node(id) if contents[id.0 as usize].is_some());
        if !node.template.text().starts_with("distinct ") && node.template.references().iter().all(is_closed)
        {
            contents[index] = Some(folded(&node.template, &contents));
        } else if matches!(node.kind, NodeKind::Type | NodeKind::Attributes) {
            return Err(IndexError::TypedPointers);
        }
    }
    for (node, content) in module.nodes.iter_mut().zip(&contents) {
        node.content = *content;
        node.template.digest = content.unwrap_or_else(|| folded(&node.template, &contents));
    }
    for template in module.globals.iter_mut().flat_map(|global| global.templates_mut()) {
        template.digest = folded(template, &contents);
    }
    Ok(())
}

fn folded(template: &Template, contents: &[Option<Digest>]) -> Digest {
    let mut key = KeyBuilder::new("folded");
    key.digest(template.digest);
    for (index, reference) in template.references().iter().enumerate() {
        if let Reference::Node(node) = reference
            && let Some(content) = contents[node.0 as usize]
        {
            key.number(index as u64).digest(content);
        }
    }
    key.finish()
}

/// Iterative, since debug information makes chains longer than any stack.
fn post_order(module: &Module) -> Vec<usize> {
    let mut order = Vec::with_capacity(module.nodes.len());
    let mut seen = vec![false; module.nodes.len()];
    let visit = |index: usize| (index, module.nodes[index].template.nodes());
    let mut stack = Vec::new();
    for root in 0..module.nodes.len() {
        if !std::mem::replace(&mut seen[root], true) {
            stack.push(visit(root));
        }
        while let Some((index, operands)) = stack.last_mut() {
            match operands.find(|operand| !std::mem::replace(&mut seen[operand.0 as usize], true)) {
                Some(operand) => stack.push(visit(operand.0 as usize)),
                None => {
                    order.push(*index);
                    stack.pop();
                }
            }
        }
    }
    order
}
