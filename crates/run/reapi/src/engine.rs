//! A connection to an engine whose capabilities are known to suit kiln.

use std::time::Duration;

use prost::Message;
use tonic::metadata::{BinaryMetadataValue, MetadataMap};
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};
use tonic_types::StatusExt;

use crate::api::capabilities_client::CapabilitiesClient;
use crate::api::{self, digest_function};
use crate::settings::CALL_TIMEOUT;
use crate::{EngineSettings, SettingsError};

/// gRPC's usual limit on a message is 4 MiB, whatever the engine says of batches.
const LARGEST_BATCH: usize = 3 << 20;

const LONGEST_PAUSE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub struct Engine {
    pub channel: Channel,
    pub instance: String,
    metadata: MetadataMap,
    pub batch_limit: usize,
    /// Zero for none.
    pub blob_limit: i64,
}

impl Engine {
    pub fn new(settings: &EngineSettings) -> Result<Self, SettingsError> {
        let tool =
            api::ToolDetails { tool_name: "kiln".into(), tool_version: env!("CARGO_PKG_VERSION").into() };
        let about = api::RequestMetadata {
            tool_details: Some(tool),
            tool_invocation_id: uuid::Uuid::new_v4().to_string(),
            ..Default::default()
        };
        let mut metadata = settings.metadata()?;
        metadata.insert_bin(
            "build.bazel.remote.execution.v2.requestmetadata-bin",
            BinaryMetadataValue::from_bytes(&about.encode_to_vec()),
        );
        Ok(Self {
            channel: settings.channel()?,
            instance: settings.instance.clone(),
            metadata,
            batch_limit: LARGEST_BATCH,
            blob_limit: 0,
        })
    }

    pub async fn negotiate(mut self) -> Result<Self, Status> {
        let request = self.request(api::GetCapabilitiesRequest { instance_name: self.instance.clone() });
        let capabilities =
            short_call(CapabilitiesClient::new(self.channel.clone()).get_capabilities(request)).await?;
        let execution = capabilities.execution_capabilities.unwrap_or_default();
        let cache = capabilities.cache_capabilities.unwrap_or_default();
        let oldest = capabilities.low_api_version.unwrap_or_default();
        let sha256 = digest_function::Value::Sha256.into();
        if oldest.major > 2 {
            return Err(Status::unimplemented("it no longer speaks version 2 of the API"));
        }
        if !execution.exec_enabled {
            return Err(Status::unimplemented("it is only a cache, and runs no actions"));
        }
        if execution.digest_function != sha256 && !execution.digest_functions.contains(&sha256) {
            return Err(Status::unimplemented("it does not take SHA-256 digests"));
        }
        if let Ok(limit @ 1..) = usize::try_from(cache.max_batch_total_size_bytes) {
            self.batch_limit = limit.min(LARGEST_BATCH);
        }
        self.blob_limit = cache.max_cas_blob_size_bytes;
        Ok(self)
    }

    pub fn request<T>(&self, message: T) -> Request<T> {
        Request::from_parts(self.metadata.clone(), Default::default(), message)
    }

    /// A ByteStream resource of this instance.
    pub fn resource(&self, folder: &str, digest: &api::Digest) -> String {
        let name = format!("{}/{folder}/{}/{}", self.instance, digest.hash, digest.size_bytes);
        name.trim_start_matches('/').into()
    }
}

pub async fn short_call<T>(call: impl Future<Output = Result<Response<T>, Status>>) -> Result<T, Status> {
    Ok(within(CALL_TIMEOUT, call).await?.into_inner())
}

pub async fn within<T>(time: Duration, call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let late = |_| Status::unavailable(format!("no answer within {time:?}"));
    tokio::time::timeout(time, call).await.map_err(late)?
}

/// A status that came inside a message. It keeps its details, as one in a trailer does.
pub fn check(status: Option<bazel_remote_apis::google::rpc::Status>) -> Result<(), Status> {
    match status {
        Some(status) if status.code != 0 => {
            Err(Status::with_details(status.code.into(), &status.message, status.encode_to_vec().into()))
        }
        _ => Ok(()),
    }
}

/// Whether the same call might succeed later. A missing input should be `FailedPrecondition`, but
/// buildbox and BuildGrid say `Internal`.
pub fn is_transient(status: &Status) -> bool {
    requested_delay(status).is_some()
        || !matches!(
            status.code(),
            Code::InvalidArgument
                | Code::PermissionDenied
                | Code::Unauthenticated
                | Code::Unimplemented
                | Code::OutOfRange
                | Code::DeadlineExceeded
        )
}

/// How long the engine asks to be left alone, by `RetryInfo`.
pub fn requested_delay(status: &Status) -> Option<Duration> {
    status.get_details_retry_info()?.retry_delay
}

/// How long to wait before a call is made again. `None` if the engine asks for more than a job should
/// wait, when it could run elsewhere.
pub fn pause_after(status: &Status, failures: u32) -> Option<Duration> {
    let requested = requested_delay(status).unwrap_or_default();
    (requested <= LONGEST_PAUSE).then(|| requested.max(Duration::from_millis(100) * 3_u32.pow(failures)))
}
