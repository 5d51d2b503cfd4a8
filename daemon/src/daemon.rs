//! The daemon's parts, and how they are put together.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use kiln_amdgpu::Amdgpu;
use kiln_config::Config;
use kiln_job::{Cache, Executor};
use kiln_nvptx::Nvptx;
use kiln_pipeline::Pipeline;
use kiln_proto::v1;
use kiln_reapi::RemoteExecutor;
use kiln_remote::{BuildLog, RemoteCache, RemoteStore};
use kiln_store::Store;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::activity::Activity;
use crate::counters::Counters;
use crate::executor::{Caching, EngineFirst, Merging, Retry};
use crate::history::History;
use crate::options::DaemonOptions;
use crate::scheduler::Scheduler;

pub struct Daemon {
    pub config: Config,
    pub options: DaemonOptions,
    pub store: Store,
    pub build_log: Arc<BuildLog>,
    pub remote: Option<Arc<RemoteCache>>,
    pub engine: Option<Arc<RemoteExecutor>>,
    pub scheduler: Arc<Scheduler>,
    pub executor: Arc<dyn Executor>,
    pub pipeline: Pipeline,
    pub counters: Arc<Counters>,
    pub history: History,
    pub activity: Activity,
    /// Tells housekeeping that there is something to save.
    pub changed: Notify,
    pub stopping: CancellationToken,
    /// Follows `stopping`, once clients can no longer find this daemon.
    pub withdrawn: CancellationToken,
}

impl Daemon {
    pub fn open(config: Config, options: DaemonOptions) -> Result<Self> {
        let folder = config.dir.join("store");
        let store = Store::open(&folder, config.cache_size.0);
        let store = store.with_context(|| format!("cannot open the cache in {}", folder.display()))?;
        let build_log = Arc::new(BuildLog::new(Arc::new(store.clone()), &config.dir));
        let remote =
            remote_store(&config)?.map(|remote| Arc::new(RemoteCache::new(build_log.clone(), remote)));
        let cache = remote.clone().map_or(build_log.clone() as Arc<dyn Cache>, |remote| remote);

        let counters = Arc::new(Counters::load(config.dir.join("counters")));
        let scheduler = Arc::new(Scheduler::new(store.clone(), counters.clone(), options.max_queue));
        let engine = engine(&config, &options, cache.clone())?;
        let mut executor: Arc<dyn Executor> = Arc::new(Retry::new(scheduler.clone(), counters.clone()));
        if let Some(engine) = &engine {
            executor = Arc::new(EngineFirst::new(engine.clone(), executor, counters.clone()));
        }
        let executor = Arc::new(Caching::new(executor, cache.clone(), counters.clone()));
        let executor = Arc::new(Merging::new(executor, counters.clone()));

        Ok(Self {
            pipeline: Pipeline::new(executor.clone(), cache, vec![Box::new(Amdgpu), Box::new(Nvptx)]),
            executor,
            history: History::new(config.dir.join("history")),
            activity: Activity::new(),
            changed: Notify::new(),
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

    /// Evicts and saves after each link, and now and then during a long one.
    pub async fn keep_house(self: Arc<Self>) {
        let rounds = async {
            loop {
                if let Err(error) = self.store.maintain().await {
                    tracing::warn!(%error, "cannot maintain the cache");
                }
                self.counters.save();
                tokio::time::sleep(Duration::from_millis(100)).await;
                while tokio::time::timeout(Duration::from_secs(1), self.changed.notified()).await.is_err()
                    && self.activity.calls() == 0
                {}
            }
        };
        self.stopping.run_until_cancelled(rounds).await;
    }

    pub async fn close(&self, folder_is_ours: bool) {
        if let Some(remote) = &self.remote {
            remote.flush().await;
        }
        if folder_is_ours {
            self.counters.save();
            if let Err(error) = self.store.close().await {
                tracing::warn!(%error, "cannot close the cache");
            }
        }
    }

    pub fn stats(&self) -> v1::StatsReply {
        let remote = self.remote.as_ref().map(|remote| remote.store().counters());
        v1::StatsReply {
            version: env!("CARGO_PKG_VERSION").into(),
            pid: std::process::id(),
            counters: Some(self.counters.read()),
            cache_bytes: self.store.size(),
            cache_limit: self.store.limit(),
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

fn remote_store(config: &Config) -> Result<Option<RemoteStore>> {
    let Some(url) = config.remote_url.clone() else { return Ok(None) };
    let token = config.remote_token.as_ref().map(|token| token.expose().to_owned());
    let (read_only, timeout) = (config.remote_read_only, config.remote_timeout);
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
