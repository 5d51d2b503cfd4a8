//! An open channel to a daemon, for clients and workers alike.

use std::collections::HashMap;
use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;
use std::{fs, io};

use bytes::Bytes;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioIo;
use kiln_config::{Config, without_secrets};
use kiln_digest::Digest;
use kiln_proto::v1::blobs_client::BlobsClient;
use kiln_proto::v1::linker_client::LinkerClient;
use kiln_proto::v1::workers_client::WorkersClient;
use kiln_proto::{Assembler, MAX_MESSAGE, PROTOCOL_HEADER, PROTOCOL_VERSION, chunks, v1};
use tokio::net::UnixStream;
use tonic::codec::CompressionEncoding::Zstd;
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::{Certificate, Channel, ClientTlsConfig, Endpoint};
use tower::ServiceExt;

use crate::error::root_cause;
use crate::{ConnectionError, Line, RunFolder};

const FIRST_ANSWER: Duration = Duration::from_secs(3);
/// How long nothing may move between a farm and its caller.
const SERVER_PATIENCE: Duration = Duration::from_secs(7);
/// A local daemon's death is seen at once, and its pulse shows a frost. Silence most likely means load.
const LOCAL_PATIENCE: Duration = Duration::from_secs(30);
/// A farm waits a round trip each time that it has sent this much. A caller keeps all that it asks for,
/// so a smaller window would save it no memory.
const SERVER_WINDOW: u32 = 512 << 20;
const LOCAL_WINDOW: u32 = 4 << 20;

/// A daemon on the network.
pub struct Server {
    /// Without its login, if it has one.
    address: String,
    endpoint: Endpoint,
    authorization: Option<AsciiMetadataValue>,
}

impl Server {
    /// Takes the token and the certificates from `config`. A bare `HOST:PORT` has TLS if either is set.
    pub fn new(url: &str, config: &Config) -> Result<Self, ConnectionError> {
        let address = without_secrets(url);
        let invalid = |problem: String| ConnectionError::Failed(format!("the server {address}: {problem}"));
        let full_url = match url.split_once("://") {
            Some(("http" | "https", _)) => url.to_owned(),
            Some(_) => return Err(invalid("the address must start with https:// or http://".into())),
            None if config.ca.is_some() || config.token.is_some() => format!("https://{url}"),
            None => format!("http://{url}"),
        };
        let mut endpoint = tuned(
            Endpoint::from_shared(full_url).map_err(|error| invalid(root_cause(&error)))?,
            Line::PING_PATIENCE,
            SERVER_WINDOW,
        );
        if endpoint.uri().scheme_str() == Some("https") {
            let tls = match &config.ca {
                Some(ca) => ClientTlsConfig::new()
                    .ca_certificate(Certificate::from_pem(fs::read(ca).map_err(ConnectionError::io(ca))?)),
                None => ClientTlsConfig::new().with_native_roots(),
            };
            endpoint = endpoint.tls_config(tls).map_err(|error| invalid(root_cause(&error)))?;
        }
        let bearer = config.token.as_ref().map(|token| format!("Bearer {}", token.expose()).parse());
        let authorization =
            bearer.transpose().map_err(|_| invalid("the token is not printable text".into()))?;
        Ok(Self { address, endpoint, authorization })
    }

    /// Makes one empty call, since a server that has hung still accepts connections.
    pub async fn connect(&self) -> Result<Transport, ConnectionError> {
        self.connect_within(FIRST_ANSWER).await
    }

    pub(crate) async fn connect_within(&self, patience: Duration) -> Result<Transport, ConnectionError> {
        let contact = async {
            let transport = self.open().await?;
            match transport.download(&[]).await {
                Err(ConnectionError::Broken(cause)) => Err(self.unreachable(cause)),
                _answer_or_refusal => Ok(transport),
            }
        };
        tokio::time::timeout(patience, contact).await.map_err(|_| self.unreachable("no answer"))?
    }

    pub(crate) async fn connect_without_calling(&self) -> Result<Transport, ConnectionError> {
        tokio::time::timeout(FIRST_ANSWER, self.open()).await.map_err(|_| self.unreachable("no answer"))?
    }

    async fn open(&self) -> Result<Transport, ConnectionError> {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        let lines = tcp.map_response(|stream| TokioIo::new(Line::new(stream.into_inner(), SERVER_PATIENCE)));
        let channel = self.endpoint.connect_with_connector(lines).await;
        let channel = channel.map_err(|error| self.unreachable(self.with_remedy(root_cause(&error))))?;
        Ok(Transport { channel, headers: Headers(self.authorization.clone()), compress: true })
    }

    fn unreachable(&self, cause: impl Into<String>) -> ConnectionError {
        ConnectionError::Unreachable { address: self.address.clone(), cause: cause.into() }
    }

    /// By default `openssl req -x509` makes an authority's certificate, and names no host in it.
    fn with_remedy(&self, cause: String) -> String {
        if !["CaUsedAsEndEntity", "not valid for"].iter().any(|fault| cause.contains(fault)) {
            return cause;
        }
        let host = self.endpoint.uri().host().unwrap_or_default().trim_matches(['[', ']']);
        let kind = if host.parse::<IpAddr>().is_ok() { "IP" } else { "DNS" };
        format!(
            "{cause}; the server's certificate must name the host and not be an authority's: make it with \
             `openssl req -x509 -addext basicConstraints=CA:FALSE -addext subjectAltName={kind}:{host} ...`"
        )
    }
}

/// Pings find a peer that has hung or vanished, which would otherwise look like a long link.
fn tuned(endpoint: Endpoint, patience: Duration, window: u32) -> Endpoint {
    endpoint
        .http2_keep_alive_interval(Duration::from_secs(2))
        .keep_alive_while_idle(true)
        .keep_alive_timeout(patience)
        .initial_stream_window_size(window)
        .initial_connection_window_size(2 * window)
        .max_frame_size(1 << 20)
}

#[derive(Clone)]
pub struct Headers(Option<AsciiMetadataValue>);

impl Interceptor for Headers {
    fn call(&mut self, mut request: tonic::Request<()>) -> Result<tonic::Request<()>, tonic::Status> {
        request.metadata_mut().insert(PROTOCOL_HEADER, AsciiMetadataValue::from_static(PROTOCOL_VERSION));
        if let Some(authorization) = &self.0 {
            request.metadata_mut().insert("authorization", authorization.clone());
        }
        Ok(request)
    }
}

#[derive(Clone)]
pub struct Transport {
    channel: Channel,
    headers: Headers,
    compress: bool,
}

macro_rules! client {
    ($name:ident, $client:ident) => {
        pub fn $name(&self) -> $client<InterceptedService<Channel, Headers>> {
            let client = $client::with_interceptor(self.channel.clone(), self.headers.clone());
            let client = client.max_decoding_message_size(MAX_MESSAGE);
            if self.compress { client.send_compressed(Zstd).accept_compressed(Zstd) } else { client }
        }
    };
}

impl Transport {
    client!(linker, LinkerClient);
    client!(workers, WorkersClient);
    client!(blobs, BlobsClient);

    /// Connects to the daemon that is listening in `folder`.
    pub async fn local(folder: &RunFolder) -> Result<Self, ConnectionError> {
        let socket: PathBuf = folder.socket();
        let connector = tower::service_fn(move |_| {
            let socket = socket.clone();
            async move { io::Result::Ok(TokioIo::new(UnixStream::connect(socket).await?)) }
        });
        match tuned(Endpoint::from_static("http://kilnd"), LOCAL_PATIENCE, LOCAL_WINDOW)
            .connect_with_connector(connector)
            .await
        {
            Ok(channel) => Ok(Self { channel, headers: Headers(None), compress: false }),
            Err(error) => {
                let address = format!("the daemon in {}", folder.path().display());
                Err(ConnectionError::Unreachable { address, cause: root_cause(&error) })
            }
        }
    }

    pub async fn download(&self, digests: &[Digest]) -> Result<HashMap<Digest, Bytes>, ConnectionError> {
        let request: v1::Digests = digests.iter().copied().collect();
        let mut pieces = self.blobs().download(request).await?.into_inner();
        let (mut assembler, mut blobs) = (Assembler::default(), HashMap::new());
        while let Some(chunk) = pieces.message().await? {
            blobs.extend(assembler.push(chunk)?);
        }
        Ok(blobs)
    }

    pub async fn upload(&self, digest: Digest, bytes: Bytes) -> Result<(), ConnectionError> {
        self.blobs().upload(tokio_stream::iter(chunks(digest, bytes))).await?;
        Ok(())
    }
}
