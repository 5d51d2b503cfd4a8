//! The shared libraries that a program loads, as its own loader finds them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use memchr::memmem;

use crate::elf::{run_paths, section, section_holds};
use crate::memory::Watched;

pub const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";
pub const PRELOAD: &str = "LD_PRELOAD";

/// With these two variables and no others. Empty for a static program or a script.
pub fn loaded_by(
    program: &Path,
    library_path: Option<&OsStr>,
    preload: Option<&OsStr>,
) -> io::Result<Vec<PathBuf>> {
    let Some(interpreter) = section(program, ".interp")? else { return Ok(Vec::new()) };
    let loader = OsStr::from_bytes(interpreter.strip_suffix(b"\0").unwrap_or(&interpreter));
    let mut command = Command::new(loader);
    command.env_clear().envs(library_path.map(|list| (LIBRARY_PATH, list)));
    command.envs(preload.map(|list| (PRELOAD, list))).stdin(Stdio::null());
    // `$ORIGIN` is the folder of the real file.
    let listing = command.arg("--list").arg(program.canonicalize()?).output()?;
    if !listing.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&listing.stderr).trim().to_owned()));
    }
    let listed = listing.stdout.split(|&byte| byte == b'\n').filter_map(listed_path);
    [loader].into_iter().chain(listed.filter(|&path| path != loader)).map(std::path::absolute).collect()
}

/// From "\tlibz.so.1 => /lib/libz.so.1 (0x7f00)". One that was asked for by its path has no arrow.
fn listed_path(line: &[u8]) -> Option<&OsStr> {
    let line = line[..memmem::rfind(line, b" (0x")?].trim_ascii_start();
    let path = memmem::find(line, b" => ").map_or(line, |arrow| &line[arrow + 4..]);
    path.contains(&b'/').then(|| OsStr::from_bytes(path))
}

/// Those that define or use anything of LLVM's. The others (libc, zlib) differ from one machine to
/// the next without changing any generated code, and must not split a farm's cache.
pub fn parts_of_llvm(libraries: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let mut parts = Vec::new();
    for library in libraries {
        if section_holds(library, ".dynstr", &["4llvm", "LLVM"])?.unwrap_or(true) {
            parts.push(library.clone());
        }
    }
    Ok(parts)
}

/// `libLLVM.so.19.1` or `libLLVM-15.so.1`, but not one component such as `libLLVMCore.so`.
pub fn is_libllvm(library: &Path) -> bool {
    let rest = library.file_name().and_then(|name| name.as_bytes().strip_prefix(b"libLLVM"));
    matches!(rest, Some([b'.' | b'-', ..]))
}

/// The folders that the loader tries for `program` before it looks in its cache.
pub fn searched_folders(program: &Path, library_path: Option<&OsStr>) -> io::Result<Vec<PathBuf>> {
    let mut origin = program.canonicalize()?;
    origin.pop();
    let expand = |folder: PathBuf| {
        let rest = ["$ORIGIN", "${ORIGIN}"].iter().find_map(|token| folder.strip_prefix(token).ok());
        rest.map(|rest| origin.join(rest)).unwrap_or(folder)
    };
    let lists = run_paths(program)?;
    let lists = lists.iter().map(OsString::as_os_str).chain(library_path);
    Ok(lists.flat_map(env::split_paths).map(expand).filter(|folder| folder.is_absolute()).collect())
}

/// Watches the places where a new library would hide one that is `loaded` now. The folders
/// themselves may be ones that every link writes to.
pub fn watch_search(folders: &BTreeSet<PathBuf>, loaded: &BTreeSet<OsString>) -> Watched {
    let mut watched = Watched::default();
    watched.add(Path::new("/etc/ld.so.cache"));
    for folder in folders {
        let names = loaded.iter().filter_map(|library| Path::new(library).file_name());
        names.chain([OsStr::new("glibc-hwcaps")]).for_each(|name| watched.add(&folder.join(name)));
    }
    watched
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_library_of_the_same_name_outdates_a_search() {
        let folder = tempfile::tempdir().unwrap();
        let watched = watch_search(&[folder.path().into()].into(), &["/lib/libLLVM.so.19".into()].into());
        fs::write(folder.path().join("libphysics.so"), "").unwrap();
        assert!(watched.unchanged());
        fs::write(folder.path().join("libLLVM.so.19"), "").unwrap();
        assert!(!watched.unchanged());
    }

    #[test]
    fn a_library_is_listed_however_it_was_asked_for() {
        let path = |line: &'static str| listed_path(line.as_bytes()).and_then(OsStr::to_str);
        assert_eq!(path("\tlibz.so.1 => /a b/libz.so.1 (0x7f00)"), Some("/a b/libz.so.1"));
        assert_eq!(path("\t/opt/libLLVM.so.19 (0x7f00)"), Some("/opt/libLLVM.so.19"));
        assert_eq!(path("\tlinux-vdso.so.1 (0x7f00)"), None);
    }
}
