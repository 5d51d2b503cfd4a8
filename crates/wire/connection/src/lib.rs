//! The calling side of the protocol. A [`Connection`] is a blocking client of a farm, or of the
//! local daemon, which it starts when there is none.
//!
//! # Invariants
//!
//! - Only its owner can reach a local daemon's socket, which is on local storage.
//! - A command's work is done by a daemon with that command's terms, or by one that was started by hand.
//! - Every call carries the protocol's version.
//! - A link's round trips don't grow with its files, targets or units.
//! - A blob that arrives is checked against its digest.
//! - A peer that hangs or vanishes costs seconds, never an endless wait. A slow one is waited for.

mod cache_file;
mod error;
mod jobserver;
mod kiln_dir;
mod line;
mod link;
mod local;
mod outage;
mod peer;
mod place;
mod record;
mod run_folder;
mod stop;
mod terms;
mod transport;

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{Read, Write};
use std::time::Duration;

use bytes::Bytes;
use kiln_config::Config;
use kiln_digest::Digest;
use kiln_link::{DeviceLink, Progress};
use kiln_proto::v1;
use kiln_proto::v1::admin_request::Kind as Admin;
pub use kiln_proto::v1::{AdminReply, Counters, RemoteCounters, StatsReply, Verification, WorkerStatus};
use kiln_toolchain::Toolchain;

pub use crate::error::ConnectionError;
use crate::jobserver::Jobserver;
pub use crate::jobserver::{ChildSlots, find_jobserver, surrender_tokens};
pub use crate::kiln_dir::{check as check_kiln_dir, memory};
pub use crate::line::{Line, Received};
use crate::link::LinkCall;
pub use crate::link::{LinkResult, Links};
use crate::local::Purpose;
pub use crate::local::{RUN_FOLDER, sibling_program};
use crate::peer::{Peer, runtime};
pub use crate::place::{Place, released_run_folder};
pub use crate::record::LinkRecord;
use crate::record::User;
pub use crate::run_folder::RunFolder;
pub use crate::stop::{Ending, Stopped, released_daemon, retire};
pub use crate::transport::{Server, Transport};

/// For the calls that do no real work.
const QUICK_CALL: Duration = Duration::from_secs(10);

pub struct Connection {
    config: Config,
    peer: Peer,
    jobserver: Option<Jobserver>,
    /// Why the server last left a link to this machine. One at its limit refuses a call unread, so only
    /// the record can tell it which command that was.
    declined: RefCell<Option<String>>,
}

/// What can be done to a daemon's cache and counters.
pub enum Administration {
    ZeroStats,
    /// Reads every entry, and drops the damaged ones.
    Verify,
    /// Evicts down to this many bytes, or to the cache's limit.
    Trim(Option<u64>),
    Clear,
    /// Fails with the cause unless the remote cache answers.
    CheckRemote,
    /// The same for the Remote Execution engine.
    CheckEngine,
}

impl Connection {
    /// Connects to the configured server, or else to the local daemon, to have work done.
    pub fn open(config: &Config) -> Result<Self, ConnectionError> {
        Self::connect(config, config.server.as_deref(), Purpose::Work)
    }

    /// The same, but to the local daemon whether or not a server is configured.
    pub fn open_local(config: &Config) -> Result<Self, ConnectionError> {
        Self::connect(config, None, Purpose::Work)
    }

    /// For what a daemon knows. It replaces no local daemon, and waits for a server that links have given up.
    pub fn open_to_ask(config: &Config) -> Result<Self, ConnectionError> {
        Self::connect(config, config.server.as_deref(), Purpose::Ask)
    }

    /// For the record of a command that the daemon has just served. It saves a server's first, empty call.
    pub fn open_to_record(config: &Config) -> Result<Self, ConnectionError> {
        Self::connect(config, config.server.as_deref(), Purpose::Record)
    }

    pub fn open_local_to_ask(config: &Config) -> Result<Self, ConnectionError> {
        Self::connect(config, None, Purpose::Ask)
    }

    /// Whether a local daemon is running. Starts none.
    pub fn is_running(config: &Config) -> bool {
        local::is_running(config)
    }

    /// Stops the local daemons, and waits for their uploads. `on_wait` hears if that takes a while.
    pub fn stop_local(config: &Config, on_wait: &dyn Fn()) -> Result<Vec<Stopped>, ConnectionError> {
        kiln_dir::check(config)?;
        Ok(runtime()?.block_on(stop::stop_all(config, on_wait)))
    }

    /// Runs one command's device links at once. `contents` holds their files, of which only those
    /// that the daemon lacks are sent. What a server can't or won't do, this machine does.
    pub fn link(
        &self,
        toolchain: &Toolchain,
        links: &[DeviceLink],
        contents: &HashMap<Digest, Bytes>,
        on_progress: &mut dyn FnMut(Progress),
    ) -> Result<Links, ConnectionError> {
        let local = self.peer.is_local().then_some(toolchain);
        let (user, jobserver) = (self.user(), self.jobserver.as_ref());
        let call = LinkCall { links, contents, local, user, config: &self.config, jobserver };
        let answer = self.peer.call(async |transport| call.run(transport, on_progress).await);
        let why = match answer {
            answer if self.peer.is_local() => {
                return answer.map(|links| links.with_note(self.peer.take_note()));
            }
            Err(ConnectionError::Declined(reason)) => {
                self.declined.replace(Some(reason.clone()));
                format!("the server declined ({reason})")
            }
            // An error is the same everywhere, but a crash may be the worker's fault.
            Ok(links) if links.results.iter().any(LinkResult::crashed) => {
                "the linker crashed on the server".into()
            }
            answer => return answer,
        };
        let links = Self::open_local(&self.config)?.link(toolchain, links, contents, on_progress)?;
        Ok(links.with_note(Some(format!("{why}, so this machine did the work"))))
    }

    /// A blob that a link's outcome names, such as a reproducer.
    pub fn blob(&self, digest: Digest) -> Result<Bytes, ConnectionError> {
        match self.peer.call(async |transport| transport.download(&[digest]).await) {
            Err(_) if !self.peer.is_local() && Self::is_running(&self.config) => {
                Self::open_local(&self.config)?.blob(digest)
            }
            blobs => Ok(kiln_proto::required(blobs?.remove(&digest), "blob")?),
        }
    }

    /// Adds a finished command to the history and the counters, whatever its route.
    pub fn record_link(&self, record: &LinkRecord) -> Result<(), ConnectionError> {
        let record = record.encode(self.user(), self.declined.take());
        self.peer.call(async |transport| quickly(transport.linker().record(record.clone())).await).map(drop)
    }

    /// This user's last link of `output`, which is an absolute path, or else of anything.
    pub fn history(&self, output: Option<&str>) -> Result<Option<LinkRecord>, ConnectionError> {
        let request = v1::HistoryRequest { user: self.user().key, output: output.map(Into::into) };
        let reply =
            self.peer.call(async |transport| quickly(transport.linker().history(request.clone())).await)?;
        Ok(reply.record.map(LinkRecord::try_from).transpose()?)
    }

    /// Times are in microseconds.
    pub fn stats(&self) -> Result<StatsReply, ConnectionError> {
        self.peer.call(async |transport| quickly(transport.linker().stats(v1::Empty {})).await)
    }

    pub fn administer(&self, what: Administration) -> Result<AdminReply, ConnectionError> {
        let kind = Some(match what {
            Administration::ZeroStats => Admin::ZeroStats(v1::Empty {}),
            Administration::Verify => Admin::Verify(v1::Empty {}),
            Administration::Trim(size) => Admin::Trim(v1::Trim { size }),
            Administration::Clear => Admin::Clear(v1::Empty {}),
            Administration::CheckRemote => Admin::CheckRemote(v1::Empty {}),
            Administration::CheckEngine => Admin::CheckEngine(v1::Empty {}),
        });
        let (cache_size, read_only) = (Some(self.config.cache_size.0), self.config.remote_read_only);
        let request = v1::AdminRequest { kind, cache_size, read_only };
        self.peer
            .call(async |transport| Ok(transport.linker().administer(request.clone()).await?.into_inner()))
    }

    /// Writes what this build used. Local daemon only.
    pub fn export(&self, file: &mut dyn Write) -> Result<AdminReply, ConnectionError> {
        self.peer.call_once(async |transport| cache_file::export(transport, file).await)
    }

    /// Local daemon only.
    pub fn import(&self, file: impl Read + Send + 'static) -> Result<AdminReply, ConnectionError> {
        self.peer
            .call_once(async |transport| cache_file::import(transport, file, self.config.cache_size.0).await)
    }

    fn connect(config: &Config, server: Option<&str>, purpose: Purpose) -> Result<Self, ConnectionError> {
        let jobserver = Jobserver::inherited();
        let peer = Peer::connect(config, server, purpose)?;
        Ok(Self { config: config.clone(), peer, jobserver, declined: RefCell::default() })
    }

    fn user(&self) -> User {
        if self.peer.is_local() { User::default() } else { User::current() }
    }
}

async fn quickly<T>(
    call: impl Future<Output = Result<tonic::Response<T>, tonic::Status>>,
) -> Result<T, ConnectionError> {
    match tokio::time::timeout(QUICK_CALL, call).await {
        Ok(response) => Ok(response?.into_inner()),
        Err(_) => Err(ConnectionError::Silent),
    }
}
