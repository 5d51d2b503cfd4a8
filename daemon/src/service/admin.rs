//! What an administrator can do to a daemon.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use kiln_job::CacheError;
use kiln_proto::v1::AdminReply;
use kiln_proto::v1::admin_request::Kind;
use kiln_remote::{Transfer, TransferError};
use kiln_store::Tally;
use tonic::Status;

use super::cache_status;
use crate::access::Caller;
use crate::daemon::Daemon;

pub async fn perform(daemon: &Daemon, caller: Caller, command: Kind) -> Result<AdminReply, Status> {
    let store = &daemon.store;
    let unset = |what| Status::failed_precondition(format!("the daemon has no {what}"));
    match command {
        Kind::Stop(_) => {
            daemon.stopping.cancel();
            daemon.withdrawn.cancelled().await;
        }
        Kind::ZeroStats(_) => {
            daemon.counters.update(|totals| *totals = Default::default());
            daemon.changed.notify_one();
        }
        Kind::Verify(_) => return tallied(store.verify().await),
        Kind::Trim(trim) => return tallied(store.trim(trim.size.unwrap_or(store.limit())).await),
        Kind::Clear(_) => return tallied(store.trim(0).await),
        Kind::Export(path) => {
            caller.require_local("export")?;
            let _hold = store.hold();
            return transferred(daemon.build_log.export(Path::new(OsStr::from_bytes(&path))).await);
        }
        Kind::Import(path) => {
            caller.require_local("import")?;
            let reply = transferred(daemon.build_log.import(Path::new(OsStr::from_bytes(&path))).await);
            return store.maintain().await.map_err(cache_status).and(reply);
        }
        Kind::CheckRemote(_) => {
            let remote = daemon.remote.as_ref().ok_or_else(|| unset("remote cache"))?;
            remote.store().check().await.map_err(|error| Status::internal(error.to_string()))?;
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
    Ok(AdminReply { entries, bytes, removed_entries, removed_bytes })
}

fn transferred(transfer: Result<Transfer, TransferError>) -> Result<AdminReply, Status> {
    let Transfer { records, bytes } =
        transfer.map_err(|error| Status::invalid_argument(error.to_string()))?;
    Ok(AdminReply { entries: records, bytes, ..AdminReply::default() })
}
