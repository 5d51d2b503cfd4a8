//! Collects a unit's text, and numbers the types, attributes and metadata that it refers to.

use std::collections::VecDeque;

use foldhash::HashMap;
use kiln_digest::Digest;
use kiln_ir::{GlobalId, Module, Node, NodeKind, Reference, Template, Use};

use crate::metadata::Located;

/// The modules that a text is drawn from, and what it calls their globals.
pub trait Origins {
    fn module(&self, index: usize) -> &Module;

    fn operand(&self, module: usize, global: GlobalId, usage: Use) -> String;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Text,
    /// Digests in place of templates, and nothing for closed nodes: their users' digests cover them.
    Fingerprint,
}

#[derive(PartialEq, Eq, Hash)]
enum Identity {
    Closed(Digest),
    Open(Located),
}

pub struct Sink<'a> {
    origins: &'a dyn Origins,
    mode: Mode,
    out: String,
    /// Definitions that are complete already.
    trailer: String,
    numbers: HashMap<Identity, usize>,
    next_number: usize,
    unwritten: VecDeque<(Located, String)>,
    /// For each compile unit, the debug information of its variables that are defined here.
    debug_variables: HashMap<Located, Vec<String>>,
}

/// A type is named after its structure, so equal types from different modules become one, as they
/// do in the stock link.
fn type_name(content: Digest) -> String {
    format!("%t{content:.24}")
}

/// A type's name, or an attribute group's attributes.
pub fn spelt_out(node: &Node) -> String {
    match (node.kind, node.content) {
        (NodeKind::Type, Some(content)) => type_name(content),
        _ => node.attributes().to_owned(),
    }
}

impl<'a> Sink<'a> {
    pub fn new(origins: &'a dyn Origins, mode: Mode) -> Self {
        let (out, trailer, numbers, unwritten, debug_variables) = Default::default();
        Self { origins, mode, out, trailer, numbers, next_number: 0, unwritten, debug_variables }
    }

    fn module(&self, index: usize) -> &'a Module {
        self.origins.module(index)
    }

    pub fn text(&mut self, text: &str) {
        self.out.push_str(text);
    }

    pub fn template(&mut self, module: usize, template: &Template) {
        let mut names = Vec::new();
        for reference in template.references() {
            match *reference {
                Reference::Global(global, usage) => names.push(self.origins.operand(module, global, usage)),
                Reference::Node(node)
                    if self.mode == Mode::Fingerprint && self.module(module).node(node).content.is_some() => {
                }
                Reference::Node(node) => names.push(self.node((module, node))),
            }
        }
        match self.mode {
            Mode::Text => template.fill(&names, &mut self.out),
            Mode::Fingerprint => self.out.push_str(&format!("<{}|{}>", template.digest(), names.join(" "))),
        }
    }

    /// What [`Self::template`] would write.
    pub fn filled(&mut self, module: usize, template: &Template) -> String {
        let start = self.out.len();
        self.template(module, template);
        self.out.split_off(start)
    }

    /// The node's name here. It is written later.
    pub fn node(&mut self, located: Located) -> String {
        let module = self.module(located.0);
        let node = module.node(located.1);
        let identity = node.content.map_or(Identity::Open(located), Identity::Closed);
        let number = *self.numbers.entry(identity).or_insert(self.next_number);
        let name = match (node.kind, node.content) {
            (NodeKind::Type, Some(content)) => type_name(content),
            (NodeKind::Attributes, _) => format!("#{number}"),
            _ => format!("!{number}"),
        };
        if number == self.next_number {
            self.next_number += 1;
            self.unwritten.push_back((located, name.clone()));
            if let Some(&compile_unit) = module.compile_unit_of.get(&located.1) {
                self.node((located.0, compile_unit));
                self.debug_variables.entry((located.0, compile_unit)).or_default().push(name.clone());
            }
        }
        name
    }

    pub fn new_node(&mut self, text: &str) -> String {
        let name = format!("!{}", self.next_number);
        self.next_number += 1;
        self.trailer.push_str(&format!("{name} = {text}\n"));
        name
    }

    pub fn finish(mut self, mut header: String) -> String {
        let mut compile_units = Vec::new();
        let mut globals = std::mem::take(&mut self.out);
        while let Some((located, name)) = self.unwritten.pop_front() {
            let node = self.module(located.0).node(located.1);
            self.template(located.0, &node.template);
            let definition = std::mem::take(&mut self.out);
            match node.kind {
                // The parser needs a type's size before the first instruction that uses it.
                NodeKind::Type => header.extend([&name, " = ", &definition, "\n"]),
                NodeKind::Attributes => globals.extend(["attributes ", &name, " = ", &definition, "\n"]),
                NodeKind::Metadata | NodeKind::Debug => globals.extend([&name, " = ", &definition, "\n"]),
                NodeKind::CompileUnit => compile_units.push((located, name, definition)),
            }
        }
        for (located, name, definition) in &compile_units {
            let variables = self.debug_variables.remove(located).unwrap_or_default().join(", ");
            globals.push_str(&format!(
                "{name} = {definition}, globals: !{{{variables}}})\n!llvm.dbg.cu = !{{{name}}}\n"
            ));
        }
        [header, globals, self.trailer].concat()
    }
}
