//! The tokens of one line of IR, and the few ways in which the index steps over them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// A keyword, a number, or a name such as `!dbg`.
    Word,
    Quoted,
    /// `@name`
    Global,
    /// `%name`: a value, a label or a type.
    Local,
    /// `#12`
    Attributes,
    /// `!12`
    Metadata,
    Open,
    Close,
    Comma,
    Comment,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub start: usize,
    /// The brackets that enclose it. A bracket does not enclose itself.
    pub depth: usize,
}

impl<'a> Token<'a> {
    pub fn end(&self) -> usize {
        self.start + self.text.len()
    }

    /// The text less its sigil and quotes.
    pub fn name(&self) -> &'a str {
        self.text.get(1..).unwrap_or_default().trim_matches('"')
    }
}

pub struct Tokens<'a> {
    line: &'a str,
    at: usize,
    depth: usize,
}

pub fn tokens(line: &str) -> Tokens<'_> {
    Tokens { line, at: 0, depth: 0 }
}

fn in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-' | b'+' | b'$' | b'\\' | 0x80..)
}

impl Tokens<'_> {
    fn word_end(&self, from: usize) -> usize {
        let rest = &self.line.as_bytes()[from..];
        from + rest.iter().position(|&byte| !in_word(byte)).unwrap_or(rest.len())
    }

    /// LLVM escapes a quote as `\22`, so the next quote ends a string.
    fn quote_end(&self, quote: usize) -> usize {
        memchr::memchr(b'"', &self.line.as_bytes()[quote + 1..]).map_or(self.line.len(), |at| quote + at + 2)
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let bytes = self.line.as_bytes();
        while *bytes.get(self.at)? == b' ' {
            self.at += 1;
        }
        let start = self.at;
        let next = bytes.get(start + 1).copied().unwrap_or(b' ');
        let name_end = || if next == b'"' { self.quote_end(start + 1) } else { self.word_end(start + 1) };
        let (class, end) = match bytes[start] {
            b'%' => (Class::Local, name_end()),
            b'@' => (Class::Global, name_end()),
            b'#' if next.is_ascii_digit() => (Class::Attributes, name_end()),
            b'!' if next.is_ascii_digit() => (Class::Metadata, name_end()),
            b'!' if next == b'"' => (Class::Quoted, name_end()),
            b'!' | b'#' | b'$' => (Class::Word, name_end()),
            b'"' => (Class::Quoted, self.quote_end(start)),
            b'(' | b'[' | b'{' | b'<' => (Class::Open, start + 1),
            b')' | b']' | b'}' | b'>' => (Class::Close, start + 1),
            b',' => (Class::Comma, start + 1),
            b';' => (Class::Comment, bytes.len()),
            byte if in_word(byte) => (Class::Word, self.word_end(start)),
            _ => (Class::Other, start + 1),
        };
        self.at = end;
        self.depth = self.depth.saturating_sub(usize::from(class == Class::Close));
        let depth = self.depth;
        self.depth += usize::from(class == Class::Open);
        Some(Token { class, text: &self.line[start..end], start, depth })
    }
}

/// The items of a list, cut at the commas that no bracket or string encloses.
pub fn split_list(list: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let mut start = 0;
    for comma in tokens(list).filter(|token| token.class == Class::Comma && token.depth == 0) {
        items.push(list[start..comma.start].trim());
        start = comma.end();
    }
    items.extend(Some(list[start..].trim()).filter(|last| !last.is_empty()));
    items
}

/// The parts of `text`, cut at the spaces that no bracket or string encloses.
pub fn split_words(text: &str) -> impl Iterator<Item = &str> {
    let ends =
        tokens(text).filter(|token| token.depth == 0 && token.class != Class::Open).map(|token| token.end());
    let mut start = 0;
    ends.filter(|&end| matches!(text.as_bytes().get(end), None | Some(b' ')))
        .map(move |end| text[std::mem::replace(&mut start, end)..end].trim_start())
}

/// Cuts text that starts with a bracket into what the brackets hold and what follows them.
pub fn split_brackets(text: &str) -> Option<(&str, &str)> {
    let mut tokens = tokens(text);
    let open = tokens.next().filter(|token| token.class == Class::Open)?;
    let close = tokens.find(|token| token.depth == 0)?;
    Some((&text[open.end()..close.start], &text[close.end()..]))
}

/// Cuts text that starts with a type into that type and what follows it.
pub fn split_type(text: &str) -> Option<(&str, &str)> {
    let first = tokens(text).next()?;
    let mut rest = if first.class == Class::Open { split_brackets(text)?.1 } else { &text[first.end()..] };
    if first.text == "target" {
        rest = split_brackets(rest)?.1;
    } else if let Some(space) = rest.strip_prefix(" addrspace").filter(|space| space.starts_with('(')) {
        rest = split_brackets(space)?.1;
    }
    Some((&text[..text.len() - rest.len()], rest.trim_start()))
}

/// The bytes that a quoted name stands for.
pub fn unescape(name: &str) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(name.len());
    let mut rest = name;
    while let Some((before, after)) = rest.split_once('\\') {
        bytes.extend(before.bytes());
        let escaped = after.get(..2).and_then(|hex| u8::from_str_radix(hex, 16).ok());
        bytes.push(escaped.unwrap_or(b'\\'));
        rest = if escaped.is_some() { &after[2..] } else { after.strip_prefix('\\').unwrap_or(after) };
    }
    bytes.extend(rest.bytes());
    bytes
}

/// What stands for these bytes between quotes.
pub fn escape(name: &[u8]) -> String {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte);
    let mut escaped = String::with_capacity(name.len());
    for &byte in name {
        if is_plain(byte) { escaped.push(byte.into()) } else { escaped += &format!("\\{byte:02X}") }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_and_brackets_hide_their_commas() {
        assert_eq!(
            split_list(r#"c"a, b", { i8, i8 } undef, @"x,y""#),
            [r#"c"a, b""#, "{ i8, i8 } undef", r#"@"x,y""#]
        );
    }

    #[test]
    fn a_type_ends_where_its_value_begins() {
        assert_eq!(split_type("ptr addrspace(3) null"), Some(("ptr addrspace(3)", "null")));
        assert_eq!(split_type("ptr addrspacecast (ptr @v)"), Some(("ptr", "addrspacecast (ptr @v)")));
        assert_eq!(split_type("<{ i8, [2 x i8] }> undef"), Some(("<{ i8, [2 x i8] }>", "undef")));
    }

    #[test]
    fn escapes_give_bytes() {
        assert_eq!(unescape(r"a\22b\\c\FF"), b"a\"b\\c\xff");
    }
}
