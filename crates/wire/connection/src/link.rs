//! The client's half of one `Link` call.

use std::collections::HashMap;
use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use kiln_config::Config;
use kiln_digest::Digest;
use kiln_job::is_crash;
use kiln_link::{DeviceLink, LinkOutcome, Progress};
use kiln_proto::v1::link_reply::Kind as Reply;
use kiln_proto::v1::link_request::Kind as Request;
use kiln_proto::{Assembler, Malformed, chunks, decode_digest, required, v1};
use kiln_toolchain::Toolchain;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::jobserver::Jobserver;
use crate::record::User;
use crate::{ConnectionError, Transport};

/// How often a link that could use more slots looks for free tokens.
const TOKEN_POLL: Duration = Duration::from_millis(25);

pub struct Links {
    /// In the order of the links.
    pub results: Vec<LinkResult>,
    /// To be shown to the user, such as why this machine did the work although a server is set.
    pub note: Option<String>,
}

impl Links {
    pub(crate) fn with_note(self, first: Option<String>) -> Self {
        Self {
            note: first.into_iter().chain(self.note).reduce(|first, second| format!("{first}; {second}")),
            ..self
        }
    }
}

pub struct LinkResult {
    pub outcome: LinkOutcome,
    /// Checked against its digest. Empty if the link failed.
    pub code_object: Bytes,
}

impl LinkResult {
    pub(crate) fn crashed(&self) -> bool {
        matches!(&self.outcome, LinkOutcome::Failed(failure) if is_crash(failure.exit_code, &failure.diagnostics))
    }
}

pub struct LinkCall<'a> {
    pub links: &'a [DeviceLink],
    pub contents: &'a HashMap<Digest, Bytes>,
    /// The toolchain, if the daemon is on this machine.
    pub local: Option<&'a Toolchain>,
    pub user: User,
    pub config: &'a Config,
    pub jobserver: Option<&'a Jobserver>,
}

impl LinkCall<'_> {
    pub async fn run(
        &self,
        transport: Transport,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<Links, ConnectionError> {
        let jobs = u32::try_from(self.config.jobs.get()).unwrap_or(u32::MAX);
        let mut tokens = self.local.and(self.jobserver).map(Jobserver::slots);
        let mut slots = if tokens.is_some() { 1 } else { jobs };

        // If the call has ended, its replies say why, so a failure to send is ignored.
        let (sender, batches) = mpsc::unbounded_channel::<BoxStream<Request>>();
        let send = |request| drop(sender.send(stream::iter([request]).boxed()));
        send(Request::Start(self.start(jobs, slots)?));
        let requests = UnboundedReceiverStream::new(batches).flatten();
        let requests = requests.map(|kind| v1::LinkRequest { kind: Some(kind) });
        let mut replies = transport.linker().link(requests).await?.into_inner();

        let (mut assembler, mut blobs) = (Assembler::default(), HashMap::new());
        let mut demand = 0;
        loop {
            tokio::select! {
                reply = replies.message() => {
                    match reply?.ok_or_else(|| ConnectionError::Broken("the link was cut short".into()))?.kind {
                        Some(Reply::Need(need)) => drop(sender.send(self.upload(need)?)),
                        Some(Reply::Progress(progress)) => on_progress(progress.into()),
                        Some(Reply::Demand(wanted)) => demand = wanted.min(jobs),
                        Some(Reply::Chunk(chunk)) => blobs.extend(assembler.push(chunk)?),
                        Some(Reply::End(end)) => return Ok(self.results(end, &blobs)?),
                        None => {}
                    }
                }
                () = tokio::time::sleep(TOKEN_POLL), if slots < demand => {}
            }
            if let Some(held) =
                tokens.as_mut().map(|tokens| tokens.adjust(demand)).filter(|&held| held != slots)
            {
                slots = held;
                send(Request::Slots(slots));
            }
        }
    }

    fn start(&self, jobs: u32, slots: u32) -> Result<v1::LinkStart, ConnectionError> {
        let toolchain = self.local.map(postcard::to_stdvec).transpose();
        let toolchain = toolchain.map_err(|error| ConnectionError::Failed(error.to_string()))?;
        let (settings, cache_size) = (Bytes::new(), Some(self.config.cache_size.0));
        let offer = |toolchain: Vec<u8>| v1::LocalOffer {
            toolchain: toolchain.into(),
            jobs,
            slots,
            settings,
            cache_size,
        };
        Ok(v1::LinkStart {
            links: self.links.iter().map(Into::into).collect(),
            local: toolchain.map(offer),
            takes_declined: true,
            read_only: self.config.remote_read_only,
            origin: Some(self.user.origin()),
        })
    }

    fn upload(&self, need: v1::Digests) -> Result<BoxStream<'static, Request>, Malformed> {
        let mut pieces = Vec::new();
        for digest in need.digests {
            let digest = decode_digest(digest)?;
            let bytes =
                self.contents.get(&digest).ok_or_else(|| Malformed(format!("no input is {digest}")))?;
            pieces.push(chunks(digest, bytes.clone()));
        }
        Ok(stream::iter(pieces.into_iter().flatten().map(Request::Chunk)).boxed())
    }

    fn results(&self, end: v1::LinkEnd, blobs: &HashMap<Digest, Bytes>) -> Result<Links, Malformed> {
        if end.outcomes.len() != self.links.len() {
            return Err(Malformed(format!("{} outcomes for {} links", end.outcomes.len(), self.links.len())));
        }
        let result = |outcome: v1::LinkOutcome| {
            let outcome = outcome.try_into()?;
            let code_object = match &outcome {
                LinkOutcome::Linked(linked) => {
                    required(blobs.get(&linked.code_object), "code object")?.clone()
                }
                LinkOutcome::Failed(_) | LinkOutcome::Declined(_) => Bytes::new(),
            };
            Ok(LinkResult { outcome, code_object })
        };
        let results = end.outcomes.into_iter().map(result).collect::<Result<_, Malformed>>()?;
        Ok(Links { results, note: end.note })
    }
}
