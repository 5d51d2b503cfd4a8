//! The daemon's half of one `Link` call.

mod exchange;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::{join_all, try_join_all};
use kiln_connection::Received;
use kiln_digest::Digest;
use kiln_job::{Cache, ExecuteError, Method};
use kiln_link::{DeviceLink, LinkOutcome, Progress};
use kiln_pipeline::PipelineError;
use kiln_proto::v1::link_reply::Kind as Reply;
use kiln_proto::v1::link_request::Kind as Request;
use kiln_proto::{chunks, v1};
use kiln_reason::{Detours, GivenUp, Reason};
use kiln_toolchain::Toolchain;
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status, Streaming};

use self::exchange::Exchange;
use super::{cache_status, stopping};
use crate::access::Caller;
use crate::board::Ticket;
use crate::daemon::Daemon;
use crate::scheduler::{ClientHandle, Share};

/// How often the client hears of progress, and of the slots that its link could use.
const NEWS_INTERVAL: Duration = Duration::from_millis(20);
/// A link starts over when a blob turns out to be damaged or gone. What it had made is cached.
const ATTEMPTS: u32 = 3;
const MOST_TARGETS: usize = 256;

pub fn start(
    daemon: Arc<Daemon>,
    caller: Caller,
    arrivals: Received,
    requests: Streaming<v1::LinkRequest>,
) -> Result<ReceiverStream<Result<v1::LinkReply, Status>>, Status> {
    let most = daemon.options.max_links;
    if daemon.activity.calls() >= most {
        return Err(Status::resource_exhausted(format!(
            "the daemon is at its limit of {most} links at once"
        )));
    }
    let (busy, hold) = (daemon.activity.begin(), daemon.store.hold());
    let (replies, stream) = mpsc::channel(8);
    tokio::spawn(async move {
        let ticket = daemon.board.ticket();
        let call = Call {
            daemon: daemon.clone(),
            exchange: Exchange::new(requests, replies.clone(), arrivals),
            ticket: &ticket,
            read_only: false,
            toolchain_is_out_of_reach: false,
        };
        let end = tokio::select! {
            biased;
            () = daemon.stopping.cancelled() => Err(stopping()),
            () = replies.closed() => Err(Status::cancelled("the client went away")),
            end = call.serve(caller) => end,
        };
        // Before the client hears the end, so that its record finds the call, and its next link an idle daemon.
        ticket.end(end.as_ref()).await;
        drop((busy, hold));
        daemon.changed.notify_one();
        if let Err(status) = &end {
            tracing::info!(reason = status.message(), "a link ended early");
        }
        replies.send(end.map(|end| v1::LinkReply { kind: Some(Reply::End(end)) })).await.ok();
    });
    Ok(ReceiverStream::new(stream))
}

struct Call<'a> {
    daemon: Arc<Daemon>,
    exchange: Exchange,
    ticket: &'a Ticket,
    read_only: bool,
    /// A local client has named its toolchain by paths that mean other files here.
    toolchain_is_out_of_reach: bool,
}

impl Call<'_> {
    async fn serve(mut self, caller: Caller) -> Result<v1::LinkEnd, Status> {
        let Request::Start(start) = self.exchange.expect().await? else {
            return Err(Status::invalid_argument("a link must begin with its start"));
        };
        self.ticket.begin(&start);
        self.read_only = start.read_only;
        let note = start.local.as_ref().map_or(Ok(None), |offer| self.accept_offer(offer, caller))?;
        let share = start.local.map(|offer| Share { jobs: offer.jobs as usize, slots: offer.slots as usize });
        let client = ClientHandle::connect(&self.daemon.scheduler, share);
        let links = self.decode(start.links, share.is_some())?;

        self.daemon.build_log.catch_up();
        let mut attempt = 1;
        let (outcomes, code_objects) = loop {
            match self.attempt(&links, &client).await {
                Err(status) if status.code() == Code::NotFound && attempt < ATTEMPTS => {
                    // Another daemon may have evicted it before it heard of this link.
                    self.daemon.store.publish().await;
                    attempt += 1;
                }
                result => break result?,
            }
        };
        for outcome in outcomes.iter().filter(|_| !start.takes_declined) {
            if let LinkOutcome::Declined(detours) = outcome {
                return Err(Status::failed_precondition(
                    detours.last().map(ToString::to_string).unwrap_or_default(),
                ));
            }
        }
        for chunk in code_objects.into_iter().flat_map(|(digest, bytes)| chunks(digest, bytes)) {
            self.exchange.send(Reply::Chunk(chunk)).await?;
        }
        let warning = self.daemon.remote.as_ref().and_then(|remote| remote.store().take_warning());
        let notes: Vec<_> = [note, warning, self.daemon.burst_notice.take()].into_iter().flatten().collect();
        Ok(v1::LinkEnd::new(&outcomes, Some(notes.join("; ")).filter(|_| !notes.is_empty())))
    }

    /// Returns what the user should know.
    fn accept_offer(&mut self, offer: &v1::LocalOffer, caller: Caller) -> Result<Option<String>, Status> {
        let daemon = &self.daemon;
        caller.require_local("naming a toolchain's paths")?;
        // No digest is this daemon's: it comes from another release, or from a successor.
        let ignored = daemon.options.on_demand && !offer.settings.is_empty();
        if ignored && daemon.activity.calls() == 1 {
            tracing::info!("a client wants other settings");
            daemon.stopping.cancel();
            return Err(stopping());
        }
        let toolchain: Toolchain = postcard::from_bytes(&offer.toolchain).map_err(|error| {
            Status::invalid_argument(format!("cannot read the toolchain's paths: {error}"))
        })?;
        // Its settings may forbid writing to the remote cache.
        self.read_only |= ignored;
        daemon.take_cache_size(offer.cache_size);
        daemon.first_work.cancel();
        // A client in a container may mean other files by these paths. An earlier offer then stands.
        let confirmed = Arc::new(toolchain).confirmed();
        self.toolchain_is_out_of_reach = confirmed.is_none();
        if let Some(toolchain) = confirmed {
            daemon.scheduler.offer_toolchain(toolchain.id(), offer.toolchain.clone());
            if let Some(engine) = &daemon.engine {
                engine.offer(&toolchain);
            }
        }
        let note = "the daemon is busy under other cache or remote settings, so this link used those";
        Ok(ignored.then(|| note.into()))
    }

    fn decode(&self, links: Vec<v1::DeviceLink>, is_local: bool) -> Result<Vec<Arc<DeviceLink>>, Status> {
        if links.len() > MOST_TARGETS {
            return Err(Status::resource_exhausted(format!(
                "a command may have {MOST_TARGETS} device links"
            )));
        }
        let decode = |link| {
            let mut link = DeviceLink::try_from(link)?;
            if !is_local && self.engine_has(&link) {
                link.method = Method::Programs;
            }
            Ok(Arc::new(link))
        };
        links.into_iter().map(decode).collect()
    }

    fn engine_has(&self, link: &DeviceLink) -> bool {
        self.daemon.engine.as_ref().is_some_and(|engine| engine.has(link.toolchain.id()))
    }

    async fn attempt(
        &mut self,
        links: &[Arc<DeviceLink>],
        client: &ClientHandle,
    ) -> Result<(Vec<LinkOutcome>, HashMap<Digest, Bytes>), Status> {
        let daemon = self.daemon.clone();
        let known = join_all(links.iter().map(|link| daemon.lane(self.read_only).pipeline.known(link))).await;
        daemon.counters.update(|totals| totals.links_known += known.iter().flatten().count() as u64);
        let unknown: Vec<_> =
            links.iter().zip(&known).filter(|(_, known)| known.is_none()).map(|l| l.0).collect();

        let servable =
            |link: &DeviceLink| daemon.scheduler.farm_may_serve(link.toolchain.id()) || self.engine_has(link);
        if !client.id.is_local() && !unknown.iter().all(|link| servable(link)) {
            return Err(pipeline_status(ExecuteError::NoWorker.into()));
        }
        let files: BTreeSet<_> =
            unknown.iter().flat_map(|link| link.command.files()).map(|file| file.digest).collect();
        self.exchange.receive(&daemon, daemon.store.missing(files.into_iter().collect()).await).await?;
        let mut made = self.run(&unknown, client).await?.into_iter();

        let outcomes =
            known.into_iter().filter_map(|known| known.map(LinkOutcome::Linked).or_else(|| made.next()));
        let outcomes: Vec<_> = outcomes.collect();
        let code_objects = outcomes.iter().filter_map(|outcome| match outcome {
            LinkOutcome::Linked(linked) => Some(linked.code_object),
            LinkOutcome::Failed(_) | LinkOutcome::Declined(_) => None,
        });
        let store = &daemon.store;
        let read = |digest| async move { store.blob(digest).await.map(|bytes| (digest, bytes)) };
        let code_objects = try_join_all(code_objects.map(read)).await.map_err(cache_status)?;
        Ok((outcomes, code_objects.into_iter().collect()))
    }

    /// Each link is a task of its own, so that their planning runs side by side.
    async fn run(
        &mut self,
        links: &[&Arc<DeviceLink>],
        client: &ClientHandle,
    ) -> Result<Vec<LinkOutcome>, Status> {
        let (mut tasks, mut watches) = (JoinSet::new(), Vec::new());
        for (index, &link) in links.iter().enumerate() {
            let (daemon, link, client) = (self.daemon.clone(), link.clone(), client.id.0);
            let read_only = self.read_only;
            let (progress, watch) = watch::channel(Progress::default());
            watches.push(watch);
            tasks.spawn(async move {
                (index, daemon.lane(read_only).pipeline.link(&link, client, &progress).await)
            });
        }

        let mut outcomes = vec![None; links.len()];
        let (mut progress, mut demand) = (Progress::default(), 0);
        let mut news = tokio::time::interval(NEWS_INTERVAL);
        news.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                finished = tasks.join_next() => {
                    let Some(finished) = finished else { return Ok(outcomes.into_iter().flatten().collect()) };
                    let (index, outcome) = finished.map_err(|error| Status::internal(error.to_string()))?;
                    outcomes[index] = Some(outcome.or_else(|error| self.decline_or_fail(error))?);
                }
                request = self.exchange.next() => {
                    if let Request::Slots(slots) = request? {
                        client.set_slots(slots as usize);
                    }
                }
                _ = news.tick() => {
                    let (latest, wanted) = (sum(&watches), client.demand());
                    if std::mem::replace(&mut progress, latest) != latest {
                        self.ticket.advance(latest);
                        self.exchange.send(Reply::Progress(latest.into())).await?;
                    }
                    if std::mem::replace(&mut demand, wanted) != wanted {
                        self.exchange.send(Reply::Demand(wanted as u32)).await?;
                    }
                }
            }
        }
    }

    fn decline_or_fail(&self, error: PipelineError) -> Result<LinkOutcome, Status> {
        match error {
            PipelineError::Execute(ExecuteError::Refused(_) | ExecuteError::Lost(_))
                if self.toolchain_is_out_of_reach =>
            {
                Ok(LinkOutcome::Declined(Detours::one(GivenUp::Cache, Reason::ToolchainOutOfReach)))
            }
            error => Err(pipeline_status(error)),
        }
    }
}

fn sum(watches: &[watch::Receiver<Progress>]) -> Progress {
    watches.iter().map(|watch| *watch.borrow()).fold(Progress::default(), |sum, one| Progress {
        units: sum.units + one.units,
        done: sum.done + one.done,
        reused: sum.reused + one.reused,
        work_done: sum.work_done + one.work_done,
        work_left: sum.work_left + one.work_left,
    })
}

fn pipeline_status(error: PipelineError) -> Status {
    match error {
        PipelineError::Cache(error) | PipelineError::Execute(ExecuteError::Cache(error)) => {
            cache_status(error)
        }
        PipelineError::Execute(ExecuteError::Lost(_)) => Status::aborted(error.to_string()),
        _ => Status::failed_precondition(error.to_string()),
    }
}
