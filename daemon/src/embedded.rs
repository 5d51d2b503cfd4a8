//! A farm's daemon inside another program, which gives it jobs directly.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use kiln_config::Config;
use kiln_job::{ExecuteError, Job, Outcome, Request};

use crate::daemon::Daemon;
use crate::listen::Network;
use crate::options::DaemonOptions;
use crate::scheduler::ClientHandle;

/// It has no local socket, no worker of its own and no housekeeping, and ends with its runtime.
pub struct EmbeddedDaemon {
    daemon: Arc<Daemon>,
    client: ClientHandle,
    /// Where workers can join it.
    pub address: SocketAddr,
}

impl EmbeddedDaemon {
    pub async fn start(config: Config, options: DaemonOptions) -> Result<Self> {
        let network = Network::prepare(&options)?.context("an embedded daemon needs --listen")?;
        let daemon = Arc::new(Daemon::open(config, options)?);
        let address = network.listen(&daemon).await?;
        tokio::spawn(daemon.scheduler.clone().dispatch());
        Ok(Self { client: ClientHandle::connect(&daemon.scheduler, None), daemon, address })
    }

    pub fn has_workers(&self) -> bool {
        !self.daemon.scheduler.stats().workers.is_empty()
    }

    /// The job takes the same way as one of a link's: merging, the cache and the scheduler.
    pub async fn execute(&self, job: Job) -> Result<Outcome, ExecuteError> {
        let request =
            Request { job, label: String::new(), estimate: Duration::ZERO, client: self.client.id.0 };
        self.daemon.read_write.executor.execute(request).await
    }
}
