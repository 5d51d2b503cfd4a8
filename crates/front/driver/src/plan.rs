//! What the driver prints for `-###`.
//!
//! Its temporary files have random names, which a linker can copy into its output. In a [`DriverPlan`]
//! the folder is [`TEMPORARY`] and each random part is a serial number, so a plan is the same every
//! time, and can be followed again.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

use memchr::memmem;
use serde::{Deserialize, Serialize};

use kiln_command::CommandLine;

/// Stands for the temporary folder. No real argument holds this byte.
pub const TEMPORARY: u8 = 0;

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct DriverPlan {
    pub steps: Vec<CommandLine>,
    /// The assembly that the driver would write for the object that embeds the bundle.
    pub embedding_script: Vec<u8>,
    /// The file that the script includes.
    pub bundle: Option<OsString>,
    pub warnings: Vec<u8>,
    pub configuration_files: Vec<OsString>,
}

impl DriverPlan {
    /// `None` if the driver found an error, or printed something that is not understood.
    pub fn parse(mut text: &[u8], temporary_folder: &Path) -> Option<Self> {
        let mut names = Names { folder: temporary_folder.as_os_str().as_bytes(), serials: HashMap::new() };
        let mut plan = Self::default();
        while !text.is_empty() {
            if text.starts_with(b" \"") {
                let mut words = quoted_words(&mut text)?.into_iter().map(|word| names.settle(&word));
                let program = OsString::from_vec(words.next()?);
                plan.steps.push(CommandLine::new(program, words.map(OsString::from_vec).collect()));
                continue;
            }
            let (line, rest) = text.split_at(memchr::memchr(b'\n', text).map_or(text.len(), |end| end + 1));
            text = rest;
            let holds = |mark: &str| memmem::find(line, mark.as_bytes()).is_some();
            if holds("error: ") {
                return None;
            } else if holds("warning: ") || holds("note: ") || holds("remark: ") {
                plan.warnings.extend(line);
            } else if let Some(path) = line.strip_prefix(b"Configuration file: ") {
                plan.configuration_files.push(OsStr::from_bytes(path.trim_ascii_end()).into());
            } else if let Some(mut operand) = line.strip_prefix(b"  .incbin") {
                let path = names.settle(&quoted_words(&mut operand)?.pop()?);
                plan.embedding_script.extend([b"  .incbin \"", &path[..], b"\"\n"].concat());
                plan.bundle = Some(OsString::from_vec(path));
            } else if line.starts_with(b"  .") || line.starts_with(b"__hip_") && line.ends_with(b":\n") {
                plan.embedding_script.extend(line);
            } else if line.starts_with(b" ") {
                return None;
            }
        }
        Some(plan)
    }
}

/// Takes one line of ` "word" "word"`, in which a backslash escapes the next byte.
fn quoted_words(text: &mut &[u8]) -> Option<Vec<Vec<u8>>> {
    let mut words = Vec::new();
    while let Some(rest) = text.strip_prefix(b" \"") {
        let (mut bytes, mut word) = (rest.iter(), Vec::new());
        loop {
            match *bytes.next()? {
                b'"' => break,
                b'\\' => word.push(*bytes.next()?),
                byte => word.push(byte),
            }
        }
        words.push(word);
        *text = bytes.as_slice();
    }
    *text = text.strip_prefix(b"\n")?;
    Some(words)
}

struct Names<'a> {
    folder: &'a [u8],
    /// By the name up to the end of a random part.
    serials: HashMap<Vec<u8>, usize>,
}

impl Names<'_> {
    fn settle(&mut self, word: &[u8]) -> Vec<u8> {
        let Some(start) = memmem::find(word, self.folder) else { return word.to_vec() };
        let name = &word[start + self.folder.len()..];
        let (name, rest) = name.split_at(memmem::find(name, self.folder).unwrap_or(name.len()));

        let mut settled = [&word[..start], &[TEMPORARY]].concat();
        let mut index = 0;
        while let Some(&byte) = name.get(index) {
            settled.push(byte);
            index += 1;
            let digits = name[index..].iter().take_while(|byte| byte.is_ascii_hexdigit()).count();
            if byte == b'-' && digits == 6 {
                index += digits;
                let next = self.serials.len();
                settled
                    .extend(self.serials.entry(name[..index].to_vec()).or_insert(next).to_string().bytes());
            }
        }
        [settled, self.settle(rest)].concat()
    }
}

pub fn is_temporary(path: &OsStr) -> bool {
    path.as_bytes().first() == Some(&TEMPORARY)
}

/// The temporary file that a word names, alone or after an option.
pub fn temporary_in(word: &OsStr) -> Option<&OsStr> {
    memchr::memchr(TEMPORARY, word.as_bytes()).map(|start| OsStr::from_bytes(&word.as_bytes()[start..]))
}

/// A packager's words hold more after the name.
pub fn mentions(step: &CommandLine, temporary: &Path) -> bool {
    step.arguments
        .iter()
        .any(|word| memmem::find(word.as_bytes(), temporary.as_os_str().as_bytes()).is_some())
}

#[cfg(test)]
mod tests {
    use super::*;

    const PRINTED: &[u8] = b"clang version 19\nc: warning: unused\n  .incbin \"/t/a-12ab34-00ff00.fb\"\n \
        \"lld\" \"-o=/t/a-12ab34.o\" \"a \\\"b\\$\xff\n.o\"\n \"ld\" \"/t/a-12ab34.o\" \"/t/b-12ab34/c.o\"\n";

    #[test]
    fn random_names_become_serial_numbers() {
        let plan = DriverPlan::parse(PRINTED, Path::new("/t")).unwrap();
        let words =
            |step: usize| plan.steps[step].arguments.iter().map(|word| word.as_bytes()).collect::<Vec<_>>();
        assert_eq!(words(0), [&b"-o=\0/a-0.o"[..], b"a \"b$\xff\n.o"]);
        assert_eq!(words(1), [&b"\0/a-0.o"[..], b"\0/b-2/c.o"]);
        assert_eq!(plan.bundle.unwrap(), "\0/a-0-1.fb");
        assert_eq!(plan.warnings, b"c: warning: unused\n");
    }

    #[test]
    fn damaged_text_is_refused_or_read_and_never_a_panic() {
        let mut random = fastrand::Rng::with_seed(1);
        let refused = (0..5000).filter(|_| {
            let mut text = PRINTED[..random.usize(1..PRINTED.len())].to_vec();
            let index = random.usize(..text.len());
            text[index] = *random.choice(b" \"\\\n-/t0").unwrap();
            DriverPlan::parse(&text, Path::new("/t")).is_none()
        });
        assert!(refused.count() > 1000);
    }
}
