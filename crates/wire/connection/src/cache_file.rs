//! The client's half of `Export` and `Import`. The daemon sees bytes, and never the file.

use std::io::{Read, Write};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use kiln_proto::v1::export_reply::Kind;
use kiln_proto::{PIECE_SIZE, v1};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use crate::{ConnectionError, Transport};

pub async fn export(transport: Transport, file: &mut dyn Write) -> Result<v1::AdminReply, ConnectionError> {
    let mut replies = transport.linker().export(v1::Empty {}).await?.into_inner();
    loop {
        match replies.message().await?.ok_or_else(|| ConnectionError::Broken("it was cut short".into()))?.kind
        {
            Some(Kind::Piece(piece)) => {
                file.write_all(&piece).map_err(|error| ConnectionError::Failed(error.to_string()))?
            }
            Some(Kind::End(end)) => return Ok(end),
            None => {}
        }
    }
}

/// A thread reads the file, since a pipe may be slow and the connection must be kept.
pub async fn import(
    transport: Transport,
    mut file: impl Read + Send + 'static,
    cache_size: u64,
) -> Result<v1::AdminReply, ConnectionError> {
    let ((sender, pieces), unreadable) = (mpsc::channel(2), Arc::new(OnceLock::new()));
    let problem = unreadable.clone();
    std::thread::spawn(move || {
        loop {
            let mut piece = Vec::new();
            if let Err(error) = file.by_ref().take(PIECE_SIZE as u64).read_to_end(&mut piece) {
                return drop(problem.set(error));
            }
            if piece.is_empty()
                || sender.blocking_send(v1::ImportRequest { piece: Bytes::from(piece), cache_size }).is_err()
            {
                return;
            }
        }
    });
    let reply = transport.linker().import(ReceiverStream::new(pieces)).await;
    match unreadable.get() {
        Some(error) => Err(ConnectionError::Failed(error.to_string())),
        None => Ok(reply?.into_inner()),
    }
}
