//! Reads single lines, for those who inspect or edit a module's text without indexing it.
//!
//! Each reader gives `None` for a line of any other kind, and finds that out from the line's start,
//! so it is cheap to try on every line. None of them sees into a string, a quoted name or a comment.

use memchr::{memchr, memmem, memrchr};

use crate::lex::{Class, Token, split_list, split_words, tokens};

/// The tokens of a line up to its comment, where a bracketed group is one token of class `Open`.
/// It takes any white space, so it suits text that LLVM didn't print.
pub fn outer_tokens(line: &str) -> impl Iterator<Item = Token<'_>> {
    let mut all = tokens(line).filter(|token| token.class != Class::Comment && !token.text.trim().is_empty());
    std::iter::from_fn(move || {
        let first = all.next()?;
        if first.class != Class::Open {
            return Some(first);
        }
        let end = all.find(|token| token.depth == 0).map_or(line.len(), |close| close.end());
        Some(Token { text: &line[first.start..end], ..first })
    })
}

/// The same for what a group holds. Their positions are still in the group's line.
pub fn inner_tokens(group: Token<'_>) -> impl Iterator<Item = Token<'_>> {
    let contents = group.text.get(1..).filter(|_| group.class == Class::Open).unwrap_or_default();
    let inside = outer_tokens(contents).take_while(|token| token.class != Class::Close);
    inside.map(move |token| Token { start: group.start + 1 + token.start, ..token })
}

/// The lines in which `needle` occurs in any way, each once. It spares lexing all the others.
pub fn lines_with<'a>(text: &'a str, needle: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let (finder, mut rest) = (memmem::Finder::new(needle).into_owned(), text);
    std::iter::from_fn(move || {
        let bytes = rest.as_bytes();
        let found = finder.find(bytes).filter(|&found| found < bytes.len())?;
        let start = memrchr(b'\n', &bytes[..found]).map_or(0, |newline| newline + 1);
        let end = memchr(b'\n', &bytes[found..]).map_or(bytes.len(), |newline| found + newline);
        let line = &rest[start..end];
        rest = rest.get(end + 1..).unwrap_or_default();
        Some(line)
    })
}

/// How often a whole token, such as `@name` or `cmpxchg`, occurs in the text.
pub fn count_token(text: &str, wanted: &str) -> usize {
    lines_with(text, wanted).flat_map(tokens).filter(|token| token.text == wanted).count()
}

/// Whether the line gives the order of a value's uses, on which code generation depends.
pub fn orders_uses(line: &str) -> bool {
    let rest = line.trim_start().strip_prefix("uselistorder");
    rest.is_some_and(|rest| rest.starts_with(' ') || rest.starts_with("_bb "))
}

/// What `"text"` or `!"text"` holds, still escaped.
pub fn string(word: &str) -> Option<&str> {
    let token = tokens(word).next().filter(|token| token.class == Class::Quoted && token.text == word)?;
    token.text.trim_start_matches('!').strip_prefix('"')?.strip_suffix('"')
}

/// The key and the value of `"key"="value"`. A bare `"key"` has an empty value.
pub fn string_attribute(word: &str) -> Option<(&str, &str)> {
    let key = tokens(word).next()?;
    let value = match &word[key.end()..] {
        "" => "",
        rest => string(rest.strip_prefix('=')?)?,
    };
    Some((string(key.text)?, value))
}

/// The name and value of `source_filename`, or of a `target` line's `triple` or `datalayout`.
pub fn property(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix("target ").or(line.starts_with("source_filename ").then_some(line))?;
    let (name, value) = assignment(line)?;
    Some((name.text, string(value)?))
}

/// `NAME = VALUE`
fn assignment(text: &str) -> Option<(Token<'_>, &str)> {
    let mut tokens = tokens(text);
    let name = tokens.next()?;
    let equals = tokens.next().filter(|token| token.text == "=")?;
    Some((name, text[equals.end()..].trim()))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GlobalKind {
    /// The first line of a function with a body.
    Define,
    Declare,
    /// A variable or an alias, defined here or not.
    Data,
}

/// The line that introduces a function, a variable or an alias.
#[derive(Debug)]
pub struct GlobalLine<'a> {
    pub kind: GlobalKind,
    pub name: Token<'a>,
    /// The outer tokens that start with its linkage: up to a function's name, or to the end for data.
    pub words: Vec<Token<'a>>,
}

impl<'a> GlobalLine<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let first = tokens(line).next().filter(|first| first.start == 0)?;
        let mut rest = outer_tokens(line).skip(1);
        let kind = match (first.class, first.text) {
            (Class::Word, "define") => GlobalKind::Define,
            (Class::Word, "declare") => GlobalKind::Declare,
            (Class::Global, _) if rest.next()?.text == "=" => {
                return Some(Self { kind: GlobalKind::Data, name: first, words: rest.collect() });
            }
            _ => return None,
        };
        let mut words = Vec::new();
        loop {
            match rest.next()? {
                name if name.class == Class::Global => return Some(Self { kind, name, words }),
                word => words.push(word),
            }
        }
    }

    pub fn has_any(&self, keywords: &[&str]) -> bool {
        self.words.iter().any(|word| keywords.contains(&word.text))
    }
}

/// `attributes #0 = { ... }`
#[derive(Debug)]
pub struct AttributeGroup<'a> {
    /// With its `#`.
    pub name: &'a str,
    /// A key and its value are one item.
    pub items: Vec<&'a str>,
}

impl<'a> AttributeGroup<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (name, value) = assignment(line.strip_prefix("attributes ")?)?;
        let items = split_words(in_braces(value)?.trim()).collect();
        Some(Self { name: name.text, items })
    }

    /// The value of a string attribute.
    pub fn value(&self, key: &str) -> Option<&'a str> {
        let mut attributes = self.items.iter().filter_map(|item| string_attribute(item));
        attributes.find(|(own, _)| *own == key).map(|(_, value)| value)
    }
}

/// `!0 = !{ ... }`, or a named list such as `!llvm.ident = !{ ... }`
#[derive(Debug)]
pub struct MetadataTuple<'a> {
    /// With its `!`.
    pub name: &'a str,
    pub operands: Vec<&'a str>,
}

impl<'a> MetadataTuple<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let (name, value) = line.starts_with('!').then(|| assignment(line))??;
        let operands = in_braces(value.strip_prefix("distinct ").unwrap_or(value).strip_prefix('!')?)?;
        Some(Self { name: name.text, operands: split_list(operands) })
    }
}

fn in_braces(text: &str) -> Option<&str> {
    let group = text.starts_with('{').then(|| outer_tokens(text).next())??;
    group.text.strip_prefix('{')?.strip_suffix('}')
}

#[cfg(test)]
mod tests {
    use super::*;

    fn texts<'a>(tokens: impl IntoIterator<Item = Token<'a>>) -> Vec<&'a str> {
        tokens.into_iter().map(|token| token.text).collect()
    }

    #[test]
    fn strings_and_groups_are_single_tokens() {
        let line = "declare\t<2 x i8>* @\"a ;b\"(ptr addrspace(1), { i8 }) #0 ; note";
        let outer: Vec<_> = outer_tokens(line).collect();
        let parameters = "(ptr addrspace(1), { i8 })";
        assert_eq!(texts(outer.clone()), ["declare", "<2 x i8>", "*", "@\"a ;b\"", parameters, "#0"]);
        assert_eq!(texts(inner_tokens(outer[4])), ["ptr", "addrspace", "(1)", ",", "{ i8 }"]);
        assert!(inner_tokens(outer[4]).all(|token| &line[token.start..token.end()] == token.text));
    }

    #[test]
    fn only_whole_tokens_are_counted() {
        let text = "@f.1 = constant [2 x i8] c\"@f\" ; @f\n@\"@f\" = global ptr @f\n!0 = !{ptr @f, ptr @f}";
        assert_eq!(lines_with(text, "@f").count(), 3);
        assert_eq!(count_token(text, "@f"), 3);
    }

    #[test]
    fn a_label_is_no_entity() {
        for line in ["define:   ; preds = %0, @f", "target:", "attributes:", "  declare void @f()"] {
            assert!(GlobalLine::parse(line).is_none() && AttributeGroup::parse(line).is_none(), "{line}");
            assert_eq!(property(line), None);
        }
        assert_eq!(property("target triple = \"a = b\""), Some(("triple", "a = b")));
    }

    #[test]
    fn a_global_has_its_own_keywords() {
        let function = GlobalLine::parse("declare !dbg !1 extern_weak %\"@t\" @\" hidden \"(ptr)").unwrap();
        assert_eq!((function.kind, function.name.name()), (GlobalKind::Declare, " hidden "));
        assert!(function.has_any(&["extern_weak"]) && !function.has_any(&["hidden"]));
        let data = GlobalLine::parse("@\"a = b\" = private constant [6 x i8] c\"hidden\"").unwrap();
        assert!(data.kind == GlobalKind::Data && data.has_any(&["private"]) && !data.has_any(&["hidden"]));
    }

    #[test]
    fn strings_hide_the_syntax_in_them() {
        let line = r#"attributes #1 = { memory(read, argmem: none) "a"="} b=c" "b" }"#;
        let group = AttributeGroup::parse(line).unwrap();
        assert_eq!((group.name, group.items.len()), ("#1", 3));
        assert_eq!(["a", "b", "c"].map(|key| group.value(key)), [Some("} b=c"), Some(""), None]);

        let tuple = MetadataTuple::parse(r#"!7 = distinct !{!"}, i32 1", i32 2}"#).unwrap();
        assert_eq!((tuple.name, &tuple.operands[..]), ("!7", &[r#"!"}, i32 1""#, "i32 2"][..]));
        assert_eq!(string(tuple.operands[0]), Some("}, i32 1"));
        assert!(MetadataTuple::parse(r#"!8 = !DIFile(filename: "!{}")"#).is_none());
    }
}
