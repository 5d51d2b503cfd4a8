//! Cuts a module's text into its top-level entities.

use kiln_reason::Reason;
use rayon::prelude::*;

use crate::error::IndexError;
use crate::lex::{Class, split_brackets, split_list, tokens};
use crate::line::orders_uses;
use crate::read_global::{read_data, read_function};
use crate::template::Scope;
use crate::{
    GlobalId, Module, ModuleFlag, NamedMetadata, Node, NodeId, NodeKind, Place, content, debug, mentions,
};

/// Offsets into the text are 32 bits wide.
const MAX_TEXT_SIZE: usize = u32::MAX as usize;

/// The fields in which a compile unit lists things that no code need refer to.
const COMPILE_UNIT_LISTS: [&str; 5] = ["enums: ", "retainedTypes: ", "globals: ", "imports: ", "macros: "];

enum RawGlobal<'a> {
    Function { header: &'a str, body: Option<&'a str> },
    Data { name: &'a str, text: &'a str },
}

/// The module's entities, found but not yet read: any may refer to a later one.
#[derive(Default)]
struct Outline<'a> {
    scope: Scope<'a>,
    globals: Vec<RawGlobal<'a>>,
    nodes: Vec<(NodeKind, &'a str)>,
    named_metadata: Vec<(&'a str, &'a str)>,
}

impl Module {
    /// Indexes what `llvm-dis` prints. `file` names the module in a refusal.
    pub fn index(file: &str, text: &[u8]) -> Result<Self, Reason> {
        Self::read(text).map_err(|error| error.in_file(file))
    }

    fn read(text: &[u8]) -> Result<Self, IndexError> {
        if text.len() > MAX_TEXT_SIZE {
            return Err(IndexError::TooLarge);
        }
        let text =
            str::from_utf8(text).map_err(|error| IndexError::malformed("the text", &error.to_string()))?;
        let mut module = Self { text_size: text.len(), ..Self::default() };
        let outline = Outline::of(text, &mut module)?;
        let globals = outline.globals.par_iter().map(|global| match *global {
            RawGlobal::Function { header, body } => read_function(header, body, &outline.scope),
            RawGlobal::Data { name, text } => read_data(name, text, &outline.scope),
        });
        // In two steps, so that the error is always the first one.
        module.globals = globals.collect::<Vec<_>>().into_iter().collect::<Result<_, _>>()?;
        for (spelt, id) in &outline.scope.globals {
            // A name that is a number is told from an unnamed global's by an escape of its first digit.
            let name = &mut module.globals[id.0 as usize].name;
            if spelt.ends_with('"') && !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_digit()) {
                *name = format!("\\3{name}").into();
            }
        }
        for &(kind, text) in &outline.nodes {
            let node = outline.read_node(kind, text, &mut module)?;
            module.nodes.push(node);
        }
        for &(name, operands) in &outline.named_metadata {
            outline.read_named_metadata(name, operands, &mut module)?;
        }
        mentions::find(&mut module);
        content::digest_contents(&mut module)?;
        Ok(module)
    }
}

impl<'a> Outline<'a> {
    fn of(text: &'a str, module: &mut Module) -> Result<Self, IndexError> {
        let mut outline = Self::default();
        let mut rest = text;
        while !rest.is_empty() {
            let line;
            (line, rest) = rest.split_once('\n').unwrap_or((rest, ""));
            let malformed = || IndexError::malformed("a line", line);
            let Some(first) = tokens(line).next() else { continue };
            let after_first = line[first.end()..].trim_start();
            let value = || after_first.strip_prefix("= ").ok_or_else(malformed);
            let quoted =
                || tokens(line).last().filter(|last| last.class == Class::Quoted).ok_or_else(malformed);
            match (first.class, first.text) {
                // Comdats are known by their members, and `^` starts a ThinLTO summary.
                (Class::Comment, _) | (_, "^") => {}
                // A global has other uses in each unit. The order of a local value's uses is in its body.
                _ if orders_uses(line) => {}
                (Class::Word, name) if name.starts_with('$') => {
                    if value()? != "comdat any" {
                        return Err(IndexError::unknown_entity(line));
                    }
                }
                (_, "source_filename") => module.source_filename = quoted()?.text.into(),
                (_, "target") if after_first.starts_with("triple") => module.triple = quoted()?.name().into(),
                (_, "target") if after_first.starts_with("datalayout") => {
                    module.data_layout = quoted()?.name().into()
                }
                (_, "module") if after_first.starts_with("asm ") => {
                    module.assembly.push(quoted()?.text.into())
                }
                // Since LLVM 23 its lines follow, indented. Only a merged module has several such blocks.
                (_, "module")
                    if module.assembly.is_empty()
                        && (after_first == "asm" || after_first.starts_with("asm(")) =>
                {
                    module.assembly_target = after_first["asm".len()..].into();
                    while let Some((line, later)) =
                        rest.split_once('\n').filter(|_| rest.starts_with("    \""))
                    {
                        module.assembly.push(line.trim_start().into());
                        rest = later;
                    }
                }
                (_, "declare") => outline.add_function(after_first, None)?,
                (_, "define") => {
                    let end = memchr::memmem::find(rest.as_bytes(), b"\n}\n").ok_or_else(malformed)?;
                    outline.add_function(after_first, Some(&rest[..end + 3]))?;
                    rest = &rest[end + 3..];
                }
                (Class::Global, _) => {
                    outline.add_global(first.text, RawGlobal::Data { name: first.name(), text: value()? })
                }
                (Class::Local, _) => outline.add_node(first.text, NodeKind::Type, value()?),
                (Class::Metadata, _) => outline.add_node(first.text, NodeKind::Metadata, value()?),
                (_, "attributes") => {
                    let (name, group) = after_first.split_once(" = ").ok_or_else(malformed)?;
                    outline.add_node(name, NodeKind::Attributes, group);
                }
                (Class::Word, name) if name.starts_with('!') => {
                    outline.named_metadata.push((first.name(), value()?))
                }
                _ => return Err(IndexError::unknown_entity(line)),
            }
        }
        Ok(outline)
    }

    fn add_function(&mut self, header: &'a str, body: Option<&'a str>) -> Result<(), IndexError> {
        let name = tokens(header).find(|token| token.class == Class::Global);
        let name = name.ok_or_else(|| IndexError::malformed("a function", header))?;
        self.add_global(name.text, RawGlobal::Function { header, body });
        Ok(())
    }

    fn add_global(&mut self, name: &'a str, global: RawGlobal<'a>) {
        self.scope.globals.insert(name, GlobalId(self.globals.len() as u32));
        self.globals.push(global);
    }

    fn add_node(&mut self, name: &'a str, kind: NodeKind, text: &'a str) {
        self.scope.nodes.insert(name, NodeId(self.nodes.len() as u32));
        self.nodes.push((kind, text));
    }

    fn read_node(&self, kind: NodeKind, text: &str, module: &mut Module) -> Result<Node, IndexError> {
        // A plain tuple opens with `!{`. Every node with a name, such as `!DILocation`, is debug information.
        let is_debug =
            tokens(text).find(|token| token.text != "distinct").is_some_and(|first| first.text != "!");
        let kind = if kind == NodeKind::Metadata && is_debug { NodeKind::Debug } else { kind };
        let mut node = |kind, text: &str| {
            let (template, place) = match kind {
                NodeKind::Debug | NodeKind::CompileUnit => debug::read(text, &self.scope, &mut module.texts)?,
                _ => (self.scope.template(text)?, Place::default()),
            };
            Ok(Node { kind, template, content: None, place, is_placed: false })
        };
        let this = NodeId(module.nodes.len() as u32);
        if let Some(fields) = text.strip_prefix("distinct !DICompileUnit") {
            let fields =
                split_brackets(fields).ok_or_else(|| IndexError::malformed("a compile unit", text))?.0;
            let mut fields = split_list(fields);
            if let Some(list) = fields.iter().find_map(|field| field.strip_prefix("globals: ")) {
                // kiln's own text has the list in place.
                let list = if list.starts_with("!{") {
                    list
                } else {
                    self.nodes[self.scope.node(list)?.0 as usize].1
                };
                let list = self.scope.template(list)?;
                module.compile_unit_of.extend(list.nodes().map(|variable| (variable, this)));
            }
            fields.retain(|field| !COMPILE_UNIT_LISTS.iter().any(|list| field.starts_with(list)));
            return node(NodeKind::CompileUnit, &format!("distinct !DICompileUnit({}", fields.join(", ")));
        }
        // An alias scope is a node that refers to itself. Its optional label names a function.
        if let Some((operands, _)) = text.strip_prefix("distinct !").and_then(split_brackets)
            && let [first, .., label] = split_list(operands)[..]
            && label.starts_with("!\"")
            && self.scope.nodes.get(first) == Some(&this)
            && let Some(unlabelled) = operands.strip_suffix(label)
        {
            return node(kind, &format!("distinct !{{{}}}", unlabelled.trim_end_matches([',', ' '])));
        }
        node(kind, text)
    }

    fn read_named_metadata(&self, name: &str, operands: &str, module: &mut Module) -> Result<(), IndexError> {
        let operands: Vec<NodeId> = self.scope.template(operands)?.nodes().collect();
        if name != "llvm.module.flags" {
            module.named_metadata.push(NamedMetadata { name: name.into(), operands });
            return Ok(());
        }
        for node in operands {
            let text = self.nodes[node.0 as usize].1;
            let flag = read_flag(text, node).ok_or_else(|| IndexError::malformed("a module flag", text))?;
            module.flags.push(flag);
        }
        Ok(())
    }
}

fn read_flag(text: &str, node: NodeId) -> Option<ModuleFlag> {
    let operands = split_brackets(text.trim_start_matches("distinct ").strip_prefix('!')?)?.0;
    let [behaviour, name, value] = split_list(operands)[..] else { return None };
    Some(ModuleFlag {
        behaviour: behaviour.strip_prefix("i32 ")?.parse().ok()?,
        name: name.strip_prefix('!')?.trim_matches('"').into(),
        number: value.strip_prefix("i32 ").and_then(|number| number.parse().ok()),
        node,
    })
}
