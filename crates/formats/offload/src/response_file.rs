//! `@file` arguments, read as clang and lld read them on Linux.
//!
//! Words are split at white space. Quotes of either kind join words, and a backslash takes the next
//! byte as it is, inside quotes too. Empty quotes make no word, and a word ends at its first NUL. A
//! nested `@file` is found from the working folder, and a word that names no file stays as it is.
//! The source is `TokenizeGNUCommandLine`, in llvm/lib/Support/CommandLine.cpp.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use crate::Error;
use crate::reader::within;

pub const DEEPEST_NESTING: u64 = 64;
/// Of all the response files of one command, counting each as often as it is named.
pub const LARGEST_TOTAL: u64 = 256 << 20;
pub const MOST_FILES: u64 = 65536;

/// What is wrong, and in which file.
#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", file.display())]
pub struct ExpandError {
    file: OsString,
    cause: Error,
}

#[derive(Default)]
struct Expansion {
    words: Vec<OsString>,
    files: u64,
    bytes: u64,
}

pub fn expand(words: &[OsString]) -> Result<Vec<OsString>, ExpandError> {
    let mut expansion = Expansion::default();
    expansion.add(words.to_vec(), 0)?;
    Ok(expansion.words)
}

impl Expansion {
    fn add(&mut self, words: Vec<OsString>, depth: u64) -> Result<(), ExpandError> {
        for word in words {
            // A pipe can be read only once, and the real command needs it.
            match word.as_bytes().strip_prefix(b"@").map(|file| Path::new(OsStr::from_bytes(file))) {
                Some(file) if file.is_file() => {
                    let words =
                        self.read(file, depth).map_err(|cause| ExpandError { file: file.into(), cause })?;
                    self.add(words, depth + 1)?;
                }
                _ => self.words.push(word),
            }
        }
        Ok(())
    }

    fn read(&mut self, file: &Path, depth: u64) -> Result<Vec<OsString>, Error> {
        let unreadable = |error| Error::Unreadable { path: file.into(), error };
        let size = fs::metadata(file).map_err(unreadable)?.len();
        within(depth + 1, DEEPEST_NESTING, "the nesting of response files")?;
        self.files = within(self.files + 1, MOST_FILES, "the number of response files")?;
        self.bytes = within(self.bytes + size, LARGEST_TOTAL, "the size of the response files")?;
        match &fs::read(file).map_err(unreadable)?[..] {
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => Err(Error::Unsupported("UTF-16 response file".to_owned())),
            [0xef, 0xbb, 0xbf, text @ ..] | text => Ok(split(text)),
        }
    }
}

pub fn split(text: &[u8]) -> Vec<OsString> {
    let (mut words, mut word, mut quote) = (Vec::new(), Vec::new(), None);
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.push(bytes.next().unwrap_or(byte)),
            (b'"' | b'\'', None) => quote = Some(byte),
            _ if quote == Some(byte) => quote = None,
            (b' ' | b'\t' | b'\r' | b'\n', None) => words.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    let c_string =
        |word: Vec<u8>| OsString::from_vec(word.into_iter().take_while(|&byte| byte != 0).collect());
    words.into_iter().chain([word]).filter(|word| !word.is_empty()).map(c_string).collect()
}

/// The text that [`split`], clang and lld turn into `words`.
pub fn join(words: &[OsString]) -> Vec<u8> {
    let mut text = Vec::new();
    for word in words {
        text.push(b'"');
        for &byte in word.as_bytes() {
            text.extend(matches!(byte, b'"' | b'\\').then_some(b'\\').into_iter().chain([byte]));
        }
        // Empty quotes would vanish, and an option would take the next word for its value.
        text.extend(word.is_empty().then_some(0));
        text.extend(b"\"\n");
    }
    text
}
