//! Reads the lines of a function: its references, how it uses each global, and how it calls.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::error::IndexError;
use crate::known::{BUNDLES, keeps_address, precedes_address};
use crate::lex::{Class, Token, split_brackets, split_list, tokens};
use crate::line::orders_uses;
use crate::slots::Slots;
use crate::template::{Builder, Scope};
use crate::{Call, GlobalId, Literal, Origin, Parameter, Reference, Template, Use};

/// `!srcloc` is an offset into the source, which any comment moves. `!callees` is a hint that
/// would be false in a unit that lacks one of the functions that it lists. So is `!inline_history`,
/// which only keeps the inliner from going round a cycle once more.
const DROPPED_ATTACHMENTS: [&str; 3] = [", !srcloc !", ", !callees !", ", !inline_history !"];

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

pub struct BodyReader<'a> {
    scope: &'a Scope<'a>,
    builder: Builder,
    pub instructions: u32,
    pub calls_indirectly: bool,
    pub calls: Vec<Call>,
    /// The distinct kinds of attachment, each with its `!`.
    pub attachments: Vec<&'a str>,
    /// The escaped text of its inline assembly.
    pub assembly: BTreeSet<&'a str>,
    /// The values met so far that could turn out to be constants.
    origins: HashMap<&'a str, Origin>,
    slots: Slots<'a>,
}

/// Where the reader is within one instruction.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Before the opcode. A constant expression may have an opcode's name too.
    Start,
    Other,
    Load,
    Comparison,
    Debug,
    BeforeCallee,
    BeforeAssembly,
    Arguments {
        callee: Callee,
        index: usize,
    },
    /// In a call of `llvm.assume`, whose bundles only state facts.
    Assumption,
}

#[derive(Clone, Copy, PartialEq)]
enum Callee {
    Named(GlobalId),
    /// An `llvm.memcpy` that is not volatile.
    Copy,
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
            attachments: Vec::new(),
            assembly: BTreeSet::new(),
            origins,
            slots: Slots::default(),
        }
    }

    pub fn finish(&mut self) -> Template {
        std::mem::take(&mut self.builder).finish()
    }

    pub fn line(&mut self, line: &'a str) -> Result<(), IndexError> {
        self.instructions +=
            u32::from(line.starts_with("  ") && !line.starts_with("   ") && !orders_uses(line));
        self.text(line)?;
        self.slots.read(line, |slots, operand| origin(operand, self.scope, &self.origins, slots));
        self.builder.text("\n");
        Ok(())
    }

    pub fn text(&mut self, line: &'a str) -> Result<(), IndexError> {
        let (mut done, mut end) = (0, line.len());
        // Only an instruction is indented. A label may be called `load`.
        let mut place = if line.starts_with("  ") { Place::Start } else { Place::Other };
        let (mut previous, mut operand_start) = ("", 0);
        let mut tokens = tokens(line);
        while let Some(token) = tokens.next() {
            let rest = &line[token.end()..];
            let is_callee = place == Place::BeforeCallee && token.depth == 0 && rest.starts_with('(');
            let reference = match token.class {
                Class::Global if !precedes_address(previous) => {
                    return Err(IndexError::unknown_entity(line.trim_start()));
                }
                Class::Global if is_callee => {
                    let callee = self.scope.global(&token)?;
                    (place, operand_start) = (self.call(callee, token.name(), rest)?, token.end());
                    Some(Reference::Global(callee, Use::Call))
                }
                Class::Global => {
                    let usage = usage(place, &line[operand_start..token.start]);
                    Some(Reference::Global(self.scope.global(&token)?, usage))
                }
                Class::Quoted if place == Place::BeforeAssembly => {
                    self.assembly.insert(token.name());
                    place = Place::Other;
                    None
                }
                Class::Quoted if rest.starts_with('(') && token.depth == 1 => {
                    if place != Place::Assumption && !BUNDLES.contains(&token.name()) {
                        return Err(IndexError::unknown_entity(&line[token.start..]));
                    }
                    None
                }
                Class::Word if token.depth == 0 && token.text.starts_with('!') => {
                    if !self.attachments.contains(&token.text) {
                        self.attachments.push(token.text);
                    }
                    None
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
                    let next = advance(place, &token);
                    if next != place || (token.class == Class::Comma && token.depth == 0) {
                        (place, operand_start) = (next, token.end());
                    }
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

    /// Notes a direct call, and returns the place of its arguments.
    fn call(&mut self, callee: GlobalId, name: &str, rest: &str) -> Result<Place, IndexError> {
        let arguments = || Ok(split_brackets(rest).ok_or_else(|| IndexError::malformed("a call", rest))?.0);
        Ok(match name.strip_prefix("llvm.") {
            Some("assume") => Place::Assumption,
            Some(intrinsic) if intrinsic.starts_with("dbg.") => Place::Debug,
            Some(intrinsic) if intrinsic.starts_with("memcpy.") && arguments()?.ends_with(" false") => {
                Place::Arguments { callee: Callee::Copy, index: 0 }
            }
            Some(_) => Place::Other,
            None => {
                let origin = |argument| origin(argument, self.scope, &self.origins, &self.slots);
                let arguments = split_list(arguments()?).into_iter().map(origin).collect();
                self.calls.push(Call { callee, arguments });
                Place::Arguments { callee: Callee::Named(callee), index: 0 }
            }
        })
    }
}

fn origin(operand: &str, scope: &Scope<'_>, origins: &HashMap<&str, Origin>, slots: &Slots<'_>) -> Origin {
    let known = match tokens(operand).last().filter(|last| last.class == Class::Local) {
        Some(value) => origins.get(value.text).copied().or_else(|| slots.origin(value.text)),
        None => Literal::read(operand, |name| scope.global(name).ok()).map(Origin::Literal),
    };
    known.unwrap_or(Origin::Computed)
}

fn advance(place: Place, token: &Token<'_>) -> Place {
    match (place, token.depth, token.text) {
        (Place::Other, ..) | (Place::Start, _, "=" | "tail" | "musttail" | "notail") => place,
        (Place::Start, _, "call" | "invoke" | "callbr") => Place::BeforeCallee,
        (Place::Start, _, "load") => Place::Load,
        (Place::Start, _, "icmp") => Place::Comparison,
        (Place::Start, _, word) if word.starts_with("#dbg_") => Place::Debug,
        (Place::Start, ..) | (Place::Load, 0, "volatile" | "atomic") => Place::Other,
        (Place::BeforeCallee, 0, "asm") => Place::BeforeAssembly,
        (Place::Arguments { callee, index }, 1, ",") => Place::Arguments { callee, index: index + 1 },
        (Place::Arguments { .. }, 0, ")") => Place::Other,
        _ => place,
    }
}

/// `before` is the operand's text up to the global. Inside any constant expression but a cast or an
/// offset, the address may go anywhere.
fn usage(place: Place, before: &str) -> Use {
    let (direct, predicates) = match place {
        Place::Debug => return Use::Debug,
        Place::Load | Place::Arguments { callee: Callee::Copy, index: 1 } => (Use::Load, &[][..]),
        Place::Comparison => (Use::Compare, &["eq", "ne"][..]),
        Place::Arguments { callee: Callee::Named(callee), index } => {
            (Use::Argument { callee, is_first: index == 0 }, &[][..])
        }
        _ => return Use::Address,
    };
    let mut words = tokens(before).filter(|token| token.class == Class::Word);
    if words.all(|word| keeps_address(word.text) || predicates.contains(&word.text)) {
        direct
    } else {
        Use::Address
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
