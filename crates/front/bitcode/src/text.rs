//! Just enough of LLVM's text form to edit it line by line.

/// The tokens of a line, up to its comment. A string or a bracketed group is one token, and so is
/// a name with its sigil, quoted or not.
pub fn tokens(line: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    let mut rest = line.trim_start();
    while !rest.is_empty() && !rest.starts_with(';') {
        let (token, tail) = rest.split_at(token_length(rest));
        tokens.push(token);
        rest = tail.trim_start();
    }
    tokens
}

fn token_length(text: &str) -> usize {
    let in_word = |c: char| c.is_ascii_alphanumeric() || "@%!#$._-\"".contains(c);
    let group = text.starts_with(['(', '[', '{', '<']);
    let (mut depth, mut quoted) = (0, false);
    for (at, c) in text.char_indices() {
        match c {
            '"' => quoted = !quoted,
            _ if quoted => {}
            _ if !group && !in_word(c) => return if at == 0 { c.len_utf8() } else { at },
            '(' | '[' | '{' | '<' => depth += 1,
            ')' | ']' | '}' | '>' if depth == 1 => return at + 1,
            ')' | ']' | '}' | '>' => depth -= 1,
            _ => {}
        }
    }
    text.len()
}

/// The tokens within a bracketed group.
pub fn inside(group: &str) -> Vec<&str> {
    tokens(group.get(1..group.len().saturating_sub(1)).unwrap_or_default())
}

/// Where `token` begins in the `line` that it was taken from.
pub fn offset(line: &str, token: &str) -> usize {
    token.as_ptr().addr() - line.as_ptr().addr()
}

/// Each line replaced by what `edit` makes of it, or kept if that is `None`. Line endings are kept.
pub fn edit_lines(text: &str, mut edit: impl FnMut(&str) -> Option<String>) -> String {
    let mut edited = String::with_capacity(text.len());
    for whole in text.split_inclusive('\n') {
        let (line, ending) = whole.split_at(whole.trim_end_matches(['\r', '\n']).len());
        edited.extend([edit(line).as_deref().unwrap_or(line), ending]);
    }
    edited
}

/// The value of `target triple` or `target datalayout`.
pub fn target_property<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    let prefix = format!("target {name} = \"");
    text.lines().find_map(|line| line.strip_prefix(&prefix)?.strip_suffix('"'))
}

/// The name and value of a module flag that holds a number, if `line` is one.
pub fn module_flag(line: &str) -> Option<(&str, u32)> {
    let (_, fields) = line.strip_prefix('!')?.split_once(" = !{i32 ")?;
    let (name, value) = fields.split_once(", !\"")?.1.split_once("\", i32 ")?;
    Some((name, value.strip_suffix('}')?.parse().ok()?))
}

/// The attributes of a group, if `line` defines one. A key and its value are one item.
pub fn attribute_group(line: &str) -> Option<(&str, Vec<&str>)> {
    let (name, body) = line.strip_prefix("attributes ")?.split_once(" = { ")?;
    let mut quoted = false;
    let between_items = |c: char| {
        quoted ^= c == '"';
        c == ' ' && !quoted
    };
    Some((name, body.strip_suffix(" }")?.split(between_items).collect()))
}

/// The value of a string attribute among `attributes`.
pub fn attribute<'a>(attributes: &[&'a str], key: &str) -> Option<&'a str> {
    let prefix = format!("\"{key}\"=\"");
    attributes.iter().find_map(|attribute| attribute.strip_prefix(&prefix)?.strip_suffix('"'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_and_groups_are_single_tokens() {
        let line = r#"declare <2 x i8>* @"a ;b"(ptr addrspace(1), { i8 }) #0 ; note"#;
        assert_eq!(
            tokens(line),
            ["declare", "<2 x i8>", "*", r#"@"a ;b""#, "(ptr addrspace(1), { i8 })", "#0"]
        );
    }
}
