//! The folders that jobs run in. Each worker keeps its own locked, so that the next one on its host
//! can tell what a killed worker left behind.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use kiln_digest::Digest;
use tempfile::TempDir;

use crate::lock::lock;

/// Diagnostics past this are cut.
const LONGEST_LOG: u64 = 16 << 20;
/// Written to only once it is held. So an empty one says nothing: its worker is starting, or the
/// file system has no locks.
const LOCK: &str = "lock";
const SYSTEM_FOLDERS: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];
/// As `statfs` names ext4, XFS, Btrfs, F2FS, bcachefs, ZFS, tmpfs, ramfs and overlayfs.
const LOCAL_FILE_SYSTEMS: [u32; 9] = [
    0xef53,
    0x5846_5342,
    0x9123_683e,
    0xf2f5_2010,
    0xca45_1a4e,
    0x2fc1_2fc1,
    0x0102_1994,
    0x8584_58f6,
    0x794c_7630,
];

pub struct Scratch {
    /// Where its folder may be, best first.
    parents: Vec<PathBuf>,
    /// An error once the folder is gone and no other could be made.
    claim: Mutex<Result<Claim, NoScratch>>,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("cannot make a folder for jobs: {0}")]
pub struct NoScratch(String);

struct Claim {
    folder: TempDir,
    lock: File,
}

impl Scratch {
    pub fn inside(parent: PathBuf) -> Result<Self, NoScratch> {
        Self::in_any(vec![parent])
    }

    /// In `preferred` or a temporary folder of the system's. One on the network is the last resort.
    pub fn on_local_storage(preferred: Option<PathBuf>) -> Result<Self, NoScratch> {
        let mut parents: Vec<_> = preferred.into_iter().chain(SYSTEM_FOLDERS.map(Into::into)).collect();
        parents.sort_by_cached_key(|parent| !is_local(parent));
        Self::in_any(parents)
    }

    fn in_any(parents: Vec<PathBuf>) -> Result<Self, NoScratch> {
        Ok(Self { claim: Ok(Claim::in_any(&parents)?).into(), parents })
    }

    /// Makes a new folder if someone has deleted the last.
    pub fn path(&self) -> Result<PathBuf, NoScratch> {
        let mut claim = lock(&self.claim);
        if !claim.as_ref().is_ok_and(Claim::is_in_place) {
            tracing::warn!("the folder for jobs is gone; making another");
            *claim = Claim::in_any(&self.parents);
        }
        claim.as_ref().map(|claim| claim.folder.path().into()).map_err(Clone::clone)
    }

    /// Fails if the last job found no folder.
    pub fn check(&self) -> Result<(), NoScratch> {
        lock(&self.claim).as_ref().map(drop).map_err(Clone::clone)
    }
}

impl Claim {
    fn in_any(parents: &[PathBuf]) -> Result<Self, NoScratch> {
        let (host, mut problems) = (rustix::system::uname(), Vec::new());
        for parent in parents {
            match Self::new(parent, host.nodename().to_bytes()) {
                Ok(claim) => return Ok(claim),
                Err(error) => problems.push(format!("{}: {error}", parent.display())),
            }
        }
        Err(NoScratch(problems.join("; ")))
    }

    /// Another host may not see this one's locks, so each has its own names.
    fn new(parent: &Path, host: &[u8]) -> io::Result<Self> {
        let prefix = format!("kiln-worker-{:.12}-", Digest::of(host));
        fs::create_dir_all(parent)?;
        for other in fs::read_dir(parent).into_iter().flatten().flatten() {
            if other.file_name().as_encoded_bytes().starts_with(prefix.as_bytes()) {
                remove_if_abandoned(&other.path()).ok();
            }
        }
        let private = Permissions::from_mode(0o700);
        let folder = tempfile::Builder::new().prefix(&prefix).permissions(private).tempdir_in(parent)?;
        let mut lock = File::create(folder.path().join(LOCK))?;
        if lock.try_lock().is_ok() {
            lock.write_all(b"held\n")?;
        }
        Ok(Self { folder, lock })
    }

    fn is_in_place(&self) -> bool {
        let identity = |file: io::Result<fs::Metadata>| file.map(|file| (file.dev(), file.ino())).ok();
        let named = identity(fs::metadata(self.folder.path().join(LOCK)));
        named.is_some() && named == identity(self.lock.metadata())
    }
}

fn remove_if_abandoned(folder: &Path) -> io::Result<()> {
    let entry = fs::symlink_metadata(folder)?;
    if entry.is_dir() && entry.uid() == rustix::process::geteuid().as_raw() {
        let lock = File::options().append(true).open(folder.join(LOCK))?;
        if lock.metadata()?.len() > 0 && lock.try_lock().is_ok() {
            fs::remove_dir_all(folder)?;
        }
    }
    Ok(())
}

/// `folder` need not exist yet.
fn is_local(folder: &Path) -> bool {
    let file_system = folder.ancestors().find_map(|folder| rustix::fs::statfs(folder).ok());
    file_system.is_some_and(|file_system| LOCAL_FILE_SYSTEMS.contains(&(file_system.f_type as u32)))
}

/// An empty folder, and a nameless file for all that is printed in it.
pub struct Workplace {
    pub folder: TempDir,
    pub log: File,
}

impl Workplace {
    pub fn new(scratch: &Path) -> io::Result<Self> {
        Ok(Self { folder: TempDir::with_prefix_in("job-", scratch)?, log: tempfile::tempfile_in(scratch)? })
    }

    /// Empties the log. The child shares its position, so it writes from the start again.
    pub fn take_log(&mut self) -> io::Result<Vec<u8>> {
        let mut text = Vec::new();
        if self.log.stream_position()? > 0 {
            self.log.rewind()?;
            (&self.log).take(LONGEST_LOG).read_to_end(&mut text)?;
            self.log.set_len(0)?;
            self.log.rewind()?;
        }
        Ok(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn abandon(Claim { folder, lock }: Claim) -> PathBuf {
        lock.unlock().unwrap();
        folder.keep()
    }

    #[test]
    fn only_what_a_dead_worker_of_this_host_held_is_swept() {
        let parent = tempfile::tempdir().unwrap();
        let claim = |host: &str| Claim::new(parent.path(), host.as_bytes()).unwrap();
        let [live, dead, elsewhere, without_locks] = ["one", "one", "other", "one"].map(claim);
        without_locks.lock.set_len(0).unwrap();
        let [dead, elsewhere, without_locks] = [dead, elsewhere, without_locks].map(abandon);
        claim("one");
        assert!(live.is_in_place() && elsewhere.exists() && without_locks.exists() && !dead.exists());
    }

    #[test]
    fn a_deleted_folder_is_made_again_or_the_worker_is_told() {
        let root = tempfile::tempdir().unwrap();
        let parent = root.path().join("scratch");
        let scratch = Scratch::inside(parent.clone()).unwrap();
        fs::remove_dir_all(&parent).unwrap();
        assert!(scratch.path().unwrap().is_dir() && scratch.check().is_ok());

        fs::remove_dir_all(&parent).unwrap();
        fs::write(&parent, "").unwrap();
        assert!(scratch.path().is_err() && scratch.check().is_err());
    }

    #[test]
    fn a_file_system_that_is_not_known_to_be_local_comes_last() {
        let foreign = PathBuf::from("/proc/kiln/scratch");
        let scratch = Scratch::on_local_storage(Some(foreign.clone())).unwrap();
        assert!(scratch.parents[0] != foreign && is_local(&scratch.path().unwrap()));
    }
}
