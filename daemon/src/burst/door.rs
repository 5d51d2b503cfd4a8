//! The listener for guests. Its certificate is made for it, and its key never leaves memory.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use kiln_worker::Invitation;
use ring::rand::SystemRandom;
use tokio::task::JoinHandle;
use tonic::transport::{Identity, ServerTlsConfig};

use super::address::{Address, url};
use crate::access::{Gate, Passes};
use crate::activity::Busy;
use crate::daemon::Daemon;
use crate::scheduler::WorkerId;
use crate::{listen, service};

const HANDSHAKE: Duration = Duration::from_secs(10);
/// Pings find the peers that vanish without closing their connection.
const PING: Duration = Duration::from_secs(30);

pub struct Door {
    urls: Vec<String>,
    certificate: String,
    passes: Passes,
    /// A successor must not end a daemon that has allocations.
    _busy: Busy,
    server: JoinHandle<Result<(), tonic::transport::Error>>,
}

impl Door {
    pub async fn open(daemon: &Arc<Daemon>) -> Result<Self> {
        let address =
            daemon.config.burst_address.as_deref().map(Address::parse).transpose()?.unwrap_or_default();
        let hosts = address.hosts();
        let own = rcgen::generate_simple_self_signed(hosts.clone()).context("cannot make a certificate")?;
        let certificate = own.cert.pem();
        let identity = Identity::from_pem(&certificate, own.signing_key.serialize_pem());
        let server = listen::server().http2_keepalive_interval(Some(PING));
        let mut server = server.tls_config(ServerTlsConfig::new().identity(identity).timeout(HANDSHAKE))?;

        let listener = address.listen().await.context("cannot listen")?;
        let bound = listener.local_addr()?;
        let passes = Passes::default();
        let routes = service::routes(daemon, &Gate::Passes(passes.clone()));
        let incoming = listen::lines(listener);
        let server = tokio::spawn(server.add_routes(routes).serve_with_incoming(incoming));
        tracing::info!(address = %bound, "listening for workers on demand");
        Ok(Self {
            urls: hosts.iter().map(|host| url(host, bound.port())).collect(),
            certificate,
            _busy: daemon.activity.begin(),
            passes,
            server,
        })
    }

    pub fn invite(&self, seat: WorkerId) -> Result<Invitation> {
        let random = ring::rand::generate::<[u8; 32]>(&SystemRandom::new());
        let token = BASE64_URL_SAFE_NO_PAD.encode(random.ok().context("cannot make a token")?.expose());
        self.passes.issue(&token, seat);
        Ok(Invitation::new(token, self.urls.clone(), self.certificate.clone()))
    }

    pub fn revoke(&self, seat: WorkerId) {
        self.passes.revoke(seat);
    }

    pub async fn close(self) {
        self.server.abort();
        self.server.await.ok();
        tracing::info!("no longer listening for workers on demand");
    }
}
