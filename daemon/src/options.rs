//! The daemon's command line.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use kiln_config::Size;
use kiln_worker::{Logging, Toolchains};

/// kiln's daemon. `kiln` starts one by itself; run it by hand to serve a farm.
///
/// The cache's folder and size, the remote cache and the Remote Execution engine are settings
/// (KILN_DIR, KILN_CACHE_SIZE, KILN_REMOTE, KILN_REAPI), read from variables or from KILN_CONFIG.
#[derive(clap::Parser)]
#[command(name = "kilnd", version)]
pub struct DaemonOptions {
    /// Also serve clients, workers, the status page and /metrics at this address
    #[arg(long, value_name = "IP:PORT")]
    pub listen: Option<SocketAddr>,
    /// The server's certificate chain (PEM)
    #[arg(long, value_name = "FILE", requires_all = ["tls_key", "listen"])]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key (PEM)
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Who may call: lines of "ROLE TOKEN", where ROLE is read, link, worker or admin
    #[arg(long, value_name = "FILE", requires = "listen")]
    pub tokens: Option<PathBuf>,
    /// Listen beyond loopback without TLS or without tokens
    #[arg(long, requires = "listen")]
    pub insecure: bool,

    /// The largest input or result
    #[arg(long, value_name = "SIZE", default_value = "2GiB")]
    pub max_blob_size: Size,
    /// The most that one command may send
    #[arg(long, value_name = "SIZE", default_value = "16GiB")]
    pub max_link_size: Size,
    /// The most commands that link at once
    #[arg(long, value_name = "N", default_value_t = 1024)]
    pub max_links: usize,
    /// The most jobs that wait or run at once
    #[arg(long, value_name = "N", default_value_t = 500_000)]
    pub max_queue: usize,
    /// How long a worker may be silent before its jobs go to others
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = humantime::parse_duration)]
    pub lease: Duration,

    #[command(flatten, next_help_heading = "Toolchains to send to a Remote Execution engine")]
    pub toolchains: Toolchains,
    #[command(flatten, next_help_heading = "Logs")]
    pub logging: Logging,

    /// Start a daemon in the background, and exit once it is ready
    #[arg(long, hide = true, exclusive = true)]
    pub detach: bool,
    /// Be that daemon
    #[arg(long, hide = true, exclusive = true)]
    pub on_demand: bool,
}
