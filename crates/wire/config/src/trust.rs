//! Whose project files may send code elsewhere.
//!
//! Owners are asked of the kernel and not of the C library, in which fakeroot makes every file root's.

use std::path::Path;

use rustix::fs::{lstat, stat};

use crate::value::Folders;

/// The user ID of a stranger who controls `file`, unless its folder is among the `trusted`.
pub fn stranger_behind(file: &Path, trusted: &Folders, sudo_user: Option<u32>) -> Option<u32> {
    let user = rustix::process::geteuid();
    let is_known =
        |&owner: &u32| owner == 0 || owner == user.as_raw() || user.is_root() && sudo_user == Some(owner);
    // Whoever owns a symbolic link chooses the file.
    let owners = [lstat(file), stat(file)].map(|file| file.map_or(u32::MAX, |file| file.st_uid));
    let stranger = owners.into_iter().find(|owner| !is_known(owner))?;
    let folder = file.parent().and_then(|folder| folder.canonicalize().ok());
    let is_trusted = |named: &Path| {
        named == Path::new(Folders::ANY) || folder.is_some() && named.canonicalize().ok() == folder
    };
    (!trusted.0.iter().any(|named| is_trusted(named))).then_some(stranger)
}
