//! Takes out of a text what two runs of one link don't share.

use std::path::Path;

use regex_lite::Regex;

pub struct Normaliser {
    rules: Vec<(Regex, &'static str)>,
    numbers: Regex,
}

impl Normaliser {
    pub fn new(temporary_folder: &Path) -> Self {
        let temporary = regex_lite::escape(temporary_folder.to_str().unwrap());
        let rules = [
            // kiln's messages name the user's object, where stock's name the driver's copy of it.
            (format!(r"{temporary}/(a|b|c|d|w|odd 'b')-[\w:+-]*-[0-9a-f]{{6}}\.(o|bc)\b"), "$1.o"),
            // `-v` shows the stand-ins that the driver starts.
            (
                r#"[^\s"]*/((ld\.)?lld|clang-(linker-wrapper|nvlink-wrapper|offload-bundler))(["\s])"#.into(),
                "$1$4",
            ),
            (format!(r"{temporary}/"), "TMP/"),
            (r"-[0-9a-f]{6}\b".into(), "-XXXXXX"),
            (r"\.tmp[0-9a-f]{7}\b".into(), ".tmpXXXXXXX"),
            // LLVM 19's linker wrapper obeys `-mllvm`, and also hands it to a `clang` that only links. kiln
            // starts no such `clang`. The user's own driver is `clang++`, whose warnings must stay.
            (r"(?m)^clang: warning: argument unused during compilation: '-mllvm .*\n".into(), ""),
            // A crash's dump has the process's arguments and addresses.
            (
                r"(?m)^(PLEASE submit a bug report|Stack dump|\d+\.\t| *#?\d+ +\S* *0x[0-9a-f]{16}).*\n"
                    .into(),
                "",
            ),
        ];
        Self {
            rules: rules.into_iter().map(|(pattern, with)| (Regex::new(&pattern).unwrap(), with)).collect(),
            numbers: Regex::new(r"[ \t]*\b(0x)?[0-9a-f]*[0-9][0-9a-f.]*(e-\d+)?\b[ \t]*").unwrap(),
        }
    }

    pub fn text(&self, bytes: &[u8]) -> String {
        let text = String::from_utf8_lossy(bytes).into_owned();
        self.rules.iter().fold(text, |text, (pattern, with)| pattern.replace_all(&text, *with).into_owned())
    }

    /// lld's threads report in the order in which they finish.
    pub fn messages(&self, bytes: &[u8]) -> String {
        sorted(&self.text(bytes))
    }

    /// For times and addresses, and lines that are sorted by them.
    pub fn without_numbers(&self, bytes: &[u8]) -> String {
        sorted(&self.numbers.replace_all(&self.text(bytes), "#"))
    }
}

fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines.join("\n")
}
