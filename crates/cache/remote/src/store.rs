//! Entries in a store that may be slow, broken or wrong. Nothing that it does fails a link.

use std::fmt::Display;
use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use kiln_digest::Digest;
use serde::{Deserialize, Serialize};
use tokio::sync::{OnceCell, Semaphore};
use tokio::time::{Instant, sleep};

use crate::entry::{Entry, FORMAT_VERSION};
use crate::line::{Line, REST, Side};
use crate::location::Location;
use crate::objects::{Answer, Objects};
use crate::probe::Probe;
use crate::{RemoteSettings, SettingsError};

pub const LOOKUPS_AT_ONCE: usize = 64;

const PAUSE_BEFORE_SECOND_TRY: Duration = Duration::from_millis(200);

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

/// What a look-up is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Link,
    /// No upload will follow, to show whether the store works.
    ReadOnlyLink,
    /// It asks for lists that most keys don't have, so its misses are not counted.
    Export,
}

pub struct RemoteStore(Arc<Shared>);

struct Shared {
    location: Location,
    read_only: bool,
    timeout: Duration,
    /// Opened on first use, so that a store that is down does not stop the daemon from starting.
    objects: OnceCell<Box<dyn Objects>>,
    lookups: Semaphore,
    line: Arc<Line>,
    has_doubted: AtomicBool,
    has_uploaded: AtomicBool,
    awaits_recovery: AtomicBool,
    counters: Mutex<RemoteCounters>,
}

impl RemoteStore {
    /// Checks the settings, and does no I/O.
    pub fn new(settings: &RemoteSettings) -> Result<Self, SettingsError> {
        Ok(Self(Arc::new(Shared {
            location: Location::parse(settings)?,
            read_only: settings.read_only,
            timeout: settings.timeout,
            objects: OnceCell::new(),
            lookups: Semaphore::new(LOOKUPS_AT_ONCE),
            line: Arc::new(Line::new(settings.timeout)),
            has_doubted: AtomicBool::new(false),
            has_uploaded: AtomicBool::new(false),
            awaits_recovery: AtomicBool::new(false),
            counters: Mutex::default(),
        })))
    }

    /// Tries what links will do: a read, and a write unless the store is read-only. If the store was
    /// given up and passes, links use it again.
    pub async fn check(&self) -> io::Result<()> {
        self.check_as(self.0.read_only).await
    }

    pub(crate) async fn check_as(&self, read_only: bool) -> io::Result<()> {
        if read_only {
            self.check_reading().await?;
        } else {
            self.0.probe().await?.write().await?;
            self.0.line.resume(Side::Uploads);
        }
        self.0.line.resume(Side::Lookups);
        Ok(())
    }

    pub fn counters(&self) -> RemoteCounters {
        self.count().clone()
    }

    /// One line for a link's user, given once for each time that the store is given up or found useless.
    pub fn take_warning(&self) -> Option<String> {
        self.0.line.take_warning()
    }

    pub(crate) fn is_read_only(&self) -> bool {
        self.0.read_only
    }

    pub(crate) fn takes_uploads(&self) -> bool {
        !self.0.read_only && !self.0.line.is_resting(Side::Uploads)
    }

    pub(crate) async fn get(&self, key: Digest, purpose: Purpose) -> Option<Entry> {
        match self.fetch(key, purpose).await {
            Ok(Some(entry)) => {
                self.count().hits += 1;
                return Some(entry);
            }
            Ok(None) => self.count().misses += u64::from(purpose != Purpose::Export),
            Err(error) => {
                self.failed(error);
                self.await_recovery();
            }
        }
        None
    }

    async fn fetch(&self, key: Digest, purpose: Purpose) -> io::Result<Option<Entry>> {
        let line = &self.0.line;
        let lookup = async {
            let _slot = self.0.lookups.acquire().await;
            let began = Instant::now();
            let answer = async { self.0.objects().await?.get(&path(key)).await }.await;
            line.judge(Side::Lookups, began, &answer);
            answer
        };
        let packed = match line.wait_for(Side::Lookups, 0, lookup).await? {
            Answer::Found(packed) => packed,
            Answer::Doubtful(_) if purpose == Purpose::ReadOnlyLink && is_first(&self.0.has_doubted) => {
                self.warn_if_useless(self.check_reading().await);
                return Ok(None);
            }
            Answer::Missing | Answer::Doubtful(_) => return Ok(None),
        };
        self.count().bytes_downloaded += packed.len() as u64;
        let entry = Entry::unpack(packed).await?;
        if entry.key != key {
            return Err(io::Error::other("an entry is stored under another's name"));
        }
        line.renew(Side::Lookups);
        Ok(Some(entry))
    }

    /// A store that is given up is tried in the background, so that no link pays to find it still down.
    fn await_recovery(&self) {
        if !self.0.line.is_resting(Side::Lookups) || !is_first(&self.0.awaits_recovery) {
            return;
        }
        let store = Arc::downgrade(&self.0);
        tokio::spawn(async move {
            loop {
                sleep(REST).await;
                let Some(store) = store.upgrade() else { return };
                let ask = async { store.probe().await?.ask().await };
                if matches!(AssertUnwindSafe(ask).catch_unwind().await, Ok(Ok(_))) {
                    store.awaits_recovery.store(false, Ordering::SeqCst);
                    return store.line.resume(Side::Lookups);
                }
            }
        });
    }

    /// In doubt, `false`: an upload too many does no harm.
    pub(crate) async fn has(&self, key: Digest) -> bool {
        let ask = async { self.0.objects().await?.has(&path(key)).await };
        let answer = self.0.line.wait_for(Side::Uploads, 0, ask).await;
        answer.inspect(|_| self.0.line.renew(Side::Uploads)).unwrap_or(false)
    }

    /// Overwrites, which mends a damaged entry. Returns whether the store now has it.
    pub(crate) async fn put(&self, entry: Entry) -> bool {
        let path = path(entry.key);
        if let Err(error) = async { self.upload(&path, entry.pack().await?).await }.await {
            self.failed(error);
            return false;
        }
        if is_first(&self.0.has_uploaded) && !matches!(self.0.location, Location::Folder(_)) {
            self.warn_if_useless(async { self.0.probe().await?.write_if_absent().await }.await);
        }
        true
    }

    async fn upload(&self, path: &str, packed: Bytes) -> io::Result<()> {
        let put = async || self.0.objects().await?.put(path, packed.clone()).await;
        let tries = async {
            let began = Instant::now();
            let mut result = put().await;
            if result.is_err() {
                sleep(PAUSE_BEFORE_SECOND_TRY).await;
                result = put().await;
            }
            self.0.line.judge(Side::Uploads, began, &result);
            result
        };
        self.0.line.wait_for(Side::Uploads, packed.len(), tries).await?;
        // They were counted as buffers took them, but look-ups have waited behind them since.
        self.0.line.moved(packed.len());
        let mut counters = self.count();
        counters.uploads += 1;
        counters.bytes_uploaded += packed.len() as u64;
        Ok(())
    }

    async fn check_reading(&self) -> io::Result<()> {
        match self.0.probe().await?.read().await? {
            Answer::Doubtful(meaning) if self.count().hits == 0 => Err(io::Error::other(meaning)),
            _ => Ok(()),
        }
    }

    /// A probe that is only late says nothing: it may have waited behind the links' own transfers.
    fn warn_if_useless(&self, probed: io::Result<()>) {
        if let Some(error) = probed.err().filter(|error| error.kind() != io::ErrorKind::TimedOut) {
            self.0.line.warn(format!("the remote cache gives no results: {error}"));
            self.failed(error);
        }
    }

    pub(crate) fn failed(&self, error: impl Display) {
        let mut counters = self.count();
        counters.errors += 1;
        // A dead store fails once for each unit.
        if counters.errors.is_power_of_two() {
            tracing::warn!(%error, errors = counters.errors, "the remote cache failed; going on without it");
        }
        counters.last_error = Some(error.to_string());
    }

    fn count(&self) -> MutexGuard<'_, RemoteCounters> {
        self.0.counters.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Shared {
    async fn objects(&self) -> io::Result<&dyn Objects> {
        Ok(&**self.objects.get_or_try_init(|| self.location.open(self.line.clone())).await?)
    }

    async fn probe(&self) -> io::Result<Probe<'_>> {
        Probe::new(self.objects(), self.timeout).await
    }
}

fn is_first(happened: &AtomicBool) -> bool {
    !happened.swap(true, Ordering::SeqCst)
}

/// The two-digit folders keep a shared file system's folders small.
fn path(key: Digest) -> String {
    format!("v{FORMAT_VERSION}/{key:.2}/{key}")
}

#[cfg(test)]
mod tests {
    use async_trait::async_trait;

    use super::*;

    /// Hangs until a time, and is empty from then on.
    struct DownUntil(Instant);

    #[async_trait]
    impl Objects for DownUntil {
        async fn get(&self, _: &str) -> io::Result<Answer> {
            self.has("").await.map(|_| Answer::Missing)
        }

        async fn has(&self, _: &str) -> io::Result<bool> {
            tokio::time::sleep_until(self.0).await;
            Ok(false)
        }

        async fn put(&self, _: &str, _: Bytes) -> io::Result<()> {
            self.has("").await.map(drop)
        }
    }

    #[tokio::test(start_paused = true)]
    async fn only_the_first_link_waits_for_a_hung_store_which_is_used_again_once_it_answers() {
        let store = RemoteStore::new(&RemoteSettings::new("/unused")).unwrap();
        assert!(store.0.objects.set(Box::new(DownUntil(Instant::now() + REST * 9))).is_ok());
        let mut costs = Vec::new();
        for _ in 0..4 {
            let began = Instant::now();
            store.get(Digest::of(b"key"), Purpose::Link).await;
            costs.push((began.elapsed().as_secs(), store.take_warning().is_some(), store.takes_uploads()));
            sleep(REST * 4).await;
        }
        assert_eq!(costs, [(3, true, false), (0, false, false), (0, false, false), (0, false, true)]);
        assert_eq!((store.counters().errors, store.counters().misses), (3, 1));
    }
}
