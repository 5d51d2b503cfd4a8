//! Which records "this build" used.
//!
//! An import or an export ends a build, and the next link begins another. Until then the finished
//! build stands, so exporting twice gives the same file, and a CI run that links nothing passes on
//! what it imported. The keys are kept in files, since the daemon may exit between a build's links.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use bytes::Bytes;
use indexmap::IndexSet;
use kiln_digest::Digest;
use kiln_job::{Cache, CacheError, Record};

use crate::export::{self, Transfer, TransferError};
use crate::keys::keys_in;

/// Where nothing is ever exported a build never ends, so past this its older half is forgotten.
const MOST_KEYS: usize = 1 << 19;

pub struct BuildLog {
    cache: Arc<dyn Cache>,
    current_path: PathBuf,
    finished_path: PathBuf,
    current: Mutex<Option<Build>>,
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
            current: Mutex::new(None),
        }
    }

    /// `path` must be absolute.
    pub async fn export(&self, path: &Path) -> Result<Transfer, TransferError> {
        let export = async {
            self.finish()?;
            export::write(&*self.cache, read_keys(&self.finished_path)?, path).await
        };
        export.await.map_err(|cause| TransferError { verb: "export to", path: path.into(), cause })
    }

    pub async fn import(&self, path: &Path) -> Result<Transfer, TransferError> {
        let import = async {
            let (transfer, keys) = export::read(&*self.cache, path).await?;
            self.finish()?;
            write_keys(&self.finished_path, &keys)?;
            Ok(transfer)
        };
        import.await.map_err(|cause| TransferError { verb: "import", path: path.into(), cause })
    }

    fn finish(&self) -> io::Result<()> {
        let mut current = self.current();
        *current = None;
        if self.current_path.exists() {
            fs::rename(&self.current_path, &self.finished_path)?;
        }
        Ok(())
    }

    fn note(&self, key: Digest) {
        if let Err(error) = self.append(key) {
            tracing::debug!(%error, "the next export will lack a record");
        }
    }

    fn append(&self, key: Digest) -> io::Result<()> {
        let mut current = self.current();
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
        let mut keys = read_keys(&self.current_path)?;
        if keys.len() >= MOST_KEYS {
            keys = keys.split_off(MOST_KEYS / 2);
            write_keys(&self.current_path, &keys)?;
        }
        let file = File::options().create(true).append(true).open(&self.current_path)?;
        // A full disk may have left part of a key.
        file.set_len((keys.len() * size_of::<Digest>()) as u64)?;
        Ok(Build { keys, file })
    }

    fn current(&self) -> MutexGuard<'_, Option<Build>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn read_keys(path: &Path) -> io::Result<IndexSet<Digest>> {
    Ok(if path.exists() { keys_in(&fs::read(path)?).collect() } else { IndexSet::new() })
}

fn write_keys<'a>(path: &Path, keys: impl IntoIterator<Item = &'a Digest>) -> io::Result<()> {
    fs::write(path, keys.into_iter().flat_map(|key| *key.as_bytes()).collect::<Vec<u8>>())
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
