//! Entries in a store that may be slow, broken or wrong. Nothing that it does fails a link.

use std::fmt::Display;
use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use kiln_digest::Digest;
use opendal::Operator;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, timeout};

use crate::entry::{self, Entry, FORMAT_VERSION};
use crate::location::Location;
use crate::patience::Patience;
use crate::{RemoteSettings, SettingsError};

const LOOKUPS_AT_ONCE: usize = 64;

/// A download that moves this much within the time-out is worth waiting for.
const PROGRESS_BYTES: usize = 1 << 20;

/// An upload is given the time-out, and the time that its size takes at this rate.
const SLOWEST_UPLOAD_BYTES_PER_SECOND: u64 = 128 << 10;

/// Since the store was opened.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct RemoteCounters {
    pub hits: u64,
    pub misses: u64,
    pub uploads: u64,
    /// Look-ups and uploads that failed or were given up. None is also counted as a miss.
    pub errors: u64,
    pub bytes_downloaded: u64,
    pub bytes_uploaded: u64,
    pub last_error: Option<String>,
}

pub struct RemoteStore {
    location: Location,
    read_only: bool,
    timeout: Duration,
    /// Opened on first use, so that a store that is down does not stop the daemon from starting.
    operator: OnceCell<Operator>,
    lookups: Semaphore,
    lookup_patience: Patience,
    upload_patience: Patience,
    counters: Mutex<RemoteCounters>,
}

impl RemoteStore {
    /// Checks the settings, and does no I/O.
    pub fn new(settings: &RemoteSettings) -> Result<Self, SettingsError> {
        Ok(Self {
            location: Location::parse(settings)?,
            read_only: settings.read_only,
            timeout: settings.timeout,
            operator: OnceCell::new(),
            lookups: Semaphore::new(LOOKUPS_AT_ONCE),
            lookup_patience: Patience::new(settings.timeout),
            upload_patience: Patience::new(settings.timeout),
            counters: Mutex::default(),
        })
    }

    /// Tries what links will do: a write unless the store is read-only, and a read.
    pub async fn check(&self) -> io::Result<()> {
        self.check_as(self.read_only).await
    }

    pub(crate) async fn check_as(&self, read_only: bool) -> io::Result<()> {
        let path = format!("v{FORMAT_VERSION}/check");
        let written = Bytes::from_static(b"kiln");
        let probe = async {
            if !read_only {
                self.upload_into_folder(&path, &written).await?;
            }
            let found = self.download(&path).await?;
            if !read_only && found.is_none_or(|found| found != written) {
                return Err(io::Error::other("it takes a file, but does not give it back"));
            }
            Ok(())
        };
        timeout(self.timeout, probe).await.unwrap_or_else(|_| Err(self.too_slow()))
    }

    pub fn counters(&self) -> RemoteCounters {
        self.count().clone()
    }

    /// One line for a link's user, given once for each time that the store is given up.
    pub fn take_warning(&self) -> Option<String> {
        let given_up = self.lookup_patience.take_news() | self.upload_patience.take_news();
        given_up.then(|| format!("going on without the remote cache for a minute: {}", self.too_slow()))
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.read_only
    }

    pub(crate) fn takes_uploads(&self) -> bool {
        !self.read_only && !self.upload_patience.is_resting()
    }

    pub(crate) async fn get(&self, key: Digest) -> Option<Entry> {
        match self.fetch(key).await {
            Ok(Some(entry)) => {
                self.count().hits += 1;
                return Some(entry);
            }
            Ok(None) => self.count().misses += 1,
            Err(error) => self.failed(error),
        }
        None
    }

    async fn fetch(&self, key: Digest) -> io::Result<Option<Entry>> {
        let lookup = async {
            let _slot = self.lookups.acquire().await;
            let began = Instant::now();
            let answer = self.download(&path(key)).await;
            self.lookup_patience.renew_if_prompt(began.elapsed());
            answer
        };
        let answer = self.lookup_patience.wait_for(lookup).await.ok_or_else(|| self.too_slow())?;
        let Some(packed) = answer? else { return Ok(None) };
        self.count().bytes_downloaded += packed.len() as u64;
        let entry = Entry::unpack(packed).await?;
        if entry.key != key {
            return Err(io::Error::other("an entry is stored under another's name"));
        }
        self.lookup_patience.renew();
        Ok(Some(entry))
    }

    async fn download(&self, path: &str) -> io::Result<Option<Vec<u8>>> {
        let operator = self.operator().await?;
        let read = async {
            let mut chunks = operator.reader(path).await?.into_stream(..).await?;
            let mut packed = Vec::new();
            while let Some(chunk) = chunks.try_next().await? {
                if (packed.len() + chunk.len()) / PROGRESS_BYTES > packed.len() / PROGRESS_BYTES {
                    self.lookup_patience.renew();
                }
                packed.extend_from_slice(&chunk.to_bytes());
                if packed.len() > entry::MAX_SIZE {
                    return Err(entry::too_large());
                }
            }
            Ok(packed)
        };
        match read.await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            result => result.map(Some),
        }
    }

    /// In doubt, `false`: an upload too many does no harm.
    pub(crate) async fn has(&self, key: Digest) -> bool {
        let exists = async { self.operator().await.ok()?.exists(&path(key)).await.ok() };
        timeout(self.timeout, exists).await == Ok(Some(true))
    }

    /// Overwrites, which mends a damaged entry. Returns whether the store now has it.
    pub(crate) async fn put(&self, entry: Entry) -> bool {
        let path = path(entry.key);
        let upload = async {
            let packed = entry.pack().await?;
            self.upload_into_folder(&path, &packed).await?;
            let mut counters = self.count();
            counters.uploads += 1;
            counters.bytes_uploaded += packed.len() as u64;
            io::Result::Ok(())
        };
        let Err(error) = upload.await else { return true };
        if error.kind() == io::ErrorKind::TimedOut {
            self.upload_patience.give_up();
        }
        self.failed(error);
        false
    }

    async fn upload_into_folder(&self, path: &str, packed: &Bytes) -> io::Result<()> {
        let Err(error) = self.upload(path, packed).await else { return Ok(()) };
        if error.kind() != io::ErrorKind::TimedOut {
            self.make_folder_of(path).await;
        }
        self.upload(path, packed).await
    }

    async fn upload(&self, path: &str, packed: &Bytes) -> io::Result<()> {
        let transfer = Duration::from_secs(packed.len() as u64 / SLOWEST_UPLOAD_BYTES_PER_SECOND);
        let write = async { Ok(self.operator().await?.write(path, packed.clone()).await.map(drop)?) };
        timeout(self.timeout + transfer, write).await.unwrap_or_else(|_| Err(self.too_slow()))
    }

    /// WebDAV refuses a file whose folder is missing. A plain HTTP server knows no folders, so kiln
    /// speaks of them only after a refusal. If this fails, so will the next upload, and say why.
    async fn make_folder_of(&self, path: &str) {
        if let (Location::Webdav(_), Some(operator)) = (&self.location, self.operator.get()) {
            let _ = timeout(self.timeout, operator.create_dir(opendal::raw::get_parent(path))).await;
        }
    }

    async fn operator(&self) -> io::Result<&Operator> {
        let open = || async {
            let (location, read_only) = (self.location.clone(), self.read_only);
            Ok(tokio::task::spawn_blocking(move || location.open(read_only)).await??)
        };
        self.operator.get_or_try_init(open).await
    }

    fn too_slow(&self) -> io::Error {
        io::Error::new(io::ErrorKind::TimedOut, format!("no useful answer within {:?}", self.timeout))
    }

    fn failed(&self, error: impl Display) {
        let mut counters = self.count();
        counters.errors += 1;
        // A dead store fails once for each unit.
        if counters.errors.is_power_of_two() {
            tracing::warn!(%error, errors = counters.errors, "the remote cache failed; going on without it");
        }
        counters.last_error = Some(error.to_string());
    }

    fn count(&self) -> MutexGuard<'_, RemoteCounters> {
        self.counters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The two-digit folders keep a shared file system's folders small.
fn path(key: Digest) -> String {
    format!("v{FORMAT_VERSION}/{key:.2}/{key}")
}
