//! What an administrator can do to a daemon.

use kiln_job::CacheError;
use kiln_proto::required;
use kiln_proto::v1::admin_request::Kind;
use kiln_proto::v1::{AdminReply, AdminRequest};
use kiln_store::Tally;
use tonic::Status;

use super::{cache_file, cache_status};
use crate::access::Caller;
use crate::daemon::Daemon;

pub async fn perform(daemon: &Daemon, caller: Caller, request: AdminRequest) -> Result<AdminReply, Status> {
    let store = &daemon.store;
    let unset = |what| Status::failed_precondition(format!("the daemon has no {what}"));
    match required(request.kind, "command")? {
        Kind::Stop(_) => {
            daemon.stopping.cancel();
            daemon.withdrawn.cancelled().await;
        }
        Kind::ZeroStats(_) => daemon
            .counters
            .zero()
            .map_err(|error| Status::internal(format!("cannot save the counters: {error}")))?,
        Kind::Verify(_) => return tallied(store.verify().await),
        Kind::Trim(trim) => {
            return tallied(store.trim(trim.size.unwrap_or(daemon.cache_size_for(request.cache_size))).await);
        }
        Kind::Clear(_) => return tallied(store.trim(0).await),
        Kind::Export(path) => {
            caller.require_local("export")?;
            return cache_file::export_to(daemon, &path).await;
        }
        Kind::Import(path) => {
            caller.require_local("import")?;
            return cache_file::import_from(daemon, &path).await;
        }
        Kind::CheckRemote(_) => {
            let remote = daemon.remote.as_ref().ok_or_else(|| unset("remote cache"))?;
            let checked =
                if request.read_only { remote.read_only().check().await } else { remote.check().await };
            checked.map_err(|error| Status::internal(error.to_string()))?;
        }
        Kind::CheckEngine(_) => {
            let engine = daemon.engine.as_ref().ok_or_else(|| unset("Remote Execution engine"))?;
            engine.check().await.map_err(|error| Status::internal(error.to_string()))?;
        }
    }
    Ok(AdminReply::default())
}

fn tallied(tally: Result<Tally, CacheError>) -> Result<AdminReply, Status> {
    let Tally { entries, bytes, removed_entries, removed_bytes } = tally.map_err(cache_status)?;
    Ok(AdminReply { entries, bytes, removed_entries, removed_bytes, incomplete: false })
}
