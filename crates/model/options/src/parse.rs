//! Cuts a linker's words into options and inputs.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use kiln_job::Tool;

use crate::row::{Effect, Row};
use crate::{lld, nvlink};

/// A device linker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linker {
    Lld,
    NvlinkWrapper,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Item<'a, E = Effect> {
    Input(&'a OsStr),
    Option(Parsed<'a, E>),
}

/// An option as the user spelt it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Parsed<'a, E = Effect> {
    pub effect: E,
    /// One word, or two if the value stands apart.
    pub words: Vec<&'a OsStr>,
    /// Empty if it takes none.
    pub value: &'a OsStr,
}

impl<E> Parsed<'_, E> {
    /// For people.
    pub fn spelling(&self) -> String {
        self.words.join(OsStr::new(" ")).to_string_lossy().into_owned()
    }

    /// The text that makes one word of it with another value.
    pub fn before_value(&self) -> String {
        let first = self.words[0].as_bytes();
        match self.words.len() {
            1 => String::from_utf8_lossy(&first[..first.len() - self.value.len()]).into_owned(),
            _ => format!("{}=", self.words[0].display()),
        }
    }
}

enum Value<'a> {
    None,
    Joined(&'a [u8]),
    NextWord,
}

impl Linker {
    pub fn tool(self) -> Tool {
        match self {
            Self::Lld => Tool::Lld,
            Self::NvlinkWrapper => Tool::NvlinkWrapper,
        }
    }

    pub fn of(tool: Tool) -> Option<Self> {
        [Self::Lld, Self::NvlinkWrapper].into_iter().find(|linker| linker.tool() == tool)
    }

    fn rows(self) -> &'static [Row] {
        match self {
            Self::Lld => lld::ROWS,
            Self::NvlinkWrapper => nvlink::ROWS,
        }
    }

    pub fn parse(self, words: &[impl AsRef<OsStr>]) -> Vec<Item<'_>> {
        let mut items = parse(self.rows(), Effect::Unknown, words);
        for item in &mut items {
            if let Item::Option(option) = item {
                self.join_plugin_option(option);
            }
        }
        items
    }

    /// lld reads `-plugin-opt O3` as `-plugin-opt=O3`, before it looks at any option.
    fn join_plugin_option(self, option: &mut Parsed<'_>) {
        if option.words.len() == 2 && option.words[0].as_bytes().ends_with(b"-plugin-opt") {
            let (joined, value) =
                ([b"-plugin-opt=", option.value.as_bytes()].concat(), option.value.as_bytes());
            let (effect, length) = match find(self.rows(), &joined) {
                Some((effect, Value::Joined(value))) => (effect, value.len()),
                Some((effect, _)) => (effect, 0),
                None => (Effect::Unknown, 0),
            };
            // A file's name can't be replaced in this spelling.
            option.effect = if matches!(effect, Effect::Reads(_)) { Effect::Unknown } else { effect };
            option.value = OsStr::from_bytes(&value[value.len() - length..]);
        }
    }
}

/// An unknown option is taken to have no value, so the items after one are only a guess.
pub(crate) fn parse<'a, E: Copy>(
    rows: &[Row<E>],
    unknown: E,
    words: &'a [impl AsRef<OsStr>],
) -> Vec<Item<'a, E>> {
    let (mut words, mut items) = (words.iter().map(AsRef::as_ref), Vec::new());
    while let Some(word) = words.next() {
        if !word.is_empty() && !word.as_bytes().starts_with(b"-") {
            items.push(Item::Input(word));
            continue;
        }
        let mut option = Parsed { effect: unknown, words: vec![word], value: OsStr::new("") };
        match find(rows, word.as_bytes()) {
            Some((effect, Value::None)) => option.effect = effect,
            Some((effect, Value::Joined(value))) => {
                (option.effect, option.value) = (effect, OsStr::from_bytes(value))
            }
            Some((effect, Value::NextWord)) => {
                if let Some(value) = words.next() {
                    option = Parsed { effect, words: vec![word, value], value };
                }
            }
            None => {}
        }
        items.push(Item::Option(option));
    }
    items
}

fn find<'a, E: Copy>(rows: &[Row<E>], word: &'a [u8]) -> Option<(E, Value<'a>)> {
    let spellings = rows
        .iter()
        .flat_map(|&(effect, spellings)| spellings.split_ascii_whitespace().map(move |one| (effect, one)));
    let matches = spellings.filter_map(|(effect, spelling)| Some((effect, matching(spelling, word)?)));
    let shortest_value = |(_, value): &(E, Value<'_>)| match value {
        Value::None | Value::NextWord => 0,
        Value::Joined(value) => value.len() + 1,
    };
    matches.min_by_key(shortest_value)
}

fn matching<'a>(spelling: &str, word: &'a [u8]) -> Option<Value<'a>> {
    let (name, form) = match spelling.as_bytes() {
        [name @ .., form @ (b'*' | b'_' | b'=')] => (name, Some(form)),
        name => (name, None),
    };
    let takes_two_dashes = name.len() > 2 && !name.starts_with(b"--");
    let word = if takes_two_dashes && word.starts_with(b"--") { &word[1..] } else { word };
    match (word.strip_prefix(name)?, form) {
        (value, Some(b'*')) | ([b'=', value @ ..], Some(b'=')) => Some(Value::Joined(value)),
        ([], Some(_)) => Some(Value::NextWord),
        ([], None) => Some(Value::None),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::row::{Carrier, Readable};

    #[track_caller]
    fn check(line: &str, effect: Effect, value: &str) {
        let words: Vec<&str> = line.split(' ').collect();
        let expected =
            Parsed { effect, words: words.iter().map(OsStr::new).collect(), value: value.as_ref() };
        assert_eq!(Linker::Lld.parse(&words), [Item::Option(expected)], "{line}");
    }

    #[test]
    fn every_spelling_gives_the_same_option() {
        for line in ["-lm", "-l m", "--library m", "--library=m", "-library=m"] {
            check(line, Effect::Library, "m");
        }
        for line in ["--lto-O3", "-plugin-opt=O3", "--plugin-opt=O3", "-plugin-opt O3", "--plugin-opt O3"] {
            check(line, Effect::Level, "3");
        }
        for line in ["--version-script v", "-version-script=v"] {
            check(line, Effect::Reads(Readable::UnnamedVersion), "v");
        }
        check("-mllvm -x=1", Effect::Llvm(Carrier::Mllvm), "-x=1");
        check("-plugin-opt=-x=1", Effect::Llvm(Carrier::PluginOpt), "-x=1");
        check("-o ", Effect::Output, "");
    }

    #[test]
    fn the_longest_name_wins() {
        check("-library-path=p", Effect::LibraryFolder, "p");
        check("-plugin-opt=save-temps", Effect::Outside, "");
        // With one dash, lld too reads this as a library.
        check("-lto-O3", Effect::Library, "to-O3");
    }

    #[test]
    fn anything_else_is_unknown() {
        for line in
            ["", "-", "--", "-o", "--o", "---shared", "-shared=1", "-ofile", "--sharedx", "--push-state"]
        {
            check(line, Effect::Unknown, "");
        }
    }

    #[test]
    fn no_spelling_is_hidden_by_another() {
        for linker in [Linker::Lld, Linker::NvlinkWrapper] {
            for &(effect, spellings) in linker.rows() {
                for spelling in spellings.split_ascii_whitespace() {
                    let word = spelling.trim_end_matches('_').replace('*', "?");
                    assert_eq!(
                        find(linker.rows(), word.as_bytes()).map(|found| found.0),
                        Some(effect),
                        "{spelling}"
                    );
                }
            }
        }
    }
}
