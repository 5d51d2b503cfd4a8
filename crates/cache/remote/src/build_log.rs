//! Which records "this build" used.
//!
//! An import or an export ends a build, and the next link begins another. Until then the finished
//! build stands, so exporting twice gives the same file, and a CI run that links nothing passes on
//! what it imported. The keys are kept in files, since the daemon may exit between a build's links,
//! and several daemons may serve it.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use indexmap::IndexSet;
use kiln_digest::Digest;
use kiln_job::{Cache, CacheError, Record};

use crate::keys::keys_in;

/// Where nothing is ever exported a build never ends, so past this its older half is forgotten.
const MOST_KEYS: usize = 1 << 19;

pub struct BuildLog {
    cache: Arc<dyn Cache>,
    current_path: PathBuf,
    finished_path: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    current: Option<Build>,
    /// What a full disk kept out of the current build's file, and out of the finished one's.
    unwritten: IndexSet<Digest>,
    finished: Option<IndexSet<Digest>>,
}

struct Build {
    keys: IndexSet<Digest>,
    file: File,
}

impl BuildLog {
    /// Keeps two small files in `folder`, which must exist.
    pub fn new(cache: Arc<dyn Cache>, folder: &Path) -> Self {
        Self {
            cache,
            current_path: folder.join("build.keys"),
            finished_path: folder.join("finished-build.keys"),
            state: Mutex::default(),
        }
    }

    /// Returns the keys of the build that has ended last.
    pub fn end_build(&self) -> IndexSet<Digest> {
        let mut state = self.state();
        let mut keys = read_keys(&self.current_path);
        keys.append(&mut state.unwritten);
        if keys.is_empty() {
            return state.finished.clone().unwrap_or_else(|| read_keys(&self.finished_path));
        }
        self.finish(&mut state, keys.clone());
        keys
    }

    /// Ends the build, and lets what was imported stand for it.
    pub fn adopt(&self, keys: IndexSet<Digest>) {
        self.finish(&mut self.state(), keys);
    }

    /// To be called as a link starts, since another daemon may have ended the build.
    pub fn catch_up(&self) {
        let inode = |file: io::Result<Metadata>| file.map(|file| file.ino()).ok();
        let named = inode(fs::metadata(&self.current_path));
        self.state().current.take_if(|build| named.is_none() || inode(build.file.metadata()) != named);
    }

    fn finish(&self, state: &mut State, keys: IndexSet<Digest>) {
        fs::remove_file(&self.current_path).ok();
        let finished = write_keys(&self.finished_path, &keys).is_err().then_some(keys);
        *state = State { finished, ..State::default() };
    }

    fn note(&self, key: Digest) {
        let mut state = self.state();
        if self.append(&mut state.current, key).is_err() && state.unwritten.len() < MOST_KEYS {
            state.unwritten.insert(key);
        }
    }

    fn append(&self, current: &mut Option<Build>, key: Digest) -> io::Result<()> {
        let mut build = match current.take() {
            Some(build) if build.keys.len() < MOST_KEYS => build,
            _ => self.resume()?,
        };
        if build.keys.insert(key) {
            build.file.write_all(key.as_bytes())?;
        }
        *current = Some(build);
        Ok(())
    }

    fn resume(&self) -> io::Result<Build> {
        let mut keys = read_keys(&self.current_path);
        let size = fs::metadata(&self.current_path).map_or(0, |file| file.len() as usize);
        // A full disk may have left part of a key, and several daemons write some keys twice.
        if !size.is_multiple_of(size_of::<Digest>()) || size / size_of::<Digest>() >= MOST_KEYS {
            keys = keys.split_off(keys.len().saturating_sub(MOST_KEYS / 2));
            write_keys(&self.current_path, &keys)?;
        }
        Ok(Build { keys, file: File::options().create(true).append(true).open(&self.current_path)? })
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_keys(path: &Path) -> IndexSet<Digest> {
    keys_in(&fs::read(path).unwrap_or_default()).collect()
}

fn write_keys(path: &Path, keys: &IndexSet<Digest>) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(&keys.iter().flat_map(|key| *key.as_bytes()).collect::<Vec<u8>>())?;
    Ok(file.persist(path).map(drop)?)
}

#[async_trait]
impl Cache for BuildLog {
    async fn blob(&self, digest: Digest) -> Result<Bytes, CacheError> {
        self.cache.blob(digest).await
    }

    async fn put_blob(&self, bytes: Bytes) -> Result<Digest, CacheError> {
        self.cache.put_blob(bytes).await
    }

    async fn record(&self, key: Digest) -> Option<Record> {
        self.cache.record(key).await.inspect(|_| self.note(key))
    }

    async fn put_record(&self, key: Digest, record: Record) -> Result<Record, CacheError> {
        self.cache.put_record(key, record).await.inspect(|_| self.note(key))
    }

    async fn hint(&self, key: Digest) -> Option<Bytes> {
        self.cache.hint(key).await
    }

    async fn put_hint(&self, key: Digest, hint: Bytes) {
        self.cache.put_hint(key, hint).await;
    }
}
