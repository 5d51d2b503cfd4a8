//! Finds the closed nodes, and folds their content into the digests of their users.
//!
//! Most of what code refers to (types, attribute groups, TBAA) is closed. With that settled once
//! per module, a unit's key takes a few digests per function, and no unit is written to be keyed.
//! But a node with a place in the source is left out of its users' digests, as a unit may write it with another.

use kiln_digest::{Digest, KeyBuilder};

use crate::error::IndexError;
use crate::{Module, NodeKind, Reference, Template};

pub fn digest_contents(module: &mut Module) -> Result<(), IndexError> {
    let mut settled: Vec<Option<Digest>> = vec![None; module.nodes.len()];
    // Users come after what they use, except round a cycle, whose nodes are never closed.
    for index in post_order(module) {
        let node = &module.nodes[index];
        let references = node.template.references();
        let is_closed = !node.template.text().starts_with("distinct ")
            && node.template.globals().next().is_none()
            && node.template.nodes().all(|operand| module.node(operand).content.is_some());
        if !is_closed && matches!(node.kind, NodeKind::Type | NodeKind::Attributes) {
            return Err(IndexError::TypedPointers);
        }
        let is_placed = node.place.is_unknown
            || node.place.scope.is_some()
            || references.iter().any(|reference| match *reference {
                Reference::Global(..) => false,
                Reference::Node(operand) => is_closed && module.node(operand).is_placed,
                Reference::Line(_) | Reference::Text(_) | Reference::Checksum(_) => true,
            });
        let content = is_closed.then(|| folded(&node.template, &settled));
        let content = content.map(|own| if is_placed { with_places(module, references, own) } else { own });
        settled[index] = content.filter(|_| !is_placed);
        (module.nodes[index].content, module.nodes[index].is_placed) = (content, is_placed);
    }
    for (node, content) in module.nodes.iter_mut().zip(&settled) {
        node.template.digest = content.unwrap_or_else(|| folded(&node.template, &settled));
    }
    for template in module.globals.iter_mut().flat_map(|global| global.templates_mut()) {
        template.digest = folded(template, &settled);
    }
    Ok(())
}

/// The content of a closed node that is placed.
fn with_places(module: &Module, references: &[Reference], folded: Digest) -> Digest {
    let mut key = KeyBuilder::new("placed");
    key.digest(folded);
    for reference in references {
        match *reference {
            Reference::Line(line) => _ = key.number(line.into()),
            Reference::Text(text) | Reference::Checksum(text) => _ = key.bytes(module.text(text)),
            Reference::Node(node) => _ = module.node(node).content.map(|content| key.digest(content)),
            Reference::Global(..) => {}
        }
    }
    key.finish()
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
