//! One call to the daemon. When it ends, so do its jobs: the daemon has given them to others.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kiln_config::Size;
use kiln_connection::{ConnectionError, Transport};
use kiln_digest::Digest;
use kiln_job::{Action, LibraryTask, ToolchainId};
use kiln_proto::v1::job_result::Kind as Answer;
use kiln_proto::v1::order::Kind as Order;
use kiln_proto::v1::worker_message::Kind as Message;
use kiln_proto::{INLINE_BUDGET, Malformed, decode_digest, micros, required, v1};
use tokio::sync::{mpsc, watch};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::blobs::{Blobs, Inputs};
use crate::job::{FetchedJob, Stop, Verdict};
use crate::proof::Proofs;
use crate::runner::Runner;
use crate::tasks::Tasks;

/// What a worker is to its daemon, which decides where its toolchains come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// It shares the daemon's files, so it takes a toolchain as the daemon describes it.
    Local,
    /// Started by the daemon on another host, where the same paths may mean other files.
    Guest,
    Farm,
}

pub async fn serve(
    transport: Transport,
    hello: v1::Hello,
    standing: Standing,
    runner: &Arc<Runner>,
    mut draining: watch::Receiver<bool>,
) -> Result<(), ConnectionError> {
    // If the call has ended, the orders say why, so a failure to send is ignored.
    let (sender, messages) = mpsc::unbounded_channel();
    let send = |message| drop(sender.send(v1::WorkerMessage { kind: Some(message) }));
    send(Message::Hello(hello.clone()));
    let mut orders = transport.workers().work(UnboundedReceiverStream::new(messages)).await?.into_inner();
    let Some(Order::Welcome(welcome)) = orders.message().await?.and_then(|order| order.kind) else {
        return Err(ConnectionError::Broken("the daemon sent no welcome".into()));
    };
    tracing::info!("connected");

    let mut heartbeats = tokio::time::interval(Duration::from_micros(welcome.heartbeat_interval.max(1000)));
    heartbeats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    let blobs = Arc::new(Blobs::new(transport.clone(), hello.blob_cache));
    let (mut tasks, mut proofs) = (Tasks::default(), Proofs::new(runner, hello));
    let mut is_draining = false;
    let end = loop {
        tokio::select! {
            order = orders.message() => match order.map(|order| order.map(|order| order.kind)) {
                Ok(Some(Some(Order::Assign(mut job)))) => {
                    let (id, label, limit) = (job.id, job.label.clone(), Size(welcome.max_blob_size));
                    let inputs = blobs.unpack(std::mem::take(&mut job.inputs));
                    let fetched = fetch(job, inputs, blobs.clone());
                    tasks.start(id, answer(label, fetched, transport.clone(), runner.clone(), standing, limit));
                }
                Ok(Some(Some(Order::Cancel(id)))) => tasks.cancel(id),
                Ok(Some(Some(Order::Slots(slots)))) if standing == Standing::Local => {
                    runner.resize(slots as usize);
                }
                Ok(Some(Some(Order::Toolchain(paths)))) => match (standing, postcard::from_bytes(&paths)) {
                    (Standing::Local, Ok(toolchain)) => runner.add_toolchain(toolchain),
                    (Standing::Guest, Ok(toolchain)) => proofs.start(toolchain),
                    (Standing::Farm, _) | (_, Err(_)) => {}
                },
                Ok(Some(_)) => {}
                Ok(None) => break Ok(()),
                Err(status) => break Err(status.into()),
            },
            Some(result) = tasks.next_result() => send(Message::Result(result)),
            Some(hello) = proofs.next_hello() => send(Message::Hello(hello)),
            _ = heartbeats.tick() => {
                if runner.check_scratch().is_err() || standing == Standing::Farm && runner.has_stale_toolchain() {
                    break Ok(());
                }
                if standing == Standing::Guest && let Some(hello) = proofs.withdraw_stale() {
                    send(Message::Hello(hello));
                }
                runner.retire_idle_residents();
                send(Message::Heartbeat(v1::Empty {}));
            }
            _ = draining.wait_for(|&draining| draining), if !is_draining => {
                is_draining = true;
                send(Message::Drain(v1::Empty {}));
            }
        }
    };
    tasks.shutdown().await;
    end
}

async fn answer(
    label: String,
    job: impl Future<Output = Result<FetchedJob, Stop>>,
    transport: Transport,
    runner: Arc<Runner>,
    standing: Standing,
    limit: Size,
) -> Answer {
    let work = async {
        let job = job.await?;
        // A link begins by reading its modules. Any other worker than the local one is unlikely to get its join.
        if standing == Standing::Local && job.action == Action::Library(LibraryTask::Disassemble) {
            let (runner, toolchain) = (runner.clone(), job.toolchain);
            tokio::spawn(async move { runner.prepare_for_join(toolchain).await });
        }
        let (verdict, duration) = runner.run(&job).await?;
        deliver(verdict, duration, &transport, limit).await
    };
    work.await.unwrap_or_else(|stop| {
        tracing::warn!(job = label, ?stop, "a job was not run");
        match stop {
            Stop::Refused(rule) => Answer::Refused(rule),
            Stop::Lost(cause) => Answer::Lost(cause),
        }
    })
}

async fn fetch(
    job: v1::Assignment,
    inputs: Result<Inputs, Malformed>,
    blobs: Arc<Blobs>,
) -> Result<FetchedJob, Stop> {
    Ok(FetchedJob {
        toolchain: ToolchainId(decode_digest(job.toolchain)?),
        action: required(job.action, "action")?.try_into()?,
        inputs: blobs.complete(inputs?).await?,
        outputs: job.outputs,
    })
}

async fn deliver(
    verdict: Verdict,
    duration: Duration,
    transport: &Transport,
    limit: Size,
) -> Result<Answer, Stop> {
    let diagnostics = Bytes::from(verdict.diagnostics);
    let files = match verdict.outputs {
        Ok(files) => files,
        Err(status) => return Ok(Answer::Failure(v1::JobFailure { exit_code: status.code(), diagnostics })),
    };
    let (mut outputs, mut budget) = (Vec::new(), INLINE_BUDGET);
    for bytes in files {
        if Size(bytes.len() as u64) > limit {
            return Err(Stop::Refused(format!("a result is larger than the limit of {limit}")));
        }
        let digest = Digest::of(&bytes);
        let blob = v1::Blob::new(digest, &bytes, &mut budget);
        if blob.data.is_none() {
            transport.upload(digest, bytes).await?;
        }
        outputs.push(blob);
    }
    Ok(Answer::Success(v1::JobSuccess { outputs, diagnostics, duration: micros(duration) }))
}
