//! The shared libraries that a program loads, as its own loader finds them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, io};

use memchr::memmem;
use object::{Object, ObjectSection, ReadCache};

use crate::Watched;

/// Empty for a static program or a script.
pub fn loaded_by(program: &Path) -> io::Result<Vec<PathBuf>> {
    let Some(interpreter) = section(program, ".interp")? else { return Ok(Vec::new()) };
    let loader = OsStr::from_bytes(interpreter.strip_suffix(b"\0").unwrap_or(&interpreter));
    // `$ORIGIN` is the folder of the real file.
    let listing =
        Command::new(loader).arg("--list").arg(program.canonicalize()?).stdin(Stdio::null()).output()?;
    if !listing.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&listing.stderr).trim().to_owned()));
    }
    let mut libraries = vec![PathBuf::from(loader)];
    for line in listing.stdout.split(|&byte| byte == b'\n') {
        // "\tlibz.so.1 => /lib/libz.so.1 (0x00007f...)"
        if let (Some(arrow), Some(address)) = (memmem::find(line, b" => "), memmem::rfind(line, b" (0x"))
            && let Some(path) = line.get(arrow + 4..address)
        {
            libraries.push(std::path::absolute(OsStr::from_bytes(path))?);
        }
    }
    Ok(libraries)
}

/// Whether a library defines or uses anything of LLVM's. The others (libc, zlib) differ from one
/// machine to the next without changing any generated code, and must not split a farm's cache.
pub fn is_part_of_llvm(library: &Path) -> io::Result<bool> {
    let names = section(library, ".dynstr")?;
    Ok(names.is_none_or(|names| {
        ["4llvm", "LLVM"].iter().any(|mark| memmem::find(&names, mark.as_bytes()).is_some())
    }))
}

/// `libLLVM.so.19.1` or `libLLVM-15.so.1`, but not one component such as `libLLVMCore.so`.
pub fn is_libllvm(library: &Path) -> bool {
    let rest = library.file_name().and_then(|name| name.as_bytes().strip_prefix(b"libLLVM"));
    matches!(rest, Some([b'.' | b'-', ..]))
}

/// Watches the places where a new library would hide one that is `loaded` now. The folders
/// themselves may be ones that every link writes to.
pub fn watch_search_path(library_path: Option<&OsStr>, loaded: &BTreeSet<OsString>, watched: &mut Watched) {
    watched.add(Path::new("/etc/ld.so.cache"));
    for folder in library_path.iter().flat_map(env::split_paths) {
        let names = loaded.iter().filter_map(|library| Path::new(library).file_name());
        names.chain([OsStr::new("glibc-hwcaps")]).for_each(|name| watched.add(&folder.join(name)));
    }
}

fn section(path: &Path, name: &str) -> io::Result<Option<Vec<u8>>> {
    let file = ReadCache::new(File::open(path)?);
    let Ok(elf) = object::File::parse(&file) else { return Ok(None) };
    Ok(elf.section_by_name(name).and_then(|section| section.data().ok()).map(<[u8]>::to_vec))
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn only_a_library_of_the_same_name_outdates_a_search() {
        let (folder, mut watched) = (tempfile::tempdir().unwrap(), Watched::default());
        watch_search_path(Some(folder.path().as_ref()), &["/lib/libLLVM.so.19".into()].into(), &mut watched);
        fs::write(folder.path().join("libphysics.so"), "").unwrap();
        assert!(watched.unchanged());
        fs::write(folder.path().join("libLLVM.so.19"), "").unwrap();
        assert!(!watched.unchanged());
    }
}
