//! Where one local daemon is found: its socket, and the lock that it holds for as long as it lives.
//!
//! A daemon that is leaving, or is frozen, has its folder set aside, so the next one waits for nothing.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, SystemTime};

use rustix::fs::Mode;

const SOCKET: &str = "socket";
const DAEMON_LOCK: &str = "daemon.lock";
/// How often a daemon, or a command that is starting one, sets the time of the daemon's lock.
const PULSE: Duration = Duration::from_millis(500);
/// A daemon that misses this many beats of its pulse is frozen.
const MISSED_BEATS: u32 = 6;

/// A folder that only its owner can enter.
pub struct RunFolder {
    path: PathBuf,
    handle: File,
}

impl RunFolder {
    pub fn create(path: &Path) -> io::Result<Self> {
        let create =
            |_| DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| Self::open(path));
        // A daemon that leaves may remove the folder above at any moment.
        Self::open(path).or_else(create).or_else(create)
    }

    pub fn open(path: &Path) -> io::Result<Self> {
        let handle = File::open(path)?;
        // Asked of the kernel, since under fakeroot the C library says that root owns everything.
        let status = rustix::fs::fstat(&handle)?;
        if status.st_uid != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user; give each user a KILN_DIR"));
        }
        if status.st_mode & 0o077 != 0 {
            rustix::fs::fchmod(&handle, Mode::RWXU)?;
        }
        Ok(Self { path: path.into(), handle })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// A socket's address holds only 107 bytes, so this one goes through the open folder.
    pub fn socket(&self) -> PathBuf {
        self.file(SOCKET)
    }

    /// The socket as other processes name it.
    pub fn socket_path(&self) -> PathBuf {
        self.path.join(SOCKET)
    }

    /// Whether a client could still find the socket by its name.
    pub fn is_reachable(&self) -> bool {
        same_file(&self.socket(), &self.socket_path())
    }

    pub(crate) fn is_in_place(&self) -> bool {
        same_file(&self.file("."), &self.path)
    }

    pub fn is_listening(&self) -> bool {
        UnixStream::connect(self.socket()).is_ok()
    }

    /// The pulse beats while it is open. A thread of its own stops only when the whole process does.
    pub fn daemon_lock(&self) -> io::Result<Arc<File>> {
        let lock = Arc::new(self.lock_file(DAEMON_LOCK)?);
        let watched = Arc::downgrade(&lock);
        thread::Builder::new().spawn(move || {
            while watched.upgrade().map(|lock| lock.set_modified(SystemTime::now())).is_some() {
                thread::sleep(PULSE);
            }
        })?;
        Ok(lock)
    }

    /// Whether a daemon lives here, which may not listen yet.
    pub fn is_taken(&self) -> bool {
        let lock = File::options().append(true).open(self.file(DAEMON_LOCK));
        lock.is_ok_and(|lock| matches!(lock.try_lock(), Err(TryLockError::WouldBlock)))
    }

    pub(crate) fn start_lock(&self) -> io::Result<File> {
        self.lock_file("start.lock")
    }

    /// Frees the folder's name for the next daemon, and returns its new one.
    pub fn set_aside(&self) -> io::Result<PathBuf> {
        let aside = self.path.with_extension(self.handle.metadata()?.ino().to_string());
        if self.is_in_place() {
            fs::rename(&self.path, &aside)?;
        }
        Ok(aside)
    }

    pub fn is_aside(&self) -> bool {
        self.path.extension().is_some()
    }

    /// Sets the folder aside, and removes it unless a daemon still lives in it.
    pub fn discard(&self) {
        if let Some(aside) = self.set_aside().ok().filter(|_| !self.is_taken()) {
            fs::remove_dir_all(&aside).ok();
            aside.parent().map(fs::remove_dir);
        }
    }

    /// Ends when the daemon's pulse has stopped. Beats are counted and not timed, since this process
    /// may have been suspended too.
    pub(crate) async fn frozen(&self) {
        let last_beat = || fs::metadata(self.file(DAEMON_LOCK)).and_then(|lock| lock.modified()).ok();
        let (mut seen, mut missed) = (None, 0);
        while missed < MISSED_BEATS {
            tokio::time::sleep(PULSE).await;
            let beat = last_beat();
            missed = if std::mem::replace(&mut seen, beat) == beat { missed + 1 } else { 1 };
        }
    }

    /// The name holds when the folder is set aside.
    pub(crate) fn file(&self, name: &str) -> PathBuf {
        format!("/proc/self/fd/{}/{name}", self.handle.as_raw_fd()).into()
    }

    fn lock_file(&self, name: &str) -> io::Result<File> {
        File::options().append(true).create(true).open(self.file(name))
    }
}

fn same_file(one: &Path, other: &Path) -> bool {
    let inode = |path| fs::metadata(path).map(|metadata| metadata.ino()).ok();
    inode(one).is_some_and(|own| inode(other) == Some(own))
}
