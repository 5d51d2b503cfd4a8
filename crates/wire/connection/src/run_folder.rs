//! Where the local daemon is found.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

const SOCKET: &str = "socket";

/// The folder of the daemon's socket and locks, which only its owner can enter.
pub struct RunFolder {
    path: PathBuf,
    handle: File,
}

impl RunFolder {
    pub fn create(path: &Path) -> io::Result<Self> {
        if let Some(parent) = path.parent().filter(|_| !path.exists()) {
            fs::create_dir_all(parent)?;
            DirBuilder::new().recursive(true).mode(0o700).create(path)?;
        }
        Self::open(path)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let handle = File::open(path)?;
        let metadata = handle.metadata()?;
        if metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user; give each user a KILN_DIR"));
        }
        if metadata.mode() & 0o077 != 0 {
            handle.set_permissions(PermissionsExt::from_mode(0o700))?;
        }
        Ok(Self { path: path.into(), handle })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A socket's address holds only 107 bytes, so this one goes through the open folder.
    pub fn socket(&self) -> PathBuf {
        format!("/proc/self/fd/{}/{SOCKET}", self.handle.as_raw_fd()).into()
    }

    /// Whether a client could still find the socket by its name.
    pub fn is_reachable(&self) -> bool {
        let inode = |path| fs::metadata(path).map(|metadata| metadata.ino()).ok();
        inode(self.socket()).is_some_and(|own| inode(self.path.join(SOCKET)) == Some(own))
    }

    pub fn daemon_lock(&self) -> io::Result<File> {
        self.lock_file("daemon.lock")
    }

    pub(crate) fn start_lock(&self) -> io::Result<File> {
        self.lock_file("start.lock")
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        File::options().append(true).create(true).open(self.path.join(name))
    }
}
