//! A quick reader of text that LLVM printed, for those who change a few lines and need no index.
//!
//! LLVM prints each entity from the start of a line, ends a body with a line that is only `}`, and
//! escapes every newline in a string. So entities are found without lexing what is inside them.

use foldhash::HashMap;
use memchr::{memchr, memmem};

use crate::lex::{Class, Token, split_words, tokens};
use crate::line::orders_uses;

pub struct Printed<'a> {
    /// Together they are the whole text, in order.
    pub pieces: Vec<Piece<'a>>,
    attribute_groups: HashMap<&'a str, &'a str>,
}

pub enum Piece<'a> {
    Function(PrintedFunction<'a>),
    /// All the lines between two functions.
    Other(&'a str),
}

pub struct PrintedFunction<'a> {
    /// All of it, with its last newline.
    pub text: &'a str,
    /// With its sigil.
    pub name: &'a str,
    /// Its first line, after `define` or `declare` and before any `{`.
    pub header: &'a str,
    /// The lines between the braces.
    pub body: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction<'a> {
    /// The indent, and `%name = ` if it has a result.
    pub result: &'a str,
    /// Such as `load`. A call's marker, such as `tail`, is passed over.
    pub opcode: &'a str,
    /// All that follows the opcode on its line.
    pub operands: &'a str,
    /// All that follows the result.
    pub text: &'a str,
}

impl<'a> Printed<'a> {
    pub fn read(text: &'a str) -> Self {
        let mut printed = Self { pieces: Vec::new(), attribute_groups: HashMap::default() };
        let (mut done, mut at) = (0, 0);
        while at < text.len() {
            let rest = &text[at..];
            let line = &rest[..memchr(b'\n', rest.as_bytes()).map_or(rest.len(), |end| end + 1)];
            if let Some(function) = PrintedFunction::read(line, rest) {
                let start = at;
                at += function.text.len();
                printed.pieces.extend([Piece::Other(&text[done..start]), Piece::Function(function)]);
                done = at;
            } else {
                printed.attribute_groups.extend(attribute_group(line));
                at += line.len();
            }
        }
        printed.pieces.push(Piece::Other(&text[done..]));
        printed
    }

    pub fn functions(&self) -> impl Iterator<Item = &PrintedFunction<'a>> {
        self.pieces.iter().filter_map(|piece| match piece {
            Piece::Function(function) => Some(function),
            Piece::Other(_) => None,
        })
    }

    pub fn function(&self, name: &str) -> Option<&PrintedFunction<'a>> {
        self.functions().find(|function| function.name == name)
    }

    /// What a function's group of attributes, such as `#3`, stands for.
    pub fn attributes(&self, function: &PrintedFunction<'_>) -> Option<&'a str> {
        self.attribute_groups.get(function.attribute_group()?.text).copied()
    }

    pub fn has_attribute(&self, function: &PrintedFunction<'_>, attribute: &str) -> bool {
        split_words(self.attributes(function).unwrap_or_default()).any(|word| word == attribute)
    }
}

fn attribute_group(line: &str) -> Option<(&str, &str)> {
    let (group, attributes) = line.strip_prefix("attributes ")?.split_once(" = { ")?;
    Some((group, attributes.trim_end().strip_suffix(" }")?))
}

impl<'a> PrintedFunction<'a> {
    /// `rest` is the module's text from the start of `line` on.
    fn read(line: &'a str, rest: &'a str) -> Option<Self> {
        let (header, body, text) = if let Some(header) = line.strip_prefix("declare ") {
            (header.trim_end(), None, line)
        } else {
            let header = line.strip_prefix("define ")?.strip_suffix(" {\n")?;
            let end = memmem::find(rest.as_bytes(), b"\n}\n")? + 1;
            (header, Some(&rest[line.len()..end]), &rest[..end + "}\n".len()])
        };
        let name = tokens(header).find(|token| token.class == Class::Global)?.text;
        Some(Self { text, name, header, body })
    }

    /// Where [`Self::header`] names its group of attributes.
    pub fn attribute_group(&self) -> Option<Token<'a>> {
        tokens(self.header).find(|token| token.class == Class::Attributes)
    }

    pub fn lines(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.body.unwrap_or_default().lines()
    }

    pub fn instructions(&self) -> impl Iterator<Item = Instruction<'a>> + use<'a> {
        self.lines().filter_map(Instruction::parse)
    }
}

impl<'a> Instruction<'a> {
    /// `None` for a label, a debug record, an order of uses, or a later line of an instruction that has several.
    pub fn parse(line: &'a str) -> Option<Self> {
        let mut tokens = tokens(line);
        let mut first = tokens.next().filter(|token| token.start == "  ".len() && !orders_uses(line))?;
        if first.class == Class::Local {
            first = tokens.nth(1)?;
        }
        let opcode =
            if matches!(first.text, "tail" | "musttail" | "notail") { tokens.next()? } else { first };
        let (result, text) = line.split_at(first.start);
        let operands = line[opcode.end()..].trim_start();
        (opcode.class == Class::Word).then_some(Self { result, opcode: opcode.text, operands, text })
    }

    /// The global that it calls directly, with its sigil.
    pub fn callee(&self) -> Option<&'a str> {
        let is_called = |token: &Token<'_>| {
            token.class == Class::Global && token.depth == 0 && self.operands[token.end()..].starts_with('(')
        };
        matches!(self.opcode, "call" | "invoke").then(|| Some(tokens(self.operands).find(is_called)?.text))?
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = r#"@s = constant [9 x i8] c"define @x"
declare void @"a (b"(ptr) #0
define internal i32 @f(ptr %p) #1 !dbg !3 {
entry:
  %"x = y" = tail call i32 %p(ptr @g)
    #dbg_value(i32 0, !1, !DIExpression(), !2)
  call void asm "@g()", ""()
  switch i32 0, label %entry [
    i32 1, label %entry
  ]
  call void @"a (b"(ptr @f)
}
attributes #0 = { "note"="x nosync }" }
attributes #1 = { nosync memory(argmem: read) }
"#;

    #[test]
    fn the_pieces_are_the_text() {
        let printed = Printed::read(TEXT);
        let pieces = printed.pieces.iter().map(|piece| match piece {
            Piece::Function(function) => function.text,
            Piece::Other(text) => text,
        });
        assert_eq!(pieces.collect::<String>(), TEXT);
        let functions = printed.functions().map(|f| (f.name, printed.has_attribute(f, "nosync")));
        assert_eq!(functions.collect::<Vec<_>>(), [("@\"a (b\"", false), ("@f", true)]);
    }

    #[test]
    fn only_a_called_global_is_a_callee() {
        let printed = Printed::read(TEXT);
        let instructions = printed.function("@f").unwrap().instructions().map(|i| (i.opcode, i.callee()));
        assert_eq!(
            instructions.collect::<Vec<_>>(),
            [("call", None), ("call", None), ("switch", None), ("call", Some("@\"a (b\""))]
        );
    }
}
