//! What the daemon and the worker have in common as services: logs, descriptors and signals.

use std::io::{self, IsTerminal};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::EnvFilter;

#[derive(clap::Args)]
pub struct Logging {
    /// Logs go to standard error, filtered by KILN_LOG (such as "debug")
    #[arg(long, value_name = "FORMAT", default_value = "text")]
    log_format: Format,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

impl Logging {
    pub fn start(&self) {
        let filter =
            EnvFilter::builder().with_env_var("KILN_LOG").with_default_directive(LevelFilter::INFO.into());
        let logs = tracing_subscriber::fmt().with_env_filter(filter.from_env_lossy()).with_writer(io::stderr);
        // A full disk must not turn a log line into a panic.
        let logs = logs.log_internal_errors(false).with_target(false);
        match self.log_format {
            Format::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
            Format::Json => logs.json().flatten_event(true).init(),
        }
    }
}

/// The usual soft limit of 1,024 descriptors is too few for a large machine's jobs or a farm's clients.
pub fn raise_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
}

/// Ends at the next SIGTERM or SIGINT.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// Turns true at the first signal. A second ends the worker at once.
pub fn drain_signal() -> io::Result<watch::Receiver<bool>> {
    let (first, (drain, draining)) = (termination()?, watch::channel(false));
    tokio::spawn(async move {
        first.await;
        tracing::info!("draining; another signal ends the jobs at once");
        drain.send_replace(true);
        if let Ok(second) = termination() {
            second.await;
            std::process::exit(1);
        }
    });
    Ok(draining)
}
