//! The files that a host link reads.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use crate::line::{CommandLine, Word};

/// Options whose next word can be the name of a file without being an input.
const TAKE_A_VALUE: &[&str] = &[
    "-o",
    "--output",
    "-L",
    "--library-path",
    "-m",
    "-e",
    "-u",
    "-z",
    "-h",
    "-soname",
    "-rpath",
    "-plugin",
    "-dynamic-linker",
    "-Map",
    "-MF",
    "-MT",
    "-include",
    "--dependency-file",
];

pub struct HostInput {
    pub path: PathBuf,
    pub whole_archive: bool,
}

/// The objects and libraries that exist, in order. `-l` also looks in `more_folders`, for files with
/// these extensions.
pub fn host_inputs(line: &CommandLine, more_folders: &[PathBuf], extensions: &[&str]) -> Vec<HostInput> {
    let folders = [&library_folders(line), more_folders].concat();

    let library = |name: &OsStr| find_library(name, &folders, extensions);

    let (mut inputs, mut whole_archive) = (Vec::new(), false);
    let mut words = line.arguments.iter();
    while let Some(word) = words.next() {
        let path = match word.to_str().unwrap_or_default() {
            flag @ ("--whole-archive" | "-whole-archive" | "--no-whole-archive" | "-no-whole-archive") => {
                whole_archive = !flag.contains("no-");
                None
            }
            "-l" | "--library" => words.next().and_then(|name| library(name)),
            option if TAKE_A_VALUE.contains(&option) => words.next().and(None),
            _ if word.starts_with("-") => {
                word.after("-l").or_else(|| word.after("--library=")).and_then(library)
            }
            _ => Some(PathBuf::from(word)).filter(|path| path.is_file()),
        };
        inputs.extend(path.map(|path| HostInput { path, whole_archive }));
    }
    inputs
}

/// Whether some `-l` names no file with these extensions in the line's own folders.
pub fn lacks_a_library(line: &CommandLine, extensions: &[&str]) -> bool {
    let folders = library_folders(line);
    let names = [line.values("-l", "-l"), line.values("--library", "--library=")].concat();
    names.iter().any(|name| find_library(name, &folders, extensions).is_none())
}

fn library_folders(line: &CommandLine) -> Vec<PathBuf> {
    let named = [line.values("-L", "-L"), line.values("--library-path", "--library-path=")].concat();
    named.into_iter().map(PathBuf::from).collect()
}

/// What `-lNAME` or `-l:FILE` means.
pub fn find_library(name: &OsStr, folders: &[impl AsRef<Path>], extensions: &[&str]) -> Option<PathBuf> {
    let with_extension =
        |extension: &&str| OsString::from_iter(["lib".as_ref(), name, ".".as_ref(), extension.as_ref()]);
    let names: Vec<_> = match name.after(":") {
        Some(file) => vec![file.into()],
        None => extensions.iter().map(with_extension).collect(),
    };
    let mut paths = folders.iter().flat_map(|folder| names.iter().map(|name| folder.as_ref().join(name)));
    paths.find(|path| path.is_file())
}
