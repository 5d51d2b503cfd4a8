//! A job gets none of its user's variables but the loader's search path. This file makes that path
//! mean the same in any folder, and notices when the other variables would have made a difference.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::error::{ToolchainError, unreadable};
use crate::libraries::{self, LIBRARY_PATH, PRELOAD};

const ALTERING: [&str; 4] = [
    // The loader lets an auditor put any library in another's place.
    "LD_AUDIT",
    // lld/ELF/Driver.cpp: writes an archive of the inputs.
    "LLD_REPRODUCE",
    // lld/ELF/SyntheticSections.cpp: goes into `.comment`.
    "LLD_VERSION",
    // ptxas and nvlink: writes their settings to a file.
    "DUMP_KNOBS_TO_FILE",
];

/// This process's `LD_LIBRARY_PATH`, in which a relative or empty entry is spelt out.
pub fn library_path() -> Option<OsString> {
    let (list, here) = (value(LIBRARY_PATH)?, env::current_dir().unwrap_or_default());
    let entries = list.as_bytes().split(|byte| b":;".contains(byte)).map(|entry| match entry {
        [b'$', ..] => OsStr::from_bytes(entry).into(),
        _ => here.join(OsStr::from_bytes(entry)).into_os_string(),
    });
    Some(entries.collect::<Vec<_>>().join(OsStr::new(":")))
}

/// Fails if `linker` would do something else here than it does in a job, where it loads `loaded`.
/// A preloaded library counts as any other does: only if it is part of LLVM. fakeroot's is not.
pub fn check(linker: &Path, loaded: &BTreeSet<OsString>) -> Result<(), ToolchainError> {
    if let Some(variable) = ALTERING.into_iter().find(|name| value(name).is_some()) {
        return Err(ToolchainError::Altered { variable });
    }
    let Some(preload) = value(PRELOAD) else { return Ok(()) };
    let here = libraries::loaded_by(linker, library_path().as_deref(), Some(&preload));
    let is_new = |path: &PathBuf| !loaded.contains(path.as_os_str());
    let added: Vec<_> = here.map_err(unreadable(linker))?.into_iter().filter(is_new).collect();
    match libraries::parts_of_llvm(&added).map_err(unreadable(linker))?[..] {
        [] => Ok(()),
        _ => Err(ToolchainError::Altered { variable: PRELOAD }),
    }
}

fn value(name: &str) -> Option<OsString> {
    env::var_os(name).filter(|value| !value.is_empty())
}
