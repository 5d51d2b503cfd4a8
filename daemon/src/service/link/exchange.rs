//! The two streams of one `Link` call.

use std::collections::BTreeSet;
use std::time::Duration;

use kiln_connection::Received;
use kiln_digest::Digest;
use kiln_proto::v1::link_reply::Kind as Reply;
use kiln_proto::v1::link_request::Kind as Request;
use kiln_proto::{Assembler, v1};
use tokio::sync::mpsc;
use tonic::{Status, Streaming};

use crate::daemon::Daemon;
use crate::service::{cache_status, check_size};

/// How long a client may stall while the daemon waits for what it must send.
const STALL: Duration = Duration::from_secs(60);
/// How often a client hears from a daemon that is waiting for its inputs.
const REASSURANCE: Duration = Duration::from_secs(2);

type Replies = mpsc::Sender<Result<v1::LinkReply, Status>>;

pub struct Exchange {
    requests: Streaming<v1::LinkRequest>,
    replies: Replies,
    arrivals: Received,
    received: u64,
}

impl Exchange {
    pub fn new(requests: Streaming<v1::LinkRequest>, replies: Replies, arrivals: Received) -> Self {
        Self { requests, replies, arrivals, received: 0 }
    }

    pub async fn receive(&mut self, daemon: &Daemon, missing: Vec<Digest>) -> Result<(), Status> {
        if missing.is_empty() {
            return Ok(());
        }
        self.send(Reply::Need(missing.iter().copied().collect())).await?;
        let (mut missing, mut assembler) = (BTreeSet::from_iter(missing), Assembler::default());
        while !missing.is_empty() {
            let Request::Chunk(chunk) = self.expect().await? else { continue };
            self.received += chunk.data.len() as u64;
            check_size("an input", chunk.size, daemon.options.max_blob_size)?;
            check_size("the link", self.received.max(chunk.size), daemon.options.max_link_size)?;
            let Some((digest, bytes)) = assembler.push(chunk)? else { continue };
            if !missing.remove(&digest) {
                return Err(Status::invalid_argument(format!(
                    "the daemon did not ask for the blob {digest}"
                )));
            }
            daemon.counters.update(|totals| totals.bytes_received += bytes.len() as u64);
            daemon.store.put_checked_blob(digest, bytes).await.map_err(cache_status)?;
        }
        Ok(())
    }

    /// A client that has said all it will may close its side, and still waits for the answer.
    pub async fn next(&mut self) -> Result<Request, Status> {
        loop {
            match self.requests.message().await? {
                Some(v1::LinkRequest { kind: Some(request) }) => return Ok(request),
                Some(_) => {}
                None => std::future::pending().await,
            }
        }
    }

    pub async fn expect(&mut self) -> Result<Request, Status> {
        let (arrivals, replies) = (self.arrivals.clone(), self.replies.clone());
        let mut next = std::pin::pin!(arrivals.while_arriving(STALL, self.next()));
        loop {
            match tokio::time::timeout(REASSURANCE, &mut next).await {
                Ok(request) => {
                    return request.ok_or_else(|| Status::deadline_exceeded("the client stalled"))?;
                }
                // Its pings wait behind its inputs, which a proxy may have taken long ago.
                Err(_) => drop(replies.try_send(Ok(v1::LinkReply { kind: Some(Reply::Demand(0)) }))),
            }
        }
    }

    pub async fn send(&mut self, reply: Reply) -> Result<(), Status> {
        let sent = self.replies.send(Ok(v1::LinkReply { kind: Some(reply) })).await;
        sent.map_err(|_| Status::cancelled("the client went away"))
    }
}
