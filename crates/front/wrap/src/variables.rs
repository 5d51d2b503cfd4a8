//! The environment of a wrapped build, and the way out of it.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::process::CommandExt;
use std::path::{self, Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::library;

const PRELOAD: &str = "LD_PRELOAD";
/// The library acts only where this names a wrap's folder.
const ARMED: &str = "KILN_WRAP";
/// The same folder, for a kiln that has left the wrap.
const DISARMED: &str = "KILN_WRAP_FOLDER";
/// For a program that has a `__asan_default_options` of its own, which hides the library's.
const ASAN: (&str, &str) = ("ASAN_OPTIONS", "verify_asan_link_order=0");

pub struct Wrap {
    folder: PathBuf,
    library: PathBuf,
}

impl Wrap {
    /// `folder` is new, and lasts as long as the build.
    pub fn new(folder: &Path, kiln_dir: Option<&Path>) -> Result<Self> {
        let root = fs::metadata("/").context("cannot read /")?;
        let link = folder.join(format!("{:016x}{:016x}", root.dev(), root.ino()));
        symlink(env::current_exe()?, link).context("cannot make a link to kiln")?;
        Ok(Self { folder: path::absolute(folder)?, library: library::install(kiln_dir)? })
    }

    pub fn cover(&self, build: &mut Command) {
        let joined = |first: Option<OsString>, last: Option<OsString>| {
            let parts = first.into_iter().chain(last).filter(|part| !part.is_empty());
            parts.collect::<Vec<_>>().join(OsStr::new(":"))
        };
        build.env(PRELOAD, joined(env::var_os(PRELOAD), Some(self.library.clone().into())));
        build.env(ASAN.0, joined(Some(ASAN.1.into()), env::var_os(ASAN.0)));
        build.env(ARMED, &self.folder).env_remove(DISARMED);
    }
}

/// If this process is in a wrapped build, the same command outside it, which it must become. Otherwise
/// the compilers that it starts would come back to kiln.
pub fn leave() -> Option<Command> {
    let folder = env::var_os(ARMED)?;
    let mut words = env::args_os();
    let mut command = Command::new(env::current_exe().unwrap_or_else(|_| "/proc/self/exe".into()));
    command.arg0(words.next()?).args(words).env_remove(ARMED).env(DISARMED, folder);

    let preload = env::var_os(PRELOAD).unwrap_or_default();
    let entries = preload.as_bytes().split(|byte| b": ".contains(byte));
    let others: Vec<_> = entries.filter(|entry| !entry.is_empty() && !library::is_ours(entry)).collect();
    match others[..] {
        [] => command.env_remove(PRELOAD),
        _ => command.env(PRELOAD, OsStr::from_bytes(&others.join(&b':'))),
    };
    Some(command)
}

/// The folder of the wrapped build that this process has left, if there is one.
pub fn folder_of_build() -> Option<PathBuf> {
    env::var_os(DISARMED).map(Into::into)
}
