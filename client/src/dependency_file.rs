//! `--dependency-file`. The stock link names its deleted temporary files there, so that the next
//! build links again, and leaves out the objects that they came from.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use path_clean::PathClean;

use kiln_command::{CommandLine, host_inputs};

pub struct DependencyFile(pub PathBuf);

impl DependencyFile {
    pub fn of(line: &CommandLine) -> Option<Self> {
        line.values("--dependency-file", "--dependency-file=").pop().map(|path| Self(path.into()))
    }

    /// Every linker ends the file with an empty rule for each dependency, one to a line. GNU ld
    /// escapes nothing, so those lines are the only place where names can be told apart.
    pub fn replace_temporary_files(&self, line: &CommandLine) -> Result<()> {
        let Ok(text) = fs::read(&self.0) else { return Ok(()) };
        let listed = text.split(|&byte| byte == b'\n').skip(1).filter_map(|line| line.strip_suffix(b":"));
        let (kept, gone): (Vec<_>, Vec<_>) = listed.map(existing_file).partition(Option::is_some);
        if gone.is_empty() {
            return Ok(());
        }
        let inputs = host_inputs(line, &[], &[]).into_iter().map(|input| input.path);
        self.write(line.output().unwrap_or(Path::new("a.out")), kept.into_iter().flatten().chain(inputs))
    }

    /// lld takes `.` and `..` out of the names that it lists.
    pub fn write_as_lld(&self, output: &Path, dependencies: &[PathBuf]) -> Result<()> {
        self.write(&output.clean(), dependencies.iter().map(|path| path.clean()))
    }

    fn write(&self, output: &Path, dependencies: impl IntoIterator<Item = PathBuf>) -> Result<()> {
        let (mut rule, mut empty_rules) = ([escape(output), b":".to_vec()].concat(), Vec::new());
        let mut seen = HashSet::new();
        for name in
            dependencies.into_iter().map(|path| escape(&path)).filter(|name| seen.insert(name.clone()))
        {
            rule.extend([b" \\\n ", &name[..]].concat());
            empty_rules.extend([b"\n", &name[..], b":\n"].concat());
        }
        fs::write(&self.0, [&rule[..], b"\n", &empty_rules].concat())
            .with_context(|| format!("cannot write {}", self.0.display()))
    }
}

fn existing_file(name: &[u8]) -> Option<PathBuf> {
    let is_escape = |index: usize| matches!(name[index..], [b'\\', b' ' | b'#', ..] | [b'$', b'$', ..]);
    let unescaped = (0..name.len()).filter(|&index| !is_escape(index)).map(|index| name[index]).collect();
    [name.to_vec(), unescaped]
        .into_iter()
        .map(|name| PathBuf::from(OsString::from_vec(name)))
        .find(|path| path.exists())
}

fn escape(path: &Path) -> Vec<u8> {
    let prefix = |byte| match byte {
        b' ' | b'#' => Some(b'\\'),
        b'$' => Some(b'$'),
        _ => None,
    };
    path.as_os_str().as_bytes().iter().flat_map(|&byte| prefix(byte).into_iter().chain([byte])).collect()
}
