//! Gives a listed option a value, and one of its spellings.

use fastrand::Rng;

use crate::catalogue::{Form, Listed};

// No value leads out of the working folder, and no number is large enough to fill a disk.
const NUMBERS: &[&str] = &["0", "1", "2", "3", "4", "8", "16", "64"];
const SYMBOLS: &[&str] = &["alone", "caller", "helper", "counter", "spare", "absent", "*", "c*"];
const FILES: &[&str] = &["side", "side file", "lib/side", "symbols.txt", "exports.map", "script.ld", "-"];
const FOLDERS: &[&str] = &[".", "lib", "new"];
const WORDS: &[&str] = &["all", "none", "full", "default", "auto", "fast", "false", "gfx90a", "inline"];
const IMPLAUSIBLE: &[&str] = &[
    "",
    "-1",
    "99999999999999999999",
    "two words",
    "a'b\"c\\",
    "a,b",
    "=",
    "é",
    "@absent",
    "absent/side",
    "lib",
    "b.o",
    "out",
];

/// By a part of the option's name or hint. The first that fits is used.
const PLAUSIBLE: &[(&str, &[&str])] = &[
    ("defsym", &["other=counter", "other=4", "helper=alone"]),
    ("version-script", &["exports.map"]),
    ("dynamic-list", &["exports.map"]),
    ("script", &["script.ld"]),
    ("unresolved-symbols", &["ignore-all", "report-all"]),
    ("hash-style", &["sysv", "gnu", "both"]),
    ("orphan-handling", &["place", "warn", "error"]),
    ("sort-section", &["name", "alignment"]),
    ("newpm-passes", &["default<O1>", "globaldce"]),
    ("remap-inputs=", &["b.o=d.o"]),
    ("sections=<section-glob>", &["*=1", ".text=zlib"]),
    ("-z<", &["now", "defs", "undefs", "norelro", "muldefs", "nodelete", "max-page-size=8192", "rel"]),
    ("arch", &["gfx90a", "gfx906", "gfx90a:xnack+", "sm_90"]),
    ("code-object-version", &["4", "5", "6"]),
    ("int>", NUMBERS),
    ("number", NUMBERS),
    ("level", NUMBERS),
    ("<n>", NUMBERS),
    ("-o<value>", NUMBERS),
    ("jobs", NUMBERS),
    ("threads", NUMBERS),
    ("partitions", NUMBERS),
    ("limit", NUMBERS),
    ("dir", FOLDERS),
    ("file", FILES),
    ("path", FILES),
    ("map", FILES),
    ("symbol", SYMBOLS),
    ("func", SYMBOLS),
    ("entry", SYMBOLS),
    ("glob", SYMBOLS),
    ("libname", &["help", "thin", ":libhelp.a", "absent"]),
];

pub fn pick<T: Copy>(random: &mut Rng, from: &[T]) -> T {
    from[random.usize(..from.len())]
}

pub fn one_in(random: &mut Rng, count: u32) -> bool {
    random.u32(..count) == 0
}

fn value(option: &Listed, random: &mut Rng) -> String {
    let description = format!("{}{}", option.name, option.hint).to_lowercase();
    if one_in(random, 8) {
        let value = pick(random, IMPLAUSIBLE);
        // A program may put a slash after an empty folder, and so reach the root.
        return if value.is_empty() && description.contains("dir") { "." } else { value }.into();
    }
    if !option.choices.is_empty() {
        return option.choices[random.usize(..option.choices.len())].clone();
    }
    let any = pick(random, &[NUMBERS, NUMBERS, SYMBOLS, FILES, WORDS]);
    let fitting = PLAUSIBLE.iter().find(|(part, _)| description.contains(part));
    pick(random, fitting.map_or(any, |(_, values)| values)).into()
}

/// Mostly as the help has it. Not every other spelling is one that the program accepts.
pub fn spell(option: &Listed, random: &mut Rng) -> Vec<String> {
    let name = match option.name.strip_prefix("--") {
        Some(bare) if one_in(random, 4) => format!("-{bare}"),
        None if one_in(random, 20) => format!("-{}", option.name),
        _ => option.name.clone(),
    };
    let (value, other_way) = (value(option, random), one_in(random, 5));
    match (option.form, name.strip_suffix('=')) {
        (Form::Flag, _) if one_in(random, 20) => {
            vec![format!("{name}={}", pick(random, &["0", "1", "false"]))]
        }
        (Form::Flag, _) => vec![name],
        (Form::Joined, Some(bare)) if other_way => vec![bare.into(), value],
        (Form::Separate, _) if !other_way => vec![name, value],
        (Form::Separate, _) if name.len() > 2 => vec![format!("{name}={value}")],
        (Form::Joined | Form::Separate, _) => vec![format!("{name}{value}")],
    }
}

/// `word` as a response file may hold it, in one of several styles.
pub fn quote_for_response_file(word: &str, random: &mut Rng) -> String {
    let escape = |special: &str| -> String {
        word.chars()
            .flat_map(|letter| special.contains(letter).then_some('\\').into_iter().chain([letter]))
            .collect()
    };
    match random.u8(..8) {
        0 | 1 => format!("\"{}\"", escape("\"\\")),
        2 => format!("'{}'", escape("'\\")),
        3 => format!("''{}\"\"", escape("\"'\\ -.")),
        _ => escape("\"'\\ "),
    }
}

pub fn quote_for_shell(word: &str) -> String {
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "-_=+.,/:@".contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}
