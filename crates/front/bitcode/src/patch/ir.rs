//! The fix-ups on IR text. They need no toolchain, so they suit any LLVM's dialect, however old.

use super::types_differ::TypesDiffer;
use crate::text::{edit_lines, inside, offset, tokens};

pub fn strip_attribute_groups(text: &str) -> String {
    let mut in_group = false;
    edit_lines(text, |line| {
        if in_group || line.trim_start().starts_with("attributes #") {
            in_group = !line.contains('}');
            return Some(String::new());
        }
        line.contains('#').then(|| without_group_references(line))
    })
}

fn without_group_references(line: &str) -> String {
    let (mut kept, mut rest, mut quoted) = (String::new(), line, false);
    while let Some(c) = rest.chars().next() {
        if c == ';' && !quoted {
            break;
        }
        rest = &rest[c.len_utf8()..];
        quoted ^= c == '"';
        if c == '#' && !quoted && rest.starts_with(|c: char| c.is_ascii_digit()) {
            rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
            kept.truncate(kept.trim_end().len());
        } else {
            kept.push(c);
        }
    }
    kept + rest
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
    prefix: Vec<&'a str>,
    returns: Vec<&'a str>,
    takes: Vec<&'a str>,
    attributes: Vec<&'a str>,
    suffix: Vec<&'a str>,
}

impl<'a> Declaration<'a> {
    /// `None` unless the line declares a function of exactly one argument.
    fn parse(line: &'a str) -> Option<Self> {
        let words = tokens(line.trim_start().strip_prefix("declare")?);
        let (head, tail) = words.split_at(words.iter().position(|word| word.starts_with('@'))?);
        let [symbol, parameters, suffix @ ..] = tail else { return None };
        let (prefix, returns) = head.split_at(head.iter().position(|word| starts_type(word))?);
        let mut takes = inside(parameters);
        if takes.contains(&",") || !starts_type(takes.first()?) {
            return None;
        }
        let continues_type = |word: &&str| matches!(*word, "*" | "addrspace") || word.starts_with('(');
        let mut attributes =
            takes.split_off(1 + takes[1..].iter().copied().take_while(continues_type).count());
        attributes.retain(|word| !word.starts_with('%'));
        // A declaration's linkage and metadata are not valid on a definition.
        let only_declared =
            |word: &&str| ["external", "extern_weak", "dllimport"].contains(word) || word.starts_with('!');
        Some(Self {
            line,
            name: symbol[1..].trim_matches('"'),
            symbol,
            prefix: prefix.iter().copied().filter(|word| !only_declared(word)).collect(),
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
    fn spell(&self, tokens: &[&str]) -> String {
        let spaced = |token: &&str| {
            let space = self.line[..offset(self.line, token)].ends_with(char::is_whitespace);
            format!("{}{token}", if space { " " } else { "" })
        };
        tokens.iter().map(spaced).collect::<String>().trim_start().into()
    }
}

fn starts_type(word: &str) -> bool {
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
