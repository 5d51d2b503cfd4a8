//! A long name of which only some words are shown, such as `launch<For<main::{lambda#2}, …>, 256u>`.

use std::collections::HashSet;

/// Stands for what a short name leaves out.
pub const GAP: char = '…';

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Word,
    /// A scope that the name repeats, such as `std::`. It is left out with no mark.
    Namespace,
    Bracket,
    Comma,
}

struct Token<'a> {
    text: &'a str,
    kind: Kind,
    depth: usize,
    is_parameter: bool,
    /// The word that decides whether it is shown: itself, or the one before its opening bracket.
    owner: Option<usize>,
    is_kept: bool,
}

pub(crate) struct Outline<'a>(Vec<Token<'a>>);

impl<'a> Outline<'a> {
    /// At first it shows only the entity's own name.
    pub fn new(name: &'a str) -> Self {
        let (mut tokens, mut open) = (Vec::<Token<'a>>::new(), Vec::new());
        let (mut rest, mut last_word, mut parentheses) = (name, None, 0);
        while !rest.is_empty() {
            let text;
            (text, rest) = rest.split_at(token_length(rest));
            let depth = open.len();
            let is_parameter = parentheses > 0;
            parentheses += i32::from(text == "(") - i32::from(text == ")");
            let (kind, owner) = match text.trim() {
                "<" | "(" | "[" => {
                    open.push(last_word);
                    (Kind::Bracket, last_word)
                }
                ">" | ")" | "]" => {
                    last_word = open.pop().flatten();
                    (Kind::Bracket, last_word)
                }
                "," => (Kind::Comma, open.last().copied().flatten()),
                // The end of `{lambda(int)#2}`.
                end if end.starts_with('#') => (Kind::Bracket, last_word),
                _ => {
                    last_word = Some(tokens.len());
                    let is_scope = text.ends_with("::") && text != "::" && !rest.starts_with('{');
                    let is_repeated = is_scope && name.matches(text).nth(1).is_some();
                    (if is_repeated { Kind::Namespace } else { Kind::Word }, last_word)
                }
            };
            tokens.push(Token { text, kind, depth, is_parameter, owner, is_kept: false });
        }
        for token in &mut tokens {
            token.is_kept = token.depth == 0 && token.kind == Kind::Word && !token.text.ends_with("::");
        }
        Self(tokens)
    }

    pub fn token(&self, place: usize) -> Option<&'a str> {
        self.0.get(place).map(|token| token.text)
    }

    /// The first place from `place` on that is no namespace.
    pub fn past_namespaces(&self, place: usize) -> usize {
        place + self.0.iter().skip(place).take_while(|token| token.kind == Kind::Namespace).count()
    }

    /// Each word's first place and its depth in brackets, but for functions' parameters.
    pub fn words(&self) -> impl Iterator<Item = (usize, &'a str, usize)> {
        let mut seen = HashSet::new();
        let words =
            self.0.iter().enumerate().filter(|(_, token)| token.kind == Kind::Word && !token.is_parameter);
        // Numbers and lambdas say something new each time.
        let is_name = |text: &str| text.starts_with(|c: char| c.is_alphabetic() || c == '_');
        words
            .filter(move |(_, token)| seen.insert(token.text) || !is_name(token.text))
            .map(|(place, token)| (place, token.text, token.depth))
    }

    /// Shows the token at `place` too, unless the name would then not `fit`.
    pub fn keep(&mut self, place: usize, fits: impl Fn(&str) -> bool) -> bool {
        let Some(word) = self.0.get(place).and_then(|token| token.owner) else { return false };
        let was_kept = std::mem::replace(&mut self.0[word].is_kept, true);
        self.0[word].is_kept = was_kept || fits(&self.text());
        self.0[word].is_kept
    }

    pub fn text(&self) -> String {
        let (mut text, mut has_skipped) = (String::new(), false);
        for token in &self.0 {
            let is_shown = token.owner.is_none_or(|owner| self.0[owner].is_kept);
            if is_shown {
                let would_run_on = has_skipped
                    && !text.is_empty()
                    && token.kind == Kind::Word
                    && !text.ends_with([GAP, ' ', '<', '(', ':']);
                text.extend(would_run_on.then_some(GAP));
                text += if token.kind == Kind::Bracket { token.text.trim() } else { token.text };
            } else if token.kind == Kind::Word && !text.ends_with(GAP) {
                match text.strip_suffix(", ").filter(|before| before.ends_with(GAP)) {
                    Some(before) => text.truncate(before.len()),
                    None => text.push(GAP),
                }
            }
            has_skipped = !is_shown;
        }
        text
    }
}

fn token_length(text: &str) -> usize {
    const PUNCTUATION: [char; 7] = ['<', '>', '(', ')', '[', ']', ','];
    if text.starts_with(", ") || text.starts_with(" >") {
        return 2;
    }
    let word = &text[..text.find(PUNCTUATION).unwrap_or(text.len())];
    match word.find("::") {
        Some(scope) => scope + 2,
        None => word.trim_end().len().max(text.ceil_char_boundary(1)),
    }
}
