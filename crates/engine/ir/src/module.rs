//! A module, and the entities in it that are not symbols.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use kiln_digest::Digest;

use crate::assembly::{self, Assembly};
use crate::lex::{split_brackets, unescape};
use crate::{Function, Global, GlobalId, NodeId, Place, Template, TextId};

#[derive(Debug, Default)]
pub struct Module {
    pub source_filename: String,
    /// The processor and features of its own assembly, with their brackets. Mostly empty.
    pub assembly_target: String,
    pub data_layout: String,
    pub triple: String,
    /// The quoted lines of module-level assembly.
    pub assembly: Vec<String>,
    pub globals: Vec<Global>,
    pub nodes: Vec<Node>,
    pub flags: Vec<ModuleFlag>,
    pub named_metadata: Vec<NamedMetadata>,
    /// The compile unit that lists each variable's debug information.
    pub compile_unit_of: HashMap<NodeId, NodeId>,
    /// The metadata that leads to a global other than through debug information, with one such global.
    pub mentions: HashMap<NodeId, GlobalId>,
    /// The keys of the string attributes that the index doesn't know, with the groups that have each.
    pub unlisted_attributes: BTreeMap<Box<str>, Vec<NodeId>>,
    /// Each attribute group's attributes. The planner asks for them for every function of every unit.
    pub(crate) attribute_words: HashMap<NodeId, Vec<Box<str>>>,
    pub(crate) texts: Vec<Arc<[u8]>>,
    /// The length of the text that it was read from.
    pub text_size: usize,
}

#[derive(Debug)]
pub struct Node {
    pub kind: NodeKind,
    /// What follows the `=`.
    pub template: Template,
    /// Set when the node is *closed*: it reaches no global and no `distinct` node, so it means the
    /// same in every module, and equal ones can be written once.
    pub content: Option<Digest>,
    pub place: Place,
    /// Whether it is debug information that has a place in the source or may have, or is closed and leads to such.
    pub is_placed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeKind {
    Type,
    Attributes,
    /// A plain tuple.
    Metadata,
    /// Debug information.
    Debug,
    /// Without its lists of everything in the source file, and without its closing bracket.
    CompileUnit,
}

#[derive(Debug)]
pub struct ModuleFlag {
    /// How the linker merges it.
    pub behaviour: u32,
    pub name: String,
    /// The value, if it is an `i32`.
    pub number: Option<i64>,
    pub node: NodeId,
}

#[derive(Debug)]
pub struct NamedMetadata {
    pub name: String,
    pub operands: Vec<NodeId>,
}

impl Node {
    /// Whether its users' digests cover it: it is closed, and written the same wherever the source puts it.
    pub fn is_settled(&self) -> bool {
        self.content.is_some() && !self.is_placed
    }

    /// What an attribute group holds between its braces.
    pub fn attributes(&self) -> &str {
        split_brackets(self.template.text()).map_or("", |(inner, _)| inner.trim())
    }
}

/// The key of a string attribute, such as `target-cpu`.
pub fn attribute_key(attribute: &str) -> Option<&str> {
    let rest = attribute.strip_prefix('"')?;
    Some(&rest[..memchr::memchr(b'"', rest.as_bytes())?])
}

impl Module {
    pub fn global(&self, id: GlobalId) -> &Global {
        &self.globals[id.0 as usize]
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    /// Its bytes, with no escapes.
    pub fn text(&self, id: TextId) -> &Arc<[u8]> {
        &self.texts[id.0 as usize]
    }

    pub fn flag(&self, name: &str) -> Option<&ModuleFlag> {
        self.flags.iter().find(|flag| flag.name == name)
    }

    /// Each of a function's attributes, as it is written: `noinline`, `"target-cpu"="gfx90a"`.
    pub fn attributes<'a>(&'a self, function: &Function) -> impl Iterator<Item = &'a str> + use<'a> {
        let words = function.attributes.and_then(|group| self.attribute_words.get(&group));
        words.map_or(&[][..], Vec::as_slice).iter().map(|word| &**word)
    }

    pub fn read_assembly(&self) -> Assembly {
        let lines = self.assembly.iter().map(|line| unescape(line.trim_matches('"')));
        assembly::read(&lines.collect::<Vec<_>>().join(&b'\n'))
    }
}
