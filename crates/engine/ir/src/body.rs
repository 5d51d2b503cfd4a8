//! Reads the lines of a function: its references, how it uses each global, and how it calls.

use foldhash::HashMap;

use crate::error::IndexError;
use crate::lex::{Class, Token, split_brackets, split_list, tokens};
use crate::template::{Builder, Scope};
use crate::{GlobalId, Parameter, Reference, Template, Use};

/// `!srcloc` is an offset into the source, which any comment moves. `!callees` is a hint that
/// would be false in a unit that lacks one of the functions that it lists.
const DROPPED_ATTACHMENTS: [&str; 2] = [", !srcloc !", ", !callees !"];

/// The words after which a type stands alone, with no value behind it.
const BEFORE_BARE_TYPE: [&str; 11] = [
    "alloca",
    "inalloca",
    "load",
    "volatile",
    "atomic",
    "getelementptr",
    "inbounds",
    "nusw",
    "nuw",
    "x",
    "to",
];

/// How a value of a structure type, or the rest of a function's type, can begin.
const AFTER_TYPE: [&str; 10] =
    [" %", " @", " [", " {", " (", " <", " undef", " poison", " zeroinitializer", " asm "];

/// A direct call, to anything but an intrinsic.
#[derive(Debug)]
pub struct Call {
    pub callee: GlobalId,
    pub arguments: Box<[Origin]>,
}

/// Where an argument comes from.
#[derive(Clone, Copy, Debug)]
pub enum Origin {
    Literal,
    Parameter(u32),
    /// It is what this function returned, or was loaded from this variable.
    Global(GlobalId),
    Computed,
}

pub struct BodyReader<'a> {
    scope: &'a Scope<'a>,
    builder: Builder,
    pub instructions: u32,
    pub calls_indirectly: bool,
    pub calls: Vec<Call>,
    /// The values met so far that could turn out to be constants.
    origins: HashMap<&'a str, Origin>,
}

/// Where the reader is within one instruction.
#[derive(Clone, Copy, PartialEq)]
enum Place<'a> {
    Other,
    Load,
    Comparison,
    DebugRecord,
    BeforeCallee,
    Arguments { callee: &'a str, index: usize },
}

impl<'a> BodyReader<'a> {
    pub fn new(scope: &'a Scope<'a>, parameters: &[Parameter<'a>]) -> Self {
        let origins = parameters
            .iter()
            .zip(0..)
            .map(|(parameter, index)| (parameter.name, Origin::Parameter(index)))
            .collect();
        Self {
            scope,
            builder: Builder::default(),
            instructions: 0,
            calls_indirectly: false,
            calls: Vec::new(),
            origins,
        }
    }

    pub fn finish(&mut self) -> Template {
        std::mem::take(&mut self.builder).finish()
    }

    pub fn line(&mut self, line: &'a str) -> Result<(), IndexError> {
        self.instructions += u32::from(line.starts_with("  ") && !line.starts_with("   "));
        self.text(line)?;
        self.builder.text("\n");
        Ok(())
    }

    pub fn text(&mut self, line: &'a str) -> Result<(), IndexError> {
        let (mut done, mut end) = (0, line.len());
        let (mut place, mut previous) = (Place::Other, "");
        let mut tokens = tokens(line);
        while let Some(token) = tokens.next() {
            let rest = &line[token.end()..];
            let is_callee = place == Place::BeforeCallee && token.depth == 0 && rest.starts_with('(');
            let reference = match token.class {
                Class::Global if is_callee => {
                    place = Place::Arguments { callee: token.name(), index: 0 };
                    Some(self.call(&token, rest)?)
                }
                Class::Global => {
                    Some(Reference::Global(self.scope.global(&token)?, usage(place, token.depth)))
                }
                Class::Local => {
                    let node = self.scope.nodes.get(token.text).filter(|_| is_type(previous, &token, rest));
                    node.map(|&node| Reference::Node(node))
                }
                Class::Attributes | Class::Metadata => Some(Reference::Node(self.scope.node(token.text)?)),
                Class::Comma
                    if DROPPED_ATTACHMENTS.iter().any(|start| line[token.start..].starts_with(start)) =>
                {
                    self.builder.text(&line[done..token.start]);
                    done = tokens.nth(1).map_or(line.len(), |node| node.end());
                    None
                }
                Class::Comment => {
                    end = line[..token.start].trim_end().len().max(done);
                    None
                }
                _ => {
                    place = advance(place, &token);
                    None
                }
            };
            if let Some(Reference::Global(global, Use::Call | Use::Load)) = reference
                && let Some((value, _)) = line.trim_start().split_once(" = ")
            {
                self.origins.entry(value).or_insert(Origin::Global(global));
            }
            if let Some(reference) = reference {
                self.builder.text(&line[done..token.start]);
                self.builder.hole(reference);
                done = token.end();
            }
            previous = token.text;
        }
        self.calls_indirectly |= place == Place::BeforeCallee;
        self.builder.text(&line[done..end]);
        Ok(())
    }

    fn call(&mut self, callee: &Token<'_>, rest: &str) -> Result<Reference, IndexError> {
        let id = self.scope.global(callee)?;
        if !callee.name().starts_with("llvm.") {
            let (arguments, _) = split_brackets(rest).ok_or_else(|| IndexError::malformed("a call", rest))?;
            let origin =
                |argument: &str| match tokens(argument).last().filter(|last| last.class == Class::Local) {
                    Some(value) => self.origins.get(value.text).copied().unwrap_or(Origin::Computed),
                    None => Origin::Literal,
                };
            let arguments = split_list(arguments).into_iter().map(origin).collect();
            self.calls.push(Call { callee: id, arguments });
        }
        Ok(Reference::Global(id, Use::Call))
    }
}

fn advance<'a>(place: Place<'a>, token: &Token<'_>) -> Place<'a> {
    match (place, token.depth, token.text) {
        (Place::Other, 0, "call" | "invoke" | "callbr") if token.start > 0 => Place::BeforeCallee,
        (Place::Other, 0, word) if word.starts_with("#dbg_") => Place::DebugRecord,
        (Place::Other, 0, "load") => Place::Load,
        (Place::Other, 0, "icmp") => Place::Comparison,
        (Place::Load, 0, "volatile" | "atomic") | (Place::BeforeCallee, 0, "asm") => Place::Other,
        (Place::Arguments { callee, index }, 1, ",") => Place::Arguments { callee, index: index + 1 },
        _ => place,
    }
}

fn usage(place: Place<'_>, depth: usize) -> Use {
    match place {
        Place::Load | Place::Arguments { callee: "printf" | "vprintf", .. } => Use::Load,
        Place::Comparison => Use::Compare,
        Place::DebugRecord => Use::Debug,
        Place::Arguments { callee, .. } if callee.starts_with("llvm.dbg.") => Use::Debug,
        Place::Arguments { callee, index: 1 } if callee.starts_with("llvm.memcpy.") => Use::Load,
        Place::Arguments { callee, .. } if depth == 1 && callee.starts_with("__kmpc_") => {
            Use::RuntimeArgument
        }
        _ => Use::Address,
    }
}

/// Whether a `%name` that some type has stands for that type here. Types and values are numbered
/// separately, so only a number's neighbours tell which it is.
fn is_type(previous: &str, token: &Token<'_>, rest: &str) -> bool {
    if !token.text[1..].starts_with(|first: char| first.is_ascii_digit()) {
        return true;
    }
    match previous {
        "" => token.start == 0,
        "label" => false,
        "(" | "{" | "<" => true,
        // A phi's `[ %1, %2 ]`, or an array's `[%1 undef]`.
        "[" => !rest.starts_with(','),
        // The second operand of `add i32 %1, %2`, or the start of the next typed operand.
        "," => !(rest.is_empty() || rest.starts_with(", !") || rest.starts_with(" ]")),
        word => BEFORE_BARE_TYPE.contains(&word) || AFTER_TYPE.iter().any(|start| rest.starts_with(start)),
    }
}
