//! Turns prototypes in CUDA and OpenCL C into functions that return their argument.

use std::collections::HashSet;

use super::types_differ::TypesDiffer;

/// Words before a function's name that are not part of its type.
const SPECIFIERS: [&str; 10] = [
    "extern",
    "static",
    "inline",
    "constexpr",
    "__inline",
    "__inline__",
    "__forceinline__",
    "__noinline__",
    "__device__",
    "__host__",
];

/// Words that can end a type, and so are not a parameter's name.
const TYPE_WORDS: [&str; 10] =
    ["char", "short", "int", "long", "float", "double", "signed", "unsigned", "*", "&"];

/// A function's heading, at file scope.
struct Heading<'a> {
    name: &'a str,
    returns: Vec<&'a str>,
    parameter: Vec<&'a str>,
    closing_parenthesis: &'a str,
    /// `;` or `{`.
    end: &'a str,
}

pub fn define_identities(source: &str, matches: &dyn Fn(&str) -> bool) -> Result<String, TypesDiffer> {
    let (definitions, prototypes): (Vec<_>, Vec<_>) =
        headings(source, matches).into_iter().partition(|heading| heading.end == "{");
    // Overloads differ in their return types here, since those equal their arguments'.
    let mut defined: HashSet<_> =
        definitions.iter().map(|heading| (heading.name, plain(&heading.returns))).collect();
    let (mut patched, mut copied) = (String::new(), 0);
    for prototype in prototypes {
        if !defined.insert((prototype.name, plain(&prototype.returns))) {
            continue;
        }
        let name = prototype.parameter_name()?;
        let (parenthesis, end) =
            (offset(source, prototype.closing_parenthesis), offset(source, prototype.end));
        patched.extend([&source[copied..parenthesis], if name.is_none() { " value" } else { "" }]);
        patched.extend([&source[parenthesis..end], " { return ", name.unwrap_or("value"), "; }"]);
        copied = end + 1;
    }
    Ok(patched + &source[copied..])
}

impl<'a> Heading<'a> {
    /// `None` unless the statement heads a matching function of exactly one argument.
    fn parse(statement: &[&'a str], end: &'a str, matches: &dyn Fn(&str) -> bool) -> Option<Self> {
        let words = without_attributes(statement);
        let (before, parameters) = words.split_at(words.iter().position(|word| *word == "(")?);
        let (name, returns) = before.split_last()?;
        let (closing_parenthesis, parameter) =
            parameters[..=parameters.iter().position(|word| *word == ")")?].split_last()?;
        let parameter = parameter[1..].to_vec();
        let one_argument = !matches!(parameter[..], [] | ["void"] | [".", ..]) && !parameter.contains(&",");
        let declares = !returns.is_empty() && !returns.contains(&"=") && !returns.contains(&"typedef");
        let in_type = |word: &&str| !SPECIFIERS.contains(word) && !word.starts_with('"');
        let returns = returns.iter().copied().filter(in_type).collect();
        (matches(name) && one_argument && declares).then_some(Self {
            name,
            returns,
            parameter,
            closing_parenthesis,
            end,
        })
    }

    fn parameter_name(&self) -> Result<Option<&'a str>, TypesDiffer> {
        let returns = plain(&self.returns);
        let (takes, name) = match self.parameter.split_last() {
            Some((name, takes)) if is_named(&self.parameter) => (takes, Some(*name)),
            _ => (&self.parameter[..], None),
        };
        if plain(takes) == returns {
            return Ok(name);
        }
        Err(TypesDiffer {
            function: self.name.into(),
            takes: takes.join(" "),
            returns: self.returns.join(" "),
        })
    }
}

fn is_named(parameter: &[&str]) -> bool {
    let words = plain(parameter);
    let tag = |word: &str| ["struct", "union", "enum", "class", "volatile", ":"].contains(&word);
    matches!(words[..], [.., before, last]
        if Some(&last) == parameter.last() && !TYPE_WORDS.contains(&last) && last != ">" && !tag(before))
}

/// A type without the qualifiers that apply only to the variable itself.
fn plain<'a>(words: &[&'a str]) -> Vec<&'a str> {
    let (pointee, outermost) = words.split_at(words.iter().rposition(|word| *word == "*").unwrap_or(0));
    let qualifier = |word: &&str| ["const", "restrict", "__restrict", "__restrict__"].contains(word);
    pointee.iter().copied().chain(outermost.iter().copied().filter(|word| !qualifier(word))).collect()
}

fn without_attributes<'a>(statement: &[&'a str]) -> Vec<&'a str> {
    let mut depth = None;
    let outside = |word: &&str| {
        let was_outside = depth.is_none() && *word != "__attribute__";
        depth = match (depth, *word) {
            (None, "__attribute__") => Some(0),
            (Some(depth), "(") => Some(depth + 1),
            (Some(depth), ")") => (depth > 1).then(|| depth - 1),
            (depth, _) => depth,
        };
        was_outside
    };
    statement.iter().copied().filter(outside).collect()
}

fn headings<'a>(source: &'a str, matches: &dyn Fn(&str) -> bool) -> Vec<Heading<'a>> {
    let (mut headings, mut statement, mut body_depth) = (Vec::new(), Vec::new(), 0_usize);
    for token in tokens(source) {
        if body_depth == 0 && matches!(token, ";" | "{") {
            headings.extend(Heading::parse(&statement, token, matches));
        }
        let opens_scope = statement.contains(&"namespace") || matches!(statement[..], ["extern", _]);
        match token {
            "{" if body_depth > 0 || !opens_scope => body_depth += 1,
            "}" => body_depth = body_depth.saturating_sub(1),
            "{" | ";" => {}
            _ => {
                statement.push(token);
                continue;
            }
        }
        statement.clear();
    }
    headings
}

/// Where `token` begins in the `source` that it was taken from.
fn offset(source: &str, token: &str) -> usize {
    token.as_ptr().addr() - source.as_ptr().addr()
}

/// Words, literals and single marks, without comments and preprocessor lines.
fn tokens(source: &str) -> Vec<&str> {
    let in_word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    let (mut tokens, mut rest) = (Vec::new(), source.trim_start());
    while let Some(first) = rest.chars().next() {
        let ignored = first == '#' || rest.starts_with("//") || rest.starts_with("/*");
        let length = match first {
            '/' if rest.starts_with("/*") => rest[2..].find("*/").map(|at| at + 4),
            _ if ignored => end_of_literal(rest, '\n'),
            '"' | '\'' => end_of_literal(rest, first),
            _ if in_word(first) => rest.find(|c| !in_word(c)),
            _ => Some(first.len_utf8()),
        };
        let (token, tail) = rest.split_at(length.unwrap_or(rest.len()));
        tokens.extend((!ignored).then_some(token));
        rest = tail.trim_start();
    }
    tokens
}

/// Just past the first `closer` or end of line, after the first character, that no backslash escapes.
fn end_of_literal(text: &str, closer: char) -> Option<usize> {
    let mut escaped = false;
    let closes = |c: char| {
        let closes = !escaped && (c == closer || c == '\n');
        escaped = if escaped { c == '\r' } else { c == '\\' };
        closes
    };
    text[1..].find(closes).map(|at| at + 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn patch(source: &str) -> Result<String, TypesDiffer> {
        define_identities(source, &|name| name.starts_with("magic"))
    }

    #[test]
    fn a_prototype_gets_a_body_once() {
        for (source, expected) in [
            ("int magic(int);\nint magic(int);", "int magic(int value) { return value; }\nint magic(int);"),
            (
                "extern \"C\" {\n__device__ unsigned long\nmagic(const unsigned long n);\n}",
                "extern \"C\" {\n__device__ unsigned long\nmagic(const unsigned long n) { return n; }\n}",
            ),
            (
                "__attribute__((const)) global float *magic(global float* restrict);",
                "__attribute__((const)) global float *magic(global float* restrict value) { return value; }",
            ),
            ("struct s magic(struct s);", "struct s magic(struct s value) { return value; }"),
        ] {
            assert_eq!(patch(source).unwrap(), expected);
            assert_eq!(patch(expected).unwrap(), expected);
        }
    }

    #[test]
    fn calls_comments_and_other_functions_are_left_alone() {
        let source = "// int magic(int);\n/* int magic(int); */\n#define M \\\n int magic(int);\n\
                      int f(int x) { return magic(x); }\nint y = magic(1);\nint magic0(void);\nint magic2(int, int);";
        assert_eq!(patch(source).unwrap(), source);
    }

    #[test]
    fn differing_types_are_refused() {
        for source in ["long magic(long long);", "float magic(int x);", "int* magic(const int*);"] {
            assert!(patch(source).unwrap_err().to_string().starts_with("`magic` cannot"), "{source}");
        }
    }
}
