//! The files: `blobs/ab/abcd...`, each published by a rename.

use std::fs::{self, File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use kiln_digest::Digest;

pub struct Blobs {
    folder: PathBuf,
    staging: PathBuf,
}

/// Changes when a file is written or replaced.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl From<Metadata> for Stamp {
    fn from(file: Metadata) -> Self {
        Self { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

impl Blobs {
    pub fn open(store: &Path) -> io::Result<Self> {
        let blobs = Self { folder: store.join("blobs"), staging: store.join("staging") };
        if blobs.staging.exists() {
            fs::remove_dir_all(&blobs.staging)?;
        }
        Ok(blobs)
    }

    pub fn stamp(&self, digest: Digest) -> Option<Stamp> {
        fs::metadata(self.path(digest)).ok().map(Stamp::from)
    }

    /// A damaged blob is removed.
    pub fn read(&self, digest: Digest) -> Option<(Bytes, Stamp)> {
        let mut file = File::open(self.path(digest)).ok()?;
        let (stamp, mut bytes) = (file.metadata().ok()?.into(), Vec::new());
        file.read_to_end(&mut bytes).ok()?;
        if Digest::of(&bytes) == digest {
            return Some((bytes.into(), stamp));
        }
        tracing::warn!(%digest, "dropped a damaged blob");
        // Another thread may have replaced it with a good one.
        if self.stamp(digest) == Some(stamp) {
            self.remove(digest).ok()?;
        }
        None
    }

    pub fn write(&self, digest: Digest, bytes: &[u8]) -> io::Result<Stamp> {
        for folder in [&self.staging, &self.shard(digest)] {
            if !folder.is_dir() {
                fs::create_dir_all(folder)?;
            }
        }
        let mut file = tempfile::NamedTempFile::new_in(&self.staging)?;
        file.as_file_mut().write_all(bytes)?;
        Ok(file.persist(self.path(digest))?.metadata()?.into())
    }

    pub fn remove(&self, digest: Digest) -> io::Result<()> {
        match fs::remove_file(self.path(digest)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Every blob, with its size.
    pub fn list(&self) -> impl Iterator<Item = (Digest, u64)> {
        let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
        entries(self.folder.clone())
            .flat_map(move |shard| entries(shard.path()))
            .filter_map(|file| Some((file.file_name().to_str()?.parse().ok()?, file.metadata().ok()?.len())))
    }

    fn shard(&self, digest: Digest) -> PathBuf {
        self.folder.join(format!("{digest:.2}"))
    }

    fn path(&self, digest: Digest) -> PathBuf {
        self.shard(digest).join(digest.to_string())
    }
}
