//! A store in an S3 bucket. OpenDAL words and signs the requests, and the [`Transport`] sends them.

use std::error::Error as _;
use std::sync::Arc;
use std::{env, io};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{TryStreamExt, future};
use opendal::services::S3;
use opendal::{Buffer, ErrorKind, HttpBody, HttpTransport, HttpTransporter, OperationContext, Operator};
use reqsign_aws_v4::{Credential, DefaultCredentialProvider, SharedConfig};
use reqsign_command_execute_tokio::TokioCommandExecute;
use reqsign_core::{Context, OsEnv, ProvideCredential, ProvideCredentialChain};
use reqsign_file_read_tokio::TokioFileRead;
use tokio::sync::Mutex;
use tokio::task::JoinHandle;

use crate::objects::{Answer, Objects, append};
use crate::transport::{Refusal, Transport, with_causes};

#[derive(Default)]
pub struct BucketAddress {
    pub bucket: String,
    pub prefix: String,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub profile: Option<String>,
    pub credentials: CredentialSource,
    pub virtual_host: bool,
}

#[derive(Default, PartialEq)]
pub enum CredentialSource {
    /// Not the metadata address: off a cloud machine, asking it hangs or reaches a stranger.
    #[default]
    Configured,
    Instance,
    Unsigned,
}

pub struct Bucket(Operator);

impl Bucket {
    pub async fn open(address: &BucketAddress, transport: Transport) -> io::Result<Self> {
        let transport = HttpTransporter::new(transport);
        let context = Context::new()
            .with_env(OsEnv)
            .with_file_read(TokioFileRead)
            .with_http_send(transport.clone())
            .with_command_execute(TokioCommandExecute);
        let profile = match address.profile.clone().or_else(|| variable(&["AWS_PROFILE"])) {
            Some(name) => {
                Some(SharedConfig::new().with_profile(name).load(&context).await.map_err(io::Error::other)?)
            }
            None => None,
        };
        let region = (address.region.clone())
            .or_else(|| variable(&["AWS_REGION", "AWS_DEFAULT_REGION"]))
            .or_else(|| Some(profile.as_ref()?.region()?.into()));

        let mut s3 = S3::default()
            .bucket(&address.bucket)
            .root(&address.prefix)
            .region(region.as_deref().unwrap_or("us-east-1"))
            .credential_provider_chain(
                ProvideCredentialChain::new().push(Credentials::new(address, context)),
            );
        let endpoint = (address.endpoint.clone())
            .or_else(|| variable(&["AWS_ENDPOINT_URL", "AWS_ENDPOINT", "AWS_S3_ENDPOINT"]))
            .or_else(|| Some(profile.as_ref()?.endpoint_url()?.into()));
        if let Some(endpoint) = endpoint {
            s3 = s3.endpoint(&without_login(&endpoint));
        }
        if address.credentials == CredentialSource::Unsigned {
            s3 = s3.skip_signature();
        }
        if address.virtual_host {
            s3 = s3.enable_virtual_host_style();
        }
        let operator = Operator::new(s3).map_err(without_context)?;
        Ok(Self(operator.with_context(OperationContext::new().with_http_transport(transport))))
    }
}

#[async_trait]
impl Objects for Bucket {
    async fn get(&self, path: &str) -> io::Result<Answer> {
        let download = async {
            let mut pieces = self.0.reader(path).await?.into_stream(..).await?;
            let mut bytes = Vec::new();
            while let Some(piece) = pieces.try_next().await? {
                append(&mut bytes, &piece.to_bytes()).map_err(for_opendal)?;
            }
            Ok(Answer::Found(bytes))
        };
        download.await.or_else(as_miss)
    }

    async fn has(&self, path: &str) -> io::Result<bool> {
        self.0.stat(path).await.map(|_| true).or_else(|error| as_miss(error).map(|_| false))
    }

    async fn put(&self, path: &str, bytes: Bytes) -> io::Result<()> {
        self.0.write(path, bytes).await.map(drop).map_err(without_context)
    }
}

/// The first of these that is set.
fn variable(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env::var(name).ok().filter(|value| !value.is_empty()))
}

/// S3 has no use for one, and OpenDAL would log it. The scheme may be left out.
fn without_login(endpoint: &str) -> String {
    let (scheme, rest) = endpoint.split_once("://").unwrap_or(("https", endpoint));
    format!("{scheme}://{}", rest.rsplit_once('@').map_or(rest, |(_, place)| place))
}

fn as_miss(error: opendal::Error) -> io::Result<Answer> {
    let refusal = error.source().and_then(|source| source.downcast_ref::<Refusal>());
    refusal.and_then(Refusal::as_miss).ok_or_else(|| without_context(error))
}

/// OpenDAL's context has URLs and headers.
fn without_context(error: opendal::Error) -> io::Error {
    io::Error::other(error.source().map_or_else(|| error.message().into(), with_causes))
}

fn for_opendal(cause: impl std::error::Error + Send + Sync + 'static) -> opendal::Error {
    opendal::Error::new(ErrorKind::Unexpected, "a request failed").set_source(cause)
}

impl HttpTransport for Transport {
    async fn fetch(&self, request: http::Request<Buffer>) -> opendal::Result<http::Response<HttpBody>> {
        let (head, body) = request.into_parts();
        let url = head.uri.to_string().parse().map_err(for_opendal)?;
        let request = self.request(head.method, url).headers(head.headers);
        let answer = self.send(request, body.to_bytes()).await.map_err(for_opendal)?.map_err(for_opendal)?;

        let mut response = http::Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
        // To OpenDAL an empty piece is the end.
        let pieces = self.pieces_of(answer).try_filter(|piece| future::ready(!piece.is_empty()));
        Ok(response.map(|()| HttpBody::new(pieces.map_ok(Buffer::from).map_err(for_opendal), None)))
    }
}

/// AWS's chain of providers, in a context that can run a `credential_process`, as OpenDAL's can't.
#[derive(Debug)]
struct Credentials {
    providers: Arc<DefaultCredentialProvider>,
    context: Context,
    /// It outlives a look-up that is given up, so a slow provider serves the next one.
    loading: Mutex<Option<JoinHandle<reqsign_core::Result<Option<Credential>>>>>,
}

impl Credentials {
    fn new(address: &BucketAddress, context: Context) -> Self {
        let mut providers = DefaultCredentialProvider::builder();
        if let Some(profile) = &address.profile {
            providers = providers.with_profile(profile).no_env().no_web_identity();
        }
        if address.credentials != CredentialSource::Instance {
            providers = providers.no_imds();
        }
        Self { providers: Arc::new(providers.build()), context, loading: Mutex::default() }
    }
}

impl ProvideCredential for Credentials {
    type Credential = Credential;

    async fn provide_credential(&self, _: &Context) -> reqsign_core::Result<Option<Credential>> {
        let mut loading = self.loading.lock().await;
        let task = loading.get_or_insert_with(|| {
            let (providers, context) = (self.providers.clone(), self.context.clone());
            tokio::spawn(async move { providers.provide_credential(&context).await })
        });
        let loaded = task.await;
        *loading = None;
        loaded.map_err(|panic| reqsign_core::Error::unexpected(panic.to_string()))?
    }
}
