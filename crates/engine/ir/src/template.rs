//! IR text with holes where it refers to other entities.

use foldhash::HashMap;
use kiln_digest::Digest;

use crate::error::IndexError;
use crate::known::precedes_address;
use crate::lex::{Class, Token, tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(pub u32);

/// One of the strings that a module's debug information holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TextId(pub u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Reference {
    Global(GlobalId, Use),
    Node(NodeId),
    /// A line of the source, which is never 0. Only debug information has this and the next two.
    Line(u32),
    /// A name or a file's text, with its quotes.
    Text(TextId),
    /// A file's MD5, with its quotes.
    Checksum(TextId),
}

/// What a piece of IR does with a global.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Use {
    Call,
    /// Reads through the address, and lets nothing else see it.
    Load,
    /// Compares the address with another.
    Compare,
    /// Passes the address in a direct call. What comes of that depends on what the callee turns out to be.
    Argument {
        callee: GlobalId,
        is_first: bool,
    },
    /// Names it in debug information, which must not change the code.
    Debug,
    /// Anything else: the address may end up anywhere.
    Address,
}

#[derive(Debug)]
pub struct Template {
    text: Box<str>,
    /// Offsets into `text`, each with the index of the reference that belongs there.
    holes: Box<[(u32, u32)]>,
    references: Box<[Reference]>,
    /// Covers the text, the holes, and the content of every settled node referred to.
    pub(crate) digest: Digest,
}

impl Template {
    /// The text with nothing in its holes.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Each distinct reference, in order of first use.
    pub fn references(&self) -> &[Reference] {
        &self.references
    }

    pub fn globals(&self) -> impl Iterator<Item = (GlobalId, Use)> {
        self.references.iter().filter_map(|reference| match *reference {
            Reference::Global(global, usage) => Some((global, usage)),
            _ => None,
        })
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.references.iter().filter_map(|reference| match *reference {
            Reference::Node(node) => Some(node),
            _ => None,
        })
    }

    /// Two templates with one digest give one text, if their other holes are filled alike.
    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// Appends the text, with `names[i]` wherever it refers to `references()[i]`.
    pub fn fill(&self, names: &[impl AsRef<str>], out: &mut String) {
        let mut done = 0;
        for &(offset, reference) in &self.holes {
            out.push_str(&self.text[done..offset as usize]);
            out.push_str(names[reference as usize].as_ref());
            done = offset as usize;
        }
        out.push_str(&self.text[done..]);
    }
}

/// The top-level names of a module, with their sigils.
#[derive(Default)]
pub struct Scope<'a> {
    pub globals: HashMap<&'a str, GlobalId>,
    pub nodes: HashMap<&'a str, NodeId>,
}

impl Scope<'_> {
    pub fn global(&self, token: &Token<'_>) -> Result<GlobalId, IndexError> {
        self.globals
            .get(token.text)
            .copied()
            .ok_or_else(|| IndexError::malformed("an undefined name", token.text))
    }

    pub fn node(&self, name: &str) -> Result<NodeId, IndexError> {
        self.nodes.get(name).copied().ok_or_else(|| IndexError::malformed("an undefined name", name))
    }

    /// The template of text that is outside any function, where every `%name` is a type.
    pub fn template(&self, text: &str) -> Result<Template, IndexError> {
        self.template_using(text, Use::Address)
    }

    pub fn template_using(&self, text: &str, usage: Use) -> Result<Template, IndexError> {
        let mut builder = Builder::default();
        self.append(&mut builder, text, usage)?;
        Ok(builder.finish())
    }

    pub fn append(&self, builder: &mut Builder, text: &str, usage: Use) -> Result<(), IndexError> {
        let (mut done, mut last) = (0, "");
        for token in tokens(text) {
            let previous = std::mem::replace(&mut last, token.text);
            let reference = match token.class {
                Class::Global if !precedes_address(previous) => return Err(IndexError::unknown_entity(text)),
                Class::Global => Reference::Global(self.global(&token)?, usage),
                Class::Local | Class::Attributes | Class::Metadata => Reference::Node(self.node(token.text)?),
                _ => continue,
            };
            builder.text(&text[done..token.start]);
            builder.hole(reference);
            done = token.end();
        }
        builder.text(&text[done..]);
        Ok(())
    }
}

#[derive(Default)]
pub struct Builder {
    text: String,
    holes: Vec<(u32, u32)>,
    references: Vec<Reference>,
    indexes: HashMap<Reference, u32>,
}

impl Builder {
    pub fn text(&mut self, text: &str) {
        self.text.push_str(text);
    }

    pub fn hole(&mut self, reference: Reference) {
        let index = *self.indexes.entry(reference).or_insert_with(|| {
            self.references.push(reference);
            self.references.len() as u32 - 1
        });
        self.holes.push((self.text.len() as u32, index));
    }

    pub fn finish(self) -> Template {
        let holes: Vec<u8> = self
            .holes
            .iter()
            .flat_map(|&(offset, index)| (u64::from(offset) << 32 | u64::from(index)).to_le_bytes())
            .collect();
        let digest = kiln_digest::KeyBuilder::new("template").text(&self.text).bytes(&holes).finish();
        Template {
            text: self.text.into(),
            holes: self.holes.into(),
            references: self.references.into(),
            digest,
        }
    }
}
