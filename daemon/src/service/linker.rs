//! The calls of clients.

use std::sync::Arc;

use futures::stream::BoxStream;
use kiln_connection::Received;
use kiln_proto::v1;
use kiln_proto::v1::linker_server::Linker;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use super::{Service, admin, cache_file, link};
use crate::access::{Caller, Role};
use crate::daemon::Daemon;

/// The history is pruned after one link in so many, picked by the microsecond of its start.
const PRUNE_EVERY: u64 = 64;

#[tonic::async_trait]
impl Linker for Service {
    type LinkStream = ReceiverStream<Result<v1::LinkReply, Status>>;

    async fn link(
        &self,
        request: Request<Streaming<v1::LinkRequest>>,
    ) -> Result<Response<Self::LinkStream>, Status> {
        let caller = Caller::of(&request, Role::Link)?;
        Ok(Response::new(link::start(
            self.0.clone(),
            caller,
            Received::with(&request),
            request.into_inner(),
        )?))
    }

    async fn record(&self, request: Request<v1::LinkRecord>) -> Result<Response<v1::Empty>, Status> {
        Caller::of(&request, Role::Link)?;
        let record = request.into_inner();
        let route = record.route().as_str_name().trim_start_matches("ROUTE_").to_lowercase();
        tracing::info!(
            output = record.output,
            route,
            reason = record.reason,
            failed = record.failed,
            "linked"
        );
        let save = move |daemon: Arc<Daemon>| {
            let saved = daemon.history.add(&record);
            let is_due = record.started.is_multiple_of(PRUNE_EVERY);
            let own_share = daemon.board.record(record, |worker| daemon.scheduler.slots_of(worker));
            daemon.counters.add_link(&own_share);
            daemon.changed.notify_one();
            saved.and_then(|()| if is_due { daemon.history.prune() } else { Ok(()) })
        };
        self.blocking(save)
            .await?
            .map_err(|error| Status::internal(format!("cannot save the history: {error}")))?;
        Ok(Response::new(v1::Empty {}))
    }

    async fn history(
        &self,
        request: Request<v1::HistoryRequest>,
    ) -> Result<Response<v1::HistoryReply>, Status> {
        Caller::of(&request, Role::Read)?;
        let v1::HistoryRequest { user, output } = request.into_inner();
        let record = self.blocking(move |daemon| daemon.history.find(&user, output)).await?;
        Ok(Response::new(v1::HistoryReply { record }))
    }

    async fn stats(&self, request: Request<v1::Empty>) -> Result<Response<v1::StatsReply>, Status> {
        Caller::of(&request, Role::Read)?;
        Ok(Response::new(self.0.stats().await))
    }

    async fn administer(
        &self,
        request: Request<v1::AdminRequest>,
    ) -> Result<Response<v1::AdminReply>, Status> {
        let caller = Caller::of_any_version(&request)?;
        // A newer kiln must be able to stop the daemon that an older one left.
        if !(caller.is_local && matches!(request.get_ref().kind, Some(v1::admin_request::Kind::Stop(_)))) {
            Caller::of(&request, Role::Admin)?;
        }
        let _busy = self.0.activity.begin();
        admin::perform(&self.0, caller, request.into_inner()).await.map(Response::new)
    }

    type ExportStream = BoxStream<'static, Result<v1::ExportReply, Status>>;

    async fn export(&self, request: Request<v1::Empty>) -> Result<Response<Self::ExportStream>, Status> {
        Caller::of(&request, Role::Admin)?.require_local("export")?;
        Ok(Response::new(cache_file::export(self.0.clone())))
    }

    async fn import(
        &self,
        request: Request<Streaming<v1::ImportRequest>>,
    ) -> Result<Response<v1::AdminReply>, Status> {
        Caller::of(&request, Role::Admin)?.require_local("import")?;
        cache_file::import(&self.0, request.into_inner()).await.map(Response::new)
    }
}

impl Service {
    async fn blocking<T: Send + 'static>(
        &self,
        work: impl FnOnce(Arc<Daemon>) -> T + Send + 'static,
    ) -> Result<T, Status> {
        let (daemon, _busy) = (self.0.clone(), self.0.activity.begin());
        tokio::task::spawn_blocking(|| work(daemon))
            .await
            .map_err(|error| Status::internal(error.to_string()))
    }
}
