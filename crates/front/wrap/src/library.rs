//! Puts the preloaded library where the loader can take it from.

use std::env;
use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use kiln_digest::Digest;
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));
const NAME_START: &str = "kiln-preload-";

/// In kiln's own folder, which other hosts may share, or else in one of the user's own under `/tmp`.
pub fn install(kiln_dir: Option<&Path>) -> Result<PathBuf> {
    let elsewhere = || install_in(Path::new(&format!("/tmp/kiln-wrap-{}", geteuid().as_raw())));
    // A build may clean its own folder. The usual cache is safe, though the build be in the home folder.
    let here =
        env::current_dir().ok().filter(|here| env::home_dir().is_none_or(|home| !home.starts_with(here)));
    match kiln_dir.filter(|folder| here.is_none_or(|here| !folder.starts_with(here))) {
        Some(folder) => install_in(&folder.join("wrap")).or_else(|error| elsewhere().or(Err(error))),
        None => elsewhere(),
    }
}

/// Whether an entry of `LD_PRELOAD` is this library, from any release.
pub fn is_ours(entry: &[u8]) -> bool {
    entry.rsplit(|&byte| byte == b'/').next().is_some_and(|name| name.starts_with(NAME_START.as_bytes()))
}

fn install_in(folder: &Path) -> Result<PathBuf> {
    let path = folder.join(format!("{NAME_START}{:.16}.so", Digest::of(LIBRARY)));
    let install = || {
        let is_plain = !path.as_os_str().as_bytes().iter().any(|byte| b" :$".contains(byte));
        ensure!(is_plain, "LD_PRELOAD can't hold a path with a space, a colon or a dollar sign");
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        ensure!(fs::symlink_metadata(folder)?.uid() == geteuid().as_raw(), "it belongs to another user");
        ensure!(!statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC), "it is mounted noexec");
        // A program that has changed its user would complain of a library that it can't read.
        fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        if !fs::read(&path).is_ok_and(|found| found == LIBRARY) {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(LIBRARY)?;
            file.as_file().set_permissions(Permissions::from_mode(0o644))?;
            file.persist(&path)?;
        }
        Ok(())
    };
    install().with_context(|| format!("cannot put a library in {}", folder.display()))?;
    Ok(path)
}
