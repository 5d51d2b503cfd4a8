//! How to reach an engine.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tonic::metadata::{AsciiMetadataKey, AsciiMetadataValue, MetadataMap};
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint, Identity};

/// For connecting, for each short call, and for the answer to a keep-alive.
pub const CALL_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub struct EngineSettings {
    /// `grpc://HOST:PORT`, or `grpcs://HOST:PORT` for TLS.
    pub url: String,
    pub instance: String,
    /// Sent with every call, such as `authorization` or `x-buildbuddy-api-key`.
    pub headers: BTreeMap<String, String>,
    /// What the engine picks a worker by.
    pub platform: BTreeMap<String, String>,
    /// Trusted instead of the system's authorities.
    pub ca_certificate: Option<PathBuf>,
    /// A PEM file with a certificate and its private key.
    pub client_certificate: Option<PathBuf>,
    /// How many jobs are with the engine at once.
    pub jobs: usize,
    /// How long an action may wait for a worker.
    pub queue_timeout: Duration,
}

impl EngineSettings {
    pub fn new(url: impl Into<String>) -> Self {
        Self {
            url: url.into(),
            instance: String::new(),
            headers: BTreeMap::new(),
            platform: BTreeMap::new(),
            ca_certificate: None,
            client_certificate: None,
            jobs: 128,
            queue_timeout: Duration::from_secs(600),
        }
    }

    /// Connects on first use.
    pub(crate) fn channel(&self) -> Result<Channel, SettingsError> {
        let invalid = || SettingsError::Url;
        let (url, tls) = match self.url.split_once("://").ok_or_else(invalid)? {
            ("grpc" | "http", address) => (format!("http://{address}"), false),
            ("grpcs" | "https", address) => (format!("https://{address}"), true),
            _ => return Err(invalid()),
        };
        let mut endpoint = Endpoint::from_shared(url)
            .map_err(|_| invalid())?
            .connect_timeout(CALL_TIMEOUT)
            // gRPC servers hang up on clients that ping more often than this.
            .http2_keep_alive_interval(Duration::from_secs(300))
            .keep_alive_timeout(CALL_TIMEOUT)
            .tcp_keepalive(Some(CALL_TIMEOUT));
        if tls {
            endpoint = endpoint.tls_config(self.tls()?)?;
        }
        Ok(endpoint.connect_lazy())
    }

    fn tls(&self) -> Result<ClientTlsConfig, SettingsError> {
        let read = |path: &Path| std::fs::read(path).map_err(|error| SettingsError::File(path.into(), error));
        let mut tls = match &self.ca_certificate {
            Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
            None => ClientTlsConfig::new().with_native_roots(),
        };
        if let Some(path) = &self.client_certificate {
            let pem = read(path)?;
            tls = tls.identity(Identity::from_pem(&pem, &pem));
        }
        Ok(tls)
    }

    pub(crate) fn metadata(&self) -> Result<MetadataMap, SettingsError> {
        let mut metadata = MetadataMap::new();
        for (name, value) in &self.headers {
            let invalid = || SettingsError::Header(name.clone());
            let mut value: AsciiMetadataValue = value.parse().map_err(|_| invalid())?;
            value.set_sensitive(true);
            metadata.insert(name.parse::<AsciiMetadataKey>().map_err(|_| invalid())?, value);
        }
        Ok(metadata)
    }
}

#[derive(Debug, thiserror::Error)]
pub enum SettingsError {
    /// It does not repeat the address, which may hold a password.
    #[error("the Remote Execution engine's address must be grpc://HOST:PORT or grpcs://HOST:PORT")]
    Url,
    #[error("the Remote Execution header `{0}` has a character that gRPC forbids")]
    Header(String),
    #[error("cannot read {}: {}", .0.display(), .1)]
    File(PathBuf, std::io::Error),
    #[error("cannot set up TLS for the Remote Execution engine: {0:?}")]
    Tls(#[from] tonic::transport::Error),
}
