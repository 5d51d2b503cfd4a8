//! The gRPC services. Each call first names the role that it needs.

mod admin;
mod blobs;
mod cache_file;
mod link;
mod linker;
mod workers;

use std::sync::Arc;

use kiln_job::CacheError;
use kiln_proto::MAX_MESSAGE;
use kiln_proto::v1::blobs_server::BlobsServer;
use kiln_proto::v1::linker_server::LinkerServer;
use kiln_proto::v1::workers_server::WorkersServer;
use tonic::Status;
use tonic::codec::CompressionEncoding::Zstd;
use tonic::service::Routes;
use tonic::service::interceptor::InterceptedService;

use crate::access::Gate;
use crate::daemon::Daemon;

struct Service(Arc<Daemon>);

pub fn routes(daemon: &Arc<Daemon>, gate: &Gate) -> Routes {
    macro_rules! guarded {
        ($server:ident) => {{
            let server = $server::new(Service(daemon.clone())).max_decoding_message_size(MAX_MESSAGE);
            InterceptedService::new(server.accept_compressed(Zstd).send_compressed(Zstd), gate.clone())
        }};
    }
    let (reporter, health) = tonic_health::server::health_reporter();
    let stopping = daemon.stopping.clone();
    tokio::spawn(async move {
        stopping.cancelled().await;
        reporter.set_service_status("", tonic_health::ServingStatus::NotServing).await;
    });
    Routes::new(health)
        .add_service(guarded!(LinkerServer))
        .add_service(guarded!(BlobsServer))
        .add_service(guarded!(WorkersServer))
}

fn cache_status(error: CacheError) -> Status {
    match error {
        CacheError::Missing(_) => Status::not_found(error.to_string()),
        CacheError::Failed(_) => Status::internal(error.to_string()),
    }
}

fn stopping() -> Status {
    Status::unavailable("the daemon is stopping")
}

fn check_size(what: &str, size: u64, limit: kiln_config::Size) -> Result<(), Status> {
    if size > limit.0 {
        return Err(Status::resource_exhausted(format!("{what} is larger than the limit of {limit}")));
    }
    Ok(())
}
