//! Export files, as streams of bytes and, for clients of release 0.1, by their paths.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use kiln_proto::v1::export_reply::Kind;
use kiln_proto::{PIECE_SIZE, v1};
use kiln_remote::Transfer;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_util::io::{ReaderStream, StreamReader};
use tonic::{Status, Streaming};

use crate::daemon::Daemon;

pub fn export(daemon: Arc<Daemon>) -> BoxStream<'static, Result<v1::ExportReply, Status>> {
    let (near, far) = tokio::io::duplex(PIECE_SIZE);
    let writing = tokio::spawn(async move { write(&daemon, near).await });
    let pieces = ReaderStream::with_capacity(far, PIECE_SIZE).map_ok(Kind::Piece);
    let end = stream::once(async { Ok(Kind::End(writing.await??)) });
    pieces.chain(end).map_ok(|kind| v1::ExportReply { kind: Some(kind) }).map_err(refusal).boxed()
}

pub async fn import(
    daemon: &Daemon,
    requests: Streaming<v1::ImportRequest>,
) -> Result<v1::AdminReply, Status> {
    let piece = |request: v1::ImportRequest| {
        daemon.take_cache_size(Some(request.cache_size));
        request.piece
    };
    read(daemon, StreamReader::new(requests.map_ok(piece).map_err(io::Error::other))).await.map_err(refusal)
}

/// The file appears whole or not at all.
pub async fn export_to(daemon: &Daemon, path: &[u8]) -> Result<v1::AdminReply, Status> {
    let path = Path::new(OsStr::from_bytes(path));
    let export = async {
        let folder = path.parent().unwrap_or(path);
        tokio::fs::create_dir_all(folder).await?;
        let staged =
            tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder)?;
        let reply = write(daemon, tokio::fs::File::from_std(staged.reopen()?)).await?;
        staged.persist(path)?;
        io::Result::Ok(reply)
    };
    export.await.map_err(|error| refusal(format!("cannot export to {}: {error}", path.display())))
}

pub async fn import_from(daemon: &Daemon, path: &[u8]) -> Result<v1::AdminReply, Status> {
    let path = Path::new(OsStr::from_bytes(path));
    daemon.take_cache_size(None);
    let import = async { read(daemon, tokio::fs::File::open(path).await?).await };
    import.await.map_err(|error| refusal(format!("cannot import {}: {error}", path.display())))
}

async fn write(daemon: &Daemon, file: impl AsyncWrite + Unpin) -> io::Result<v1::AdminReply> {
    let _in_use = (daemon.activity.begin(), daemon.store.hold());
    let keys = daemon.build_log.end_build();
    if let Some(remote) = &daemon.remote {
        remote.fetch_parts(keys.iter().copied(), &daemon.store).await;
    }
    let transfer = kiln_remote::export(&daemon.store, keys, file).await?;
    Ok(v1::AdminReply { incomplete: daemon.store.take_failure(), ..reply(transfer) })
}

async fn read(daemon: &Daemon, file: impl AsyncRead + Unpin) -> io::Result<v1::AdminReply> {
    let _busy = daemon.activity.begin();
    let imported = kiln_remote::import(&daemon.store, file).await;
    let maintained = daemon.maintain().await.map_err(io::Error::other);
    let (transfer, keys) = imported?;
    daemon.build_log.adopt(keys);
    maintained.map(|()| reply(transfer))
}

fn reply(Transfer { records, bytes }: Transfer) -> v1::AdminReply {
    v1::AdminReply { entries: records, bytes, ..Default::default() }
}

fn refusal(cause: impl ToString) -> Status {
    Status::invalid_argument(cause.to_string())
}
