//! The daemon's parts, and how they are put together.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use kiln_amdgpu::Amdgpu;
use kiln_config::Config;
use kiln_job::{Cache, CacheError, Executor};
use kiln_nvptx::Nvptx;
use kiln_pipeline::Pipeline;
use kiln_proto::v1;
use kiln_reapi::RemoteExecutor;
use kiln_remote::{BuildLog, RemoteCache, RemoteStore};
use kiln_store::Store;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::activity::Activity;
use crate::board::Board;
use crate::burst::Notice;
use crate::counters::Counters;
use crate::executor::{Caching, EngineFirst, Merging, Retry};
use crate::history::History;
use crate::options::DaemonOptions;
use crate::scheduler::Scheduler;
use crate::sync::lock;

/// For what is saved as the daemon exits, on a file system that may have hung.
const CLOSING: Duration = Duration::from_secs(20);

pub struct Daemon {
    pub config: Config,
    pub options: DaemonOptions,
    pub store: Store,
    pub build_log: Arc<BuildLog>,
    pub remote: Option<Arc<RemoteCache>>,
    pub engine: Option<Arc<RemoteExecutor>>,
    pub scheduler: Arc<Scheduler>,
    pub read_write: Lane,
    /// For the links that must write nothing to the remote cache.
    read_only: Option<Lane>,
    /// The size that the last link or import gave. Until there is one, nothing is evicted.
    cache_size: Mutex<Option<u64>>,
    run_folder: Mutex<PathBuf>,
    pub counters: Arc<Counters>,
    pub history: History,
    pub board: Arc<Board>,
    pub activity: Activity,
    pub burst_notice: Notice,
    /// Tells housekeeping that there is something to save.
    pub changed: Notify,
    pub first_work: CancellationToken,
    pub stopping: CancellationToken,
    /// Follows `stopping`, once clients can no longer find this daemon.
    pub withdrawn: CancellationToken,
}

/// The way of a link and its jobs through one view of the caches.
pub struct Lane {
    pub pipeline: Pipeline,
    pub executor: Arc<dyn Executor>,
}

impl Daemon {
    pub fn open(config: Config, options: DaemonOptions) -> Result<Self> {
        let store = Store::open(&config.dir.join("store"));
        let build_log = Arc::new(BuildLog::new(Arc::new(store.clone()), &config.dir));
        let remote = remote_store(&config, &options)?;
        let remote = remote.map(|remote| Arc::new(RemoteCache::new(build_log.clone(), remote)));
        let cache = remote.clone().map_or(build_log.clone() as Arc<dyn Cache>, |remote| remote);

        let counters = Arc::new(Counters::new(config.dir.join("counters")));
        let scheduler = Arc::new(Scheduler::new(store.clone(), counters.clone(), options.max_queue));
        let engine = engine(&config, &options, build_log.clone())?;
        let mut executor: Arc<dyn Executor> = Arc::new(Retry::new(scheduler.clone(), counters.clone()));
        if let Some(engine) = &engine {
            executor = Arc::new(EngineFirst::new(engine.clone(), executor, counters.clone()));
        }
        let lane = |cache: Arc<dyn Cache>| {
            let executor = Arc::new(Caching::new(executor.clone(), cache.clone(), counters.clone()));
            let executor = Arc::new(Merging::new(executor, counters.clone()));
            Lane {
                pipeline: Pipeline::new(executor.clone(), cache, vec![Box::new(Amdgpu), Box::new(Nvptx)]),
                executor,
            }
        };

        Ok(Self {
            read_write: lane(cache),
            read_only: remote.as_ref().map(|remote| lane(Arc::new(remote.read_only()))),
            cache_size: (!options.on_demand).then_some(config.cache_size.0).into(),
            run_folder: Mutex::default(),
            history: History::new(config.dir.join("history")),
            board: Arc::new(Board::new(config.dir.join("recent"), options.listen.is_some())),
            activity: Activity::new(),
            burst_notice: Notice::default(),
            changed: Notify::new(),
            first_work: CancellationToken::new(),
            stopping: CancellationToken::new(),
            withdrawn: CancellationToken::new(),
            config,
            options,
            store,
            build_log,
            remote,
            engine,
            scheduler,
            counters,
        })
    }

    pub fn lane(&self, read_only: bool) -> &Lane {
        self.read_only.as_ref().filter(|_| read_only).unwrap_or(&self.read_write)
    }

    pub fn run_folder(&self) -> PathBuf {
        lock(&self.run_folder).clone()
    }

    pub fn set_run_folder(&self, path: &Path) {
        *lock(&self.run_folder) = path.into();
    }

    /// The size that holds for a command that gives `size`. A daemon that was started by hand keeps its own.
    pub fn cache_size_for(&self, size: Option<u64>) -> u64 {
        size.filter(|_| self.options.on_demand).unwrap_or(self.config.cache_size.0)
    }

    /// For a command that adds to the cache.
    pub fn take_cache_size(&self, size: Option<u64>) {
        *lock(&self.cache_size) = Some(self.cache_size_for(size));
    }

    pub async fn maintain(&self) -> Result<(), CacheError> {
        let size = *lock(&self.cache_size);
        self.store.maintain(size.unwrap_or(u64::MAX)).await
    }

    /// Evicts and saves after each link, and now and then during a long one.
    pub async fn keep_house(self: Arc<Self>) {
        let rounds = async {
            loop {
                self.save().await;
                tokio::time::sleep(Duration::from_millis(100)).await;
                while tokio::time::timeout(Duration::from_secs(1), self.changed.notified()).await.is_err()
                    && self.activity.calls() == 0
                {}
            }
        };
        self.stopping.run_until_cancelled(rounds).await;
    }

    /// Says whether the counters are saved.
    async fn save(&self) -> bool {
        let counters = self.counters.clone();
        let is_saved = tokio::task::spawn_blocking(move || counters.save()).await.unwrap_or_default();
        if let Err(error) = self.maintain().await {
            tracing::warn!(%error, "cannot maintain the cache");
        }
        is_saved
    }

    pub async fn close(&self, folder_is_ours: bool) {
        if folder_is_ours {
            let save = async {
                for _ in 0..5 {
                    if self.save().await {
                        break;
                    }
                    tokio::time::sleep(Duration::from_millis(20)).await;
                }
            };
            tokio::time::timeout(CLOSING, save).await.ok();
        }
        if let Some(remote) = &self.remote {
            remote.flush().await;
        }
    }

    pub async fn stats(&self) -> v1::StatsReply {
        let cache_bytes = self.store.size().await;
        let remote = self.remote.as_ref().map(|remote| remote.store().counters());
        v1::StatsReply {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            counters: Some(self.counters.read()),
            cache_bytes,
            cache_limit: lock(&self.cache_size).unwrap_or(self.config.cache_size.0),
            remote: remote.map(|remote| v1::RemoteCounters {
                hits: remote.hits,
                misses: remote.misses,
                uploads: remote.uploads,
                errors: remote.errors,
                bytes_downloaded: remote.bytes_downloaded,
                bytes_uploaded: remote.bytes_uploaded,
                last_error: remote.last_error,
            }),
            ..self.scheduler.stats()
        }
    }
}

fn remote_store(config: &Config, options: &DaemonOptions) -> Result<Option<RemoteStore>> {
    let Some(url) = config.remote_url.clone() else { return Ok(None) };
    let token = config.remote_token.as_ref().map(|token| token.expose().to_owned());
    // The command that started the daemon speaks only for itself.
    let (read_only, timeout) = (config.remote_read_only && !options.on_demand, config.remote_timeout);
    Ok(Some(RemoteStore::new(&kiln_remote::RemoteSettings { url, read_only, timeout, token })?))
}

fn engine(
    config: &Config,
    options: &DaemonOptions,
    cache: Arc<dyn Cache>,
) -> Result<Option<Arc<RemoteExecutor>>> {
    let toolchains = options.toolchains.discover()?;
    let Some(url) = config.reapi_url.clone() else {
        anyhow::ensure!(toolchains.is_empty(), "--toolchain needs KILN_REAPI; a farm's go to kiln-worker");
        return Ok(None);
    };
    let settings = kiln_reapi::EngineSettings {
        url,
        instance: config.reapi_instance.clone(),
        headers: config.reapi_headers.0.clone(),
        platform: config.reapi_platform.0.clone(),
        ca_certificate: config.reapi_ca.clone(),
        client_certificate: config.reapi_identity.clone(),
        jobs: config.reapi_jobs.get(),
        queue_timeout: config.reapi_queue_timeout,
    };
    let engine = RemoteExecutor::new(&settings, cache)?;
    toolchains.iter().for_each(|toolchain| engine.offer(toolchain));
    Ok(Some(Arc::new(engine)))
}
