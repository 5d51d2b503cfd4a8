//! The two listeners: the local socket, and the network address of a farm.

use std::net::SocketAddr;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use futures::{Stream, TryStreamExt};
use kiln_connection::Line;
use tokio::net::{TcpListener, UnixListener};
use tokio_stream::wrappers::UnixListenerStream;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Identity, Server, ServerTlsConfig};

use crate::access::Gate;
use crate::daemon::Daemon;
use crate::lifetime::Claim;
use crate::options::DaemonOptions;
use crate::{service, status};

/// How long nothing may move between a farm and a caller, who may be busy with other work.
const CALLER_PATIENCE: Duration = Duration::from_secs(80);
/// A caller waits a round trip each time that it has sent this much. It is also what one call can
/// pile up in memory, if the line is faster than the store.
const NETWORK_WINDOW: u32 = 64 << 20;
const LOCAL_WINDOW: u32 = 4 << 20;

pub async fn locally(daemon: &Arc<Daemon>, claim: &Claim) -> Result<()> {
    let folder = &claim.folder;
    daemon.set_run_folder(folder.path());
    let socket = folder.socket();
    fs::remove_file(&socket).ok();
    let listener = UnixListener::bind(&socket);
    let listener =
        listener.with_context(|| format!("cannot make a socket in {}", folder.path().display()))?;
    fs::set_permissions(&socket, PermissionsExt::from_mode(0o600))?;
    let routes = service::routes(daemon, &Gate::Local);
    tokio::spawn(
        with_window(LOCAL_WINDOW).add_routes(routes).serve_with_incoming(UnixListenerStream::new(listener)),
    );
    claim.show_released_clients(&daemon.config, daemon.options.on_demand);
    tracing::info!(version = env!("CARGO_PKG_VERSION"), pid = std::process::id(), "ready");
    Ok(())
}

/// Checked before anything is touched, so that a mistake in the flags changes nothing.
pub struct Network {
    address: SocketAddr,
    server: Server,
    gate: Gate,
}

impl Network {
    pub fn prepare(options: &DaemonOptions) -> Result<Option<Self>> {
        let Some(address) = options.listen else { return Ok(None) };
        let protected = options.tls_cert.is_some() && options.tokens.is_some();
        ensure!(
            protected || options.insecure || address.ip().is_loopback(),
            "{address} is not a loopback address, so it needs --tls-cert, --tls-key and --tokens; \
             --insecure goes without them"
        );
        // Pings find the clients that vanish without closing their connection.
        let mut server = server().accept_http1(true).http2_keepalive_interval(Some(Duration::from_secs(20)));
        server = server.http2_keepalive_timeout(Some(Line::PING_PATIENCE));
        if let (Some(certificate), Some(key)) = (&options.tls_cert, &options.tls_key) {
            let read =
                |path: &Path| fs::read(path).with_context(|| format!("cannot read {}", path.display()));
            let identity = Identity::from_pem(read(certificate)?, read(key)?);
            let tls = ServerTlsConfig::new().identity(identity).timeout(Duration::from_secs(10));
            server = server.tls_config(tls).context("cannot use the certificate and its key")?;
        }
        let gate = options.tokens.as_deref().map_or(Ok(Gate::Open), Gate::from_file)?;
        Ok(Some(Self { address, server, gate }))
    }

    pub async fn listen(mut self, daemon: &Arc<Daemon>) -> Result<SocketAddr> {
        let listener = TcpListener::bind(self.address).await;
        let listener = listener.with_context(|| format!("cannot listen on {}", self.address))?;
        let address = listener.local_addr()?;
        let grpc = service::routes(daemon, &self.gate).into_axum_router();
        let routes = grpc.merge(status::routes(daemon, &self.gate)).into();
        let incoming = lines(listener);
        tokio::spawn(self.server.add_routes(routes).serve_with_incoming(incoming));
        tracing::info!(%address, "listening");
        Ok(address)
    }
}

pub fn lines(listener: TcpListener) -> impl Stream<Item = io::Result<Line>> {
    TcpIncoming::from(listener).map_ok(|stream| Line::new(stream, CALLER_PATIENCE))
}

pub fn server() -> Server {
    with_window(NETWORK_WINDOW)
}

fn with_window(window: u32) -> Server {
    Server::builder()
        .initial_stream_window_size(window)
        .initial_connection_window_size(2 * window)
        .max_frame_size(1 << 20)
}
