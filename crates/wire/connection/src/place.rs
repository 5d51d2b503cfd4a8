//! A place is one user's `KILN_DIR` on one host. Its daemons have their folders in one folder on local
//! storage, since `KILN_DIR` may be shared by many hosts.
//!
//! A place has a daemon for each view of the file system, named after that and its [`terms`](crate::terms).
//! A command with other terms starts a successor, and the two overlap only while both have work.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kiln_config::Config;
use kiln_digest::KeyBuilder;

use crate::run_folder::RunFolder;
use crate::terms;

/// Not `TMPDIR` or `XDG_RUNTIME_DIR`, which differ between a user's commands, and end with a job or login.
const LOCAL_STORAGE: [&str; 2] = ["/dev/shm", "/tmp"];
/// In the folder of a daemon that was started by hand: the digest of its remote cache and engine.
const SERVICES: &str = "services";
/// After this long, a folder with no daemon is litter.
const ABANDONED: Duration = Duration::from_secs(3600);

pub struct Place {
    folder: PathBuf,
    view: String,
    /// A folder in `KILN_DIR` that shows whose it is. While it is open, no other can get its inode.
    deed: RunFolder,
}

impl Place {
    /// Makes `KILN_DIR` if there is none.
    pub fn create(config: &Config) -> io::Result<Self> {
        if !config.dir.is_dir() {
            fs::create_dir_all(&config.dir)?;
        }
        Self::with(RunFolder::create(&released_run_folder(config))?)
    }

    pub fn open(config: &Config) -> io::Result<Self> {
        Self::with(RunFolder::open(&released_run_folder(config))?)
    }

    fn with(deed: RunFolder) -> io::Result<Self> {
        let (own, root) = (rustix::fs::stat(deed.file("."))?, rustix::fs::stat("/")?);
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        let name = KeyBuilder::new("place").text(&host).number(own.st_dev).number(own.st_ino).finish();
        let view = KeyBuilder::new("view")
            .text(&terms::namespace("mnt"))
            .number(root.st_dev)
            .number(root.st_ino)
            .finish();
        let places = local_folder().unwrap_or_else(|| deed.path().join("places"));
        Ok(Self { folder: places.join(format!("{name:.16}")), view: format!("{view:.12}"), deed })
    }

    /// False once `KILN_DIR` has been deleted, even if it has been made again.
    pub fn still_stands(&self) -> bool {
        self.deed.is_in_place()
    }

    pub fn folder_on_demand(&self, config: &Config) -> PathBuf {
        self.folder.join(format!("{}-{:.16}", self.view, terms::digest(config)))
    }

    pub fn folder_by_hand(&self) -> PathBuf {
        self.folder.join(format!("{}-by-hand", self.view))
    }

    /// Tells commands what the daemon in `folder` offers, which was started by hand.
    pub fn advertise(folder: &RunFolder, config: &Config) -> io::Result<()> {
        fs::write(folder.file(SERVICES), config.services_digest().to_string())
    }

    /// Someone chose that daemon's terms, so it serves every command that names no other store or engine.
    pub(crate) fn daemon_by_hand(&self, config: &Config) -> Option<RunFolder> {
        let folder = RunFolder::open(&self.folder_by_hand()).ok()?;
        let names_none = config.remote_url.is_none() && config.reapi_url.is_none();
        let is_alike =
            || fs::read_to_string(folder.file(SERVICES)).ok() == Some(config.services_digest().to_string());
        (names_none || is_alike()).then_some(folder)
    }

    /// The folders that have a daemon, in any view, with those that are set aside.
    pub fn daemons(&self) -> Vec<RunFolder> {
        entries(&self.folder)
            .filter_map(|path| RunFolder::open(&path).ok())
            .filter(RunFolder::is_taken)
            .collect()
    }

    pub fn has_in_view(&self, daemon: &RunFolder) -> bool {
        daemon
            .path()
            .file_name()
            .is_some_and(|name| name.as_encoded_bytes().starts_with(self.view.as_bytes()))
    }

    /// Removes what killed daemons have left, of this place and the user's others.
    pub fn sweep(&self) {
        let is_old = |path: &PathBuf| {
            let modified = fs::metadata(path).and_then(|file| file.modified());
            modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age > ABANDONED))
        };
        for place in self.folder.parent().into_iter().flat_map(entries).filter(is_old) {
            for path in entries(&place).filter(is_old) {
                if !RunFolder::open(&path).is_ok_and(|folder| folder.is_taken()) {
                    fs::remove_dir_all(&path).ok();
                }
            }
            fs::remove_dir(&place).or_else(|_| fs::remove_file(&place)).ok();
        }
    }
}

/// This user's own, on local storage.
pub(crate) fn local_folder() -> Option<PathBuf> {
    let name = format!("kiln-{}", rustix::process::geteuid().as_raw());
    LOCAL_STORAGE.into_iter().map(|storage| Path::new(storage).join(&name)).find(|path| {
        DirBuilder::new().mode(0o700).create(path).ok();
        !path.is_symlink() && RunFolder::open(path).is_ok()
    })
}

/// Where release 0.1 has its daemon, and its clients look for one.
pub fn released_run_folder(config: &Config) -> PathBuf {
    config.dir.join("run")
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}
