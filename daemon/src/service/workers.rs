//! The one call of a worker, which is also its lease.

use std::time::Duration;

use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kiln_connection::Received;
use kiln_proto::v1::order::Kind as Order;
use kiln_proto::v1::worker_message::Kind as Message;
use kiln_proto::v1::workers_server::Workers;
use kiln_proto::{micros, required, v1};
use tokio::time::{Instant, MissedTickBehavior};
use tonic::{Request, Response, Status, Streaming};

use super::Service;
use crate::access::{Caller, Passes, Role};
use crate::scheduler::WorkerHandle;

const HEARTBEATS_PER_LEASE: u32 = 5;
/// The local worker's death is seen at once, so its silence only means a machine under load.
const LOCAL_LEASE: Duration = Duration::from_secs(120);
/// An empty order follows this much silence, since a worker's pings wait behind its results, which a
/// proxy may have taken long ago.
const REASSURANCE: Duration = Duration::from_secs(2);

struct Messages {
    /// A heartbeat may wait behind a large result.
    received: Received,
    stream: Streaming<v1::WorkerMessage>,
}

#[tonic::async_trait]
impl Workers for Service {
    type WorkStream = BoxStream<'static, Result<v1::Order, Status>>;

    async fn work(
        &self,
        request: Request<Streaming<v1::WorkerMessage>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let caller = Caller::of(&request, Role::Worker)?;
        let seat = Passes::redeem(&request)?;
        let mut messages = Messages { received: Received::with(&request), stream: request.into_inner() };
        let lease = self.0.options.lease;
        let Some(Message::Hello(hello)) = next(&mut messages, lease).await? else {
            return Err(Status::invalid_argument("a worker must begin with its hello"));
        };
        if hello.local {
            caller.require_local("a worker without toolchains of its own")?;
        }
        let (name, patience) = (hello.name.clone(), if hello.local { LOCAL_LEASE } else { lease });
        let (worker, orders) = WorkerHandle::join(&self.0.scheduler, hello, seat)?;
        tracing::info!(name, "a worker joined");
        tokio::spawn(async move {
            let Err(end) = listen(&worker, messages, patience).await;
            tracing::info!(name, reason = end.message(), "a worker left");
        });

        let welcome = Order::Welcome(v1::Welcome {
            heartbeat_interval: micros(lease / HEARTBEATS_PER_LEASE),
            max_blob_size: self.0.options.max_blob_size.0,
        });
        let orders = stream::iter([welcome]).chain(orders);
        let mut silences = tokio::time::interval_at(Instant::now() + REASSURANCE, REASSURANCE);
        silences.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let orders = tokio_stream::StreamExt::timeout_repeating(orders, silences);
        let orders = orders.map(|kind| Ok(v1::Order { kind: kind.ok() }));
        Ok(Response::new(orders.take_until(self.0.stopping.clone().cancelled_owned()).boxed()))
    }
}

async fn listen(
    worker: &WorkerHandle,
    mut messages: Messages,
    lease: Duration,
) -> Result<std::convert::Infallible, Status> {
    loop {
        match next(&mut messages, lease).await? {
            Some(Message::Result(result)) => worker.answer(result.id, required(result.kind, "result")?),
            Some(Message::Drain(_)) => worker.drain(),
            Some(Message::Hello(hello)) => worker.update(hello)?,
            Some(Message::Heartbeat(_)) | None => {}
        }
    }
}

async fn next(messages: &mut Messages, lease: Duration) -> Result<Option<Message>, Status> {
    let message = messages.received.while_arriving(lease, messages.stream.message()).await;
    let message = message.ok_or_else(|| Status::deadline_exceeded("its lease ran out"))??;
    Ok(message.ok_or_else(|| Status::cancelled("it hung up"))?.kind)
}
