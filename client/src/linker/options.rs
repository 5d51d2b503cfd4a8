//! What each word of a device linker's command line means for where the link can run.
//!
//! Most options are only words: they go into the key and on to the pipeline, which decides whether
//! it can split under them. The rest name a file to read, whose content must travel with the link,
//! or have an effect besides the output, which only a run on this machine can have.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::command::Word;

#[derive(Debug, PartialEq, Eq)]
pub enum Meaning<'a> {
    /// An option, and its value if that is a word of its own.
    Words(Vec<String>),
    /// An option up to its `=`, and the file that it reads.
    Reads(String, &'a Path),
    Input(&'a Path),
    Library(&'a OsStr),
    Output(&'a Path),
    Cuda(&'a Path),
    /// It is dealt with elsewhere.
    Nothing,
    /// Why the link must run here.
    Local(String),
}

/// Options whose value may be the next word. Like all names here, without their dashes.
const TAKE_A_VALUE: &[&str] = &[
    "o",
    "output",
    "output-file",
    "L",
    "library-path",
    "l",
    "library",
    "flavor",
    "dependency-file",
    "m",
    "z",
    "e",
    "entry",
    "u",
    "undefined",
    "h",
    "soname",
    "defsym",
    "wrap",
    "mllvm",
    "plugin-opt",
    "plugin",
    "arch",
    "feature",
    "threads",
    "error-limit",
    "export-dynamic-symbol",
    "undefined-glob",
    "hash-style",
    "rpath",
    "T",
    "script",
    "Map",
    "y",
    "version-script",
    "dynamic-list",
    "export-dynamic-symbol-list",
    "symbol-ordering-file",
    "retain-symbols-file",
    "call-graph-ordering-file",
    "opt-remarks-filename",
    "opt-remarks-passes",
    "opt-remarks-format",
    "reproduce",
];
/// Parts of the names of options that write files, print remarks or load code.
const WRITE_OR_LOAD: &[&str] = &[
    "save-temps",
    "pass-remarks",
    "remarks-file",
    "remarks-output",
    "time-trace",
    "reproduce",
    "why-extract",
    "obj-path",
    "dump",
    "output",
    "stats-file",
    "archive-stats",
    "symbol-order=",
    "-dir",
    "dwo_dir",
    "pass-plugin",
    "index-only",
    "imports-files",
    "dot-",
    "ptxas-path",
    "sysroot",
    "remap-inputs",
    "error-handling-script",
];
/// Options that print on standard output, or that make the linker read files that they don't name.
const PRINT_OR_INCLUDE: &[&str] = &[
    "v",
    "V",
    "version",
    "verbose",
    "help",
    "t",
    "trace",
    "y",
    "trace-symbol",
    "M",
    "Map",
    "print-map",
    "cref",
    "print-gc-sections",
    "print-icf-sections",
    "print-memory-usage",
    "dry-run",
    "T",
    "script",
    "load",
];
/// Parts of the names of options whose value is a file to read, if there is such a file.
const READ: &[&str] = &["file", "path", "list", "script", "summary", "replay", "config", "map"];

pub fn meanings(words: &[OsString]) -> Vec<Meaning<'_>> {
    let (mut words, mut meanings) = (words.iter(), Vec::new());
    while let Some(word) = words.next() {
        let takes_a_value =
            |option: &&str| option.starts_with('-') && TAKE_A_VALUE.contains(&option.trim_start_matches('-'));
        meanings.push(match word.to_str().filter(takes_a_value) {
            Some(option) => match words.next() {
                Some(value) => separate(option, value),
                None => Meaning::Local(format!("{option} lacks its value")),
            },
            None if word.starts_with("-") => single(word),
            None => Meaning::Input(word.as_ref()),
        });
    }
    meanings
}

fn separate<'a>(option: &str, value: &'a OsStr) -> Meaning<'a> {
    let name = option.trim_start_matches('-');
    let meaning = match name {
        "mllvm" | "plugin-opt" => classify(&format!("{option}="), value),
        _ => about_paths(name, value).unwrap_or_else(|| judge(format!("{option}="), name, value)),
    };
    match meaning {
        Meaning::Words(_) => Meaning::Words(vec![option.to_owned(), value.to_string_lossy().into()]),
        meaning => meaning,
    }
}

fn single(word: &OsStr) -> Meaning<'_> {
    let (name, value) = name_and_value(word);
    let looks_long = ["-lto-", "-library", "-opt-", "-omagic", "-oformat", "-orphan", "-output"]
        .iter()
        .any(|long| word.starts_with(long));
    match word.as_bytes() {
        [b'-', letter @ (b'L' | b'l' | b'o'), value @ ..] if !looks_long => {
            about_paths(&char::from(*letter).to_string(), OsStr::from_bytes(value))
                .unwrap_or(Meaning::Nothing)
        }
        _ if ["mllvm", "plugin-opt"].contains(&name.trim_start_matches('-')) => {
            classify(&format!("{name}="), value)
        }
        _ => about_paths(name.trim_start_matches('-'), value).unwrap_or_else(|| classify("", word)),
    }
}

fn about_paths<'a>(name: &str, value: &'a OsStr) -> Option<Meaning<'a>> {
    Some(match name {
        "o" | "output" | "output-file" => Meaning::Output(value.as_ref()),
        "l" | "library" => Meaning::Library(value),
        "cuda-path" => Meaning::Cuda(value.as_ref()),
        // lld has LTO built in, and ignores the plugin that GNU ld needs.
        "L" | "library-path" | "flavor" | "dependency-file" | "plugin" => Meaning::Nothing,
        _ => return None,
    })
}

/// `option` is the linker's own, or one that `carrier` hands on to LLVM.
fn classify<'a>(carrier: &str, option: &'a OsStr) -> Meaning<'a> {
    // LLVM takes an option's value from the next word too, and reads response files of its own.
    if !carrier.is_empty() && option.starts_with("@") {
        return Meaning::Local(format!("{carrier}{} names a response file", option.display()));
    }
    if !carrier.is_empty()
        && !option.starts_with("-")
        && !option.as_bytes().contains(&b'=')
        && looks_like_a_path(option)
    {
        return judge(carrier.to_owned(), "", option);
    }
    let (name, value) = name_and_value(option);
    let equals = if name.len() < option.len() { "=" } else { "" };
    judge(format!("{carrier}{name}{equals}"), name.trim_start_matches('-'), value)
}

fn judge<'a>(prefix: String, name: &str, value: &'a OsStr) -> Meaning<'a> {
    let (option, path) = (prefix.trim_end_matches('='), Path::new(value));
    let is_file = |value: &OsStr| {
        Path::new(value).is_file()
            && (looks_like_a_path(value) || READ.iter().any(|part| name.contains(part)))
    };
    let must_be_a_path = value.as_bytes().contains(&b'/')
        || !value.is_empty() && ["file", "filename", "path", "script"].iter().any(|end| name.ends_with(end));
    if WRITE_OR_LOAD.iter().any(|part| prefix.contains(part))
        || PRINT_OR_INCLUDE.contains(&name)
        || name.starts_with('T')
    {
        Meaning::Local(format!("{option} has an effect besides the code object"))
    } else if is_file(value) {
        Meaning::Reads(prefix, path)
    } else if must_be_a_path || value.split_at_each(b',').any(is_file) {
        Meaning::Local(format!("{option} names a file that kiln can't read"))
    } else if let Some(value) = value.to_str().filter(|_| !prefix.contains('\u{fffd}')) {
        Meaning::Words(vec![format!("{prefix}{value}")])
    } else {
        Meaning::Local(format!("the value of {option} is not UTF-8"))
    }
}

fn looks_like_a_path(value: &OsStr) -> bool {
    value.as_bytes().contains(&b'/') || Path::new(value).extension().is_some()
}

fn name_and_value(word: &OsStr) -> (String, &OsStr) {
    let mut halves = word.as_bytes().splitn(2, |&byte| byte == b'=');
    let name = String::from_utf8_lossy(halves.next().unwrap_or_default()).into_owned();
    (name, OsStr::from_bytes(halves.next().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn check(line: &str, expected: impl Fn(&Meaning) -> bool) {
        let words: Vec<OsString> = line.split(' ').map(Into::into).collect();
        let meanings = meanings(&words);
        assert!(meanings.len() == 1 && expected(&meanings[0]), "{line}: {meanings:?}");
    }

    #[test]
    fn plain_options_keep_their_spelling() {
        for line in [
            "-shared",
            "-m elf64_amdgpu",
            "--lto-O3",
            "-plugin-opt=-mattr=+xnack",
            "-mllvm -unroll-threshold=4",
            "-plugin-opt=mcpu=src",
            "--no-undefined",
            "-plugin-opt=O3",
            "-plugin-opt=-use-profile",
        ] {
            check(line, |meaning| *meaning == Meaning::Words(line.split(' ').map(Into::into).collect()));
        }
    }

    #[test]
    fn a_file_that_an_option_reads_is_found_in_every_spelling() {
        for (line, prefix) in [
            ("--version-script Cargo.toml", "--version-script="),
            ("--version-script=Cargo.toml", "--version-script="),
            ("-plugin-opt=-anything=Cargo.toml", "-plugin-opt=-anything="),
            ("-mllvm -anything=Cargo.toml", "-mllvm=-anything="),
            ("-plugin-opt=Cargo.toml", "-plugin-opt="),
        ] {
            check(line, |meaning| *meaning == Meaning::Reads(prefix.into(), Path::new("Cargo.toml")));
        }
    }

    #[test]
    fn other_effects_keep_the_link_here() {
        for line in [
            "-save-temps",
            "-plugin-opt=save-temps",
            "-Map Cargo.toml",
            "-Map=m",
            "-Tx.ld",
            "-T a.ld",
            "--load-pass-plugin=Cargo.toml",
            "-plugin-opt=opt-remarks-filename=r",
            "-mllvm -x=/no/file",
            "-mllvm -x=Cargo.toml,main.rs",
            "-plugin-opt=@Cargo.toml",
            "-o",
        ] {
            check(line, |meaning| matches!(meaning, Meaning::Local(_)));
        }
    }
}
