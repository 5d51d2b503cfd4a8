//! The fix-ups on IR text. They need no toolchain, so they suit any LLVM's dialect, however old.

use kiln_ir::line::{inner_tokens, outer_tokens};
use kiln_ir::{Class, Token, tokens};

use super::types_differ::TypesDiffer;
use crate::text::edit_lines;

pub fn strip_attribute_groups(text: &str) -> String {
    let mut in_group = false;
    edit_lines(text, |line| {
        if in_group || starts_group(line) {
            in_group = !tokens(line).any(|token| token.text == "}");
            return Some(String::new());
        }
        line.contains('#').then(|| without_group_references(line))
    })
}

fn starts_group(line: &str) -> bool {
    let mut words = outer_tokens(line);
    words.next().is_some_and(|first| first.text == "attributes")
        && words.next().is_some_and(|name| name.class == Class::Attributes)
}

fn without_group_references(line: &str) -> String {
    let (mut kept, mut copied) = (String::new(), 0);
    for reference in tokens(line).filter(|token| token.class == Class::Attributes) {
        kept += line[copied..reference.start].trim_end();
        copied = reference.end();
    }
    kept + &line[copied..]
}

pub fn define_identities(text: &str, matches: &dyn Fn(&str) -> bool) -> Result<String, TypesDiffer> {
    let newline = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut mismatch = None;
    let patched = edit_lines(text, |line| {
        let declaration = Declaration::parse(line).filter(|declaration| matches(declaration.name))?;
        declaration.definition(newline).map_err(|error| mismatch.get_or_insert(error)).ok()
    });
    mismatch.map_or(Ok(patched), Err)
}

/// `declare PREFIX RETURNS @name(TAKES ATTRIBUTES) SUFFIX`
struct Declaration<'a> {
    line: &'a str,
    name: &'a str,
    symbol: &'a str,
    prefix: Vec<Token<'a>>,
    returns: Vec<Token<'a>>,
    takes: Vec<Token<'a>>,
    attributes: Vec<Token<'a>>,
    suffix: Vec<Token<'a>>,
}

impl<'a> Declaration<'a> {
    /// `None` unless the line declares a function of exactly one argument.
    fn parse(line: &'a str) -> Option<Self> {
        let mut words = outer_tokens(line);
        words.next().filter(|first| first.text == "declare")?;
        let words: Vec<_> = words.collect();
        let (head, tail) = words.split_at(words.iter().position(|word| word.class == Class::Global)?);
        let [symbol, parameters, suffix @ ..] = tail else { return None };
        let (prefix, returns) = head.split_at(head.iter().position(starts_type)?);
        let mut takes: Vec<_> = inner_tokens(*parameters).collect();
        if takes.iter().any(|word| word.class == Class::Comma) || !starts_type(takes.first()?) {
            return None;
        }
        let continues_type =
            |word: &&Token| matches!(word.text, "*" | "addrspace") || word.text.starts_with('(');
        let mut attributes = takes.split_off(1 + takes[1..].iter().take_while(continues_type).count());
        attributes.retain(|word| word.class != Class::Local);
        // A declaration's linkage and metadata are not valid on a definition.
        let only_declared =
            |word: &str| ["external", "extern_weak", "dllimport"].contains(&word) || word.starts_with('!');
        Some(Self {
            line,
            name: symbol.name(),
            symbol: symbol.text,
            prefix: prefix.iter().copied().filter(|word| !only_declared(word.text)).collect(),
            returns: returns.to_vec(),
            takes,
            attributes,
            suffix: suffix.to_vec(),
        })
    }

    fn definition(&self, newline: &str) -> Result<String, TypesDiffer> {
        let (takes, returns) = (self.spell(&self.takes), self.spell(&self.returns));
        if !takes.split_whitespace().flat_map(str::chars).eq(returns.split_whitespace().flat_map(str::chars))
        {
            return Err(TypesDiffer { function: self.name.into(), takes, returns });
        }
        let words = |parts: &[&str]| {
            parts.iter().filter(|part| !part.is_empty()).copied().collect::<Vec<_>>().join(" ")
        };
        let parameter = words(&[&takes, &self.spell(&self.attributes), "%value"]);
        // Every module that declared it now defines it.
        let header = words(&[
            "define linkonce_odr",
            &self.spell(&self.prefix),
            &returns,
            &format!("{}({parameter})", self.symbol),
            &self.spell(&self.suffix),
        ]);
        Ok(format!("{header} {{{newline}  ret {returns} %value{newline}}}"))
    }

    /// The tokens, with a space wherever the line has one.
    fn spell(&self, tokens: &[Token]) -> String {
        let spaced = |token: &Token| {
            let space = self.line[..token.start].ends_with(char::is_whitespace);
            format!("{}{}", if space { " " } else { "" }, token.text)
        };
        tokens.iter().map(spaced).collect::<String>().trim_start().into()
    }
}

fn starts_type(&Token { text: word, .. }: &Token) -> bool {
    const NAMED: [&str; 10] =
        ["void", "ptr", "half", "bfloat", "float", "double", "fp128", "x86_fp80", "ppc_fp128", "target"];
    NAMED.contains(&word)
        || word.starts_with(['%', '{', '<', '['])
        || word.strip_prefix('i').is_some_and(|bits| bits.parse::<u32>().is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(text: &str) -> Result<String, TypesDiffer> {
        define_identities(text, &|name| name.starts_with("magic"))
    }

    #[test]
    fn a_definition_keeps_the_convention_and_the_attributes() {
        for (declaration, header, returns) in [
            (
                "declare !dbg !4 spir_func signext i8 @magic(i8 signext %x) unnamed_addr #1 ; note",
                "spir_func signext i8 @magic(i8 signext %value) unnamed_addr #1",
                "i8",
            ),
            (
                "declare extern_weak float addrspace(1)* @magic(float addrspace(1) *)",
                "float addrspace(1)* @magic(float addrspace(1) * %value)",
                "float addrspace(1)*",
            ),
            (
                "declare cc 75 { i8, i32 } @\"magic 2\"({ i8, i32 })",
                "cc 75 { i8, i32 } @\"magic 2\"({ i8, i32 } %value)",
                "{ i8, i32 }",
            ),
        ] {
            let expected = format!("define linkonce_odr {header} {{\r\n  ret {returns} %value\r\n}}\r\n");
            assert_eq!(patch(&format!("{declaration}\r\n")).unwrap(), expected);
        }
    }

    #[test]
    fn other_functions_are_left_alone() {
        let text =
            "declare i8 @magic0()\ndeclare i8 @magic2(i8, i8)\ndeclare i8 @magic(...)\ndeclare i8 @f(i8)\n";
        assert_eq!(patch(text).unwrap(), text);
    }

    #[test]
    fn an_address_space_is_part_of_a_type() {
        let error = patch("declare ptr @magic(ptr addrspace(3) noundef)").unwrap_err().to_string();
        assert_eq!(
            error,
            "`magic` cannot return its argument: it takes `ptr addrspace(3)` and returns `ptr`"
        );
    }

    #[test]
    fn only_references_to_groups_are_stripped() {
        let text = "@s = constant [2 x i8] c\"#1\" #0 ; #2\n  #dbg_value(i8 0)\nattributes #0 = {\n cold }\ndefine void @f() #10 {";
        let expected = "@s = constant [2 x i8] c\"#1\" ; #2\n  #dbg_value(i8 0)\n\n\ndefine void @f() {";
        assert_eq!(strip_attribute_groups(text), expected);
    }
}
