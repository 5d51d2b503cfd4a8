//! Collects a unit's text, and numbers the types, attributes and metadata that it refers to.

use std::borrow::Cow;
use std::fmt::Write;

use foldhash::HashMap;
use kiln_digest::Digest;
use kiln_ir::{GlobalId, Module, Node, NodeKind, Reference, Template, Use, escape};

use crate::metadata::Located;
use crate::positions::{Neutraliser, Positions};

/// The modules that a text is drawn from, and what it calls their globals.
pub trait Origins {
    fn module(&self, index: usize) -> &Module;

    fn operand(&self, module: usize, global: GlobalId, usage: Use) -> Cow<'_, str>;
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Text,
    /// Digests in place of templates, and nothing for settled nodes: their users' digests cover them.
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
    /// The nodes that have been given a name, in that order.
    named: Vec<(Located, String)>,
    neutraliser: Option<Neutraliser<'a>>,
    /// For each compile unit, the debug information of its variables that are defined here.
    debug_variables: HashMap<Located, Vec<String>>,
}

/// A type is named after its structure, so equal types from different modules become one, as they
/// do in the stock link.
fn type_name(content: Digest) -> String {
    format!("%t{content:.24}")
}

fn name(node: &Node, number: usize) -> String {
    match (node.kind, node.content) {
        (NodeKind::Type, Some(content)) => type_name(content),
        (NodeKind::Attributes, _) => format!("#{number}"),
        _ => format!("!{number}"),
    }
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
        let (out, trailer, numbers, named, neutraliser, debug_variables) = Default::default();
        Self { origins, mode, out, trailer, numbers, next_number: 0, named, neutraliser, debug_variables }
    }

    fn module(&self, index: usize) -> &'a Module {
        self.origins.module(index)
    }

    pub fn text(&mut self, text: &str) {
        self.out.push_str(text);
    }

    pub fn template(&mut self, module: usize, template: &Template) {
        self.fill(module, template, None);
    }

    fn passes_over(&self, node: &Node) -> bool {
        self.mode == Mode::Fingerprint && node.is_settled()
    }

    /// `owner` is the node whose template it is.
    fn fill(&mut self, index: usize, template: &Template, owner: Option<&Node>) {
        let (module, mut names) = (self.module(index), Vec::new());
        for reference in template.references() {
            names.push(match (*reference, self.neutraliser.as_mut().zip(owner)) {
                (Reference::Line(line), Some((neutral, node))) => {
                    neutral.line(module, node, line).to_string().into()
                }
                (Reference::Text(text), Some((neutral, _))) => neutral.text(module, text).into(),
                (Reference::Checksum(digits), Some((neutral, _))) => neutral.checksum(module, digits).into(),
                (Reference::Line(line), None) => line.to_string().into(),
                (Reference::Text(text) | Reference::Checksum(text), None) => {
                    format!("\"{}\"", escape(module.text(text))).into()
                }
                (Reference::Global(global, usage), _) => self.origins.operand(index, global, usage),
                (Reference::Node(node), _) => {
                    if self.passes_over(module.node(node)) {
                        continue;
                    }
                    self.node((index, node)).into()
                }
            });
        }
        match self.mode {
            Mode::Text => template.fill(&names, &mut self.out),
            Mode::Fingerprint => {
                _ = write!(self.out, "<{}|", template.digest());
                for (index, name) in names.iter().enumerate() {
                    self.out.extend([if index == 0 { "" } else { " " }, name]);
                }
                self.out.push('>');
            }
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
        name(self.module(located.0).node(located.1), self.number(located))
    }

    fn number(&mut self, located: Located) -> usize {
        let module = self.module(located.0);
        let node = module.node(located.1);
        let identity = node.content.map_or(Identity::Open(located), Identity::Closed);
        let number = *self.numbers.entry(identity).or_insert(self.next_number);
        if number == self.next_number {
            self.next_number += 1;
            self.named.push((located, name(node, number)));
            if let Some(&compile_unit) = module.compile_unit_of.get(&located.1) {
                self.number((located.0, compile_unit));
                self.debug_variables.entry((located.0, compile_unit)).or_default().push(name(node, number));
            }
        }
        number
    }

    pub fn new_node(&mut self, text: &str) -> String {
        let name = format!("!{}", self.next_number);
        self.next_number += 1;
        self.trailer.push_str(&format!("{name} = {text}\n"));
        name
    }

    fn nodes(&self) -> impl Iterator<Item = (&'a Module, &'a Node)> {
        self.named.iter().map(|&((module, node), _)| (self.module(module), self.module(module).node(node)))
    }

    /// Whether what is written so far refers to any.
    pub fn has_debug_information(&self) -> bool {
        self.nodes().any(|(_, node)| node.kind == NodeKind::Debug && !node.is_settled())
    }

    /// Names all that the named nodes lead to.
    fn name_operands(&mut self) {
        let mut next = 0;
        while let Some(&((index, node), _)) = self.named.get(next) {
            let module = self.module(index);
            for operand in module.node(node).template.nodes() {
                if !self.passes_over(module.node(operand)) {
                    self.number((index, operand));
                }
            }
            next += 1;
        }
    }

    pub fn finish(mut self, header: String) -> String {
        self.name_operands();
        self.write_nodes(header)
    }

    /// Writes neutral positions, unless the text has none or there is one that can't be replaced.
    pub fn finish_neutrally(mut self, header: String) -> (String, Option<Positions>) {
        self.name_operands();
        if self.nodes().any(|(_, node)| node.is_placed) {
            self.neutraliser = Neutraliser::new(self.nodes());
        }
        (self.write_nodes(header), self.neutraliser.map(Neutraliser::finish))
    }

    fn write_nodes(&mut self, mut header: String) -> String {
        let mut compile_units = Vec::new();
        let mut globals = std::mem::take(&mut self.out);
        for (located, name) in std::mem::take(&mut self.named) {
            let node = self.module(located.0).node(located.1);
            self.fill(located.0, &node.template, Some(node));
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
        [header, globals, std::mem::take(&mut self.trailer)].concat()
    }
}
