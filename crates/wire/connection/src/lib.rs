//! The calling side of the protocol. A [`Connection`] is a blocking client of a farm, or of the
//! local daemon, which it starts when there is none.
//!
//! # Invariants
//!
//! - A `KILN_DIR` has at most one daemon, and only its owner can reach that daemon's socket.
//! - Every call carries the protocol's version.
//! - A blob that arrives is checked against its digest.
//! - A peer that hangs or vanishes becomes an error, never an endless wait.

mod error;
mod jobserver;
mod link;
mod local;
mod record;
mod run_folder;
mod transport;

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use kiln_config::Config;
use kiln_digest::Digest;
use kiln_link::{DeviceLink, Progress};
use kiln_proto::v1;
use kiln_proto::v1::admin_request::Kind as Admin;
pub use kiln_proto::v1::{AdminReply, Counters, RemoteCounters, StatsReply, Verification, WorkerStatus};
use kiln_toolchain::Toolchain;
use tokio::runtime::Runtime;

pub use crate::error::ConnectionError;
use crate::jobserver::Jobserver;
pub use crate::jobserver::{ChildSlots, surrender_tokens};
use crate::link::LinkCall;
pub use crate::link::{LinkResult, Links};
pub use crate::local::sibling_program;
pub use crate::record::LinkRecord;
pub use crate::run_folder::RunFolder;
pub use crate::transport::{Server, Transport};

/// How long a server that refuses the first connection is tried again.
const FIRST_CONTACT: Duration = Duration::from_millis(1500);
/// How long a server that was there may take to come back, as after a restart.
const COMEBACK: Duration = Duration::from_secs(5);
/// How often a call is made before a broken connection is an error.
const ATTEMPTS: u32 = 5;
/// For the calls that do no real work.
const QUICK_CALL: Duration = Duration::from_secs(10);

pub struct Connection {
    config: Config,
    /// `None` for the local daemon.
    server: Option<Server>,
    /// An error once the daemon has proved dead, so that later calls don't wait for it again.
    transport: RefCell<Result<Transport, ConnectionError>>,
    jobserver: Option<Jobserver>,
    runtime: Runtime,
}

/// What can be done to a daemon's cache and counters.
pub enum Administration {
    ZeroStats,
    /// Reads every entry, and drops the damaged ones.
    Verify,
    /// Evicts down to this many bytes, or to the cache's limit.
    Trim(Option<u64>),
    Clear,
    /// Writes what this build used. Local daemon only.
    Export(PathBuf),
    /// Local daemon only.
    Import(PathBuf),
    /// Fails with the cause unless the remote cache answers.
    CheckRemote,
    /// The same for the Remote Execution engine.
    CheckEngine,
}

impl Connection {
    /// Connects to the configured server, or else to the local daemon.
    pub fn open(config: &Config) -> Result<Self, ConnectionError> {
        Self::connect(config, config.server.as_deref().map(|url| Server::new(url, config)).transpose()?)
    }

    /// Connects to the local daemon, whether or not a server is configured.
    pub fn open_local(config: &Config) -> Result<Self, ConnectionError> {
        Self::connect(config, None)
    }

    /// Whether a local daemon is running. Starts none.
    pub fn is_running(config: &Config) -> bool {
        local::is_running(config)
    }

    /// Stops the local daemon, and waits for its uploads and its exit. Says whether there was one.
    pub fn stop_local(config: &Config) -> Result<bool, ConnectionError> {
        runtime()?.block_on(local::stop(config))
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
        let local = self.server.is_none().then_some(toolchain);
        let call =
            LinkCall { links, contents, local, config: &self.config, jobserver: self.jobserver.as_ref() };
        let answer = self.call(async |transport| call.run(transport, on_progress).await);
        let why = match answer {
            _ if self.server.is_none() => return answer,
            Err(ConnectionError::Declined(reason)) => format!("the server declined ({reason})"),
            // An error is the same everywhere, but a crash may be the worker's fault.
            Ok(links) if links.results.iter().any(LinkResult::crashed) => {
                "the linker crashed on the server".into()
            }
            answer => return answer,
        };
        let links = Self::open_local(&self.config)?.link(toolchain, links, contents, on_progress)?;
        Ok(Links { note: Some(format!("{why}, so this machine did the work")), ..links })
    }

    /// A blob that a link's outcome names, such as a reproducer.
    pub fn blob(&self, digest: Digest) -> Result<Bytes, ConnectionError> {
        match self.call(async |transport| transport.download(&[digest]).await) {
            Err(_) if self.server.is_some() && Self::is_running(&self.config) => {
                Self::open_local(&self.config)?.blob(digest)
            }
            blobs => Ok(kiln_proto::required(blobs?.remove(&digest), "blob")?),
        }
    }

    /// Adds a finished command to the history and the counters, whatever its route.
    pub fn record_link(&self, record: &LinkRecord) -> Result<(), ConnectionError> {
        let record = record.encode(self.user());
        self.call(async |transport| quickly(transport.linker().record(record.clone())).await).map(drop)
    }

    /// This user's last link of `output`, which is an absolute path, or else of anything.
    pub fn history(&self, output: Option<&str>) -> Result<Option<LinkRecord>, ConnectionError> {
        let request = v1::HistoryRequest { user: self.user(), output: output.map(Into::into) };
        let reply =
            self.call(async |transport| quickly(transport.linker().history(request.clone())).await)?;
        Ok(reply.record.map(LinkRecord::try_from).transpose()?)
    }

    /// Times are in microseconds.
    pub fn stats(&self) -> Result<StatsReply, ConnectionError> {
        self.call(async |transport| quickly(transport.linker().stats(v1::Empty {})).await)
    }

    pub fn administer(&self, what: Administration) -> Result<AdminReply, ConnectionError> {
        let absolute = |path: &Path| {
            let path = std::path::absolute(path).map_err(ConnectionError::io(path))?;
            Ok::<_, ConnectionError>(Bytes::copy_from_slice(path.as_os_str().as_bytes()))
        };
        let kind = Some(match what {
            Administration::ZeroStats => Admin::ZeroStats(v1::Empty {}),
            Administration::Verify => Admin::Verify(v1::Empty {}),
            Administration::Trim(size) => Admin::Trim(v1::Trim { size }),
            Administration::Clear => Admin::Clear(v1::Empty {}),
            Administration::Export(path) => Admin::Export(absolute(&path)?),
            Administration::Import(path) => Admin::Import(absolute(&path)?),
            Administration::CheckRemote => Admin::CheckRemote(v1::Empty {}),
            Administration::CheckEngine => Admin::CheckEngine(v1::Empty {}),
        });
        let request = v1::AdminRequest { kind };
        self.call(async |transport| Ok(transport.linker().administer(request.clone()).await?.into_inner()))
    }

    fn connect(config: &Config, server: Option<Server>) -> Result<Self, ConnectionError> {
        let jobserver = Jobserver::inherited();
        let runtime = runtime()?;
        let transport = RefCell::new(Ok(runtime.block_on(dial(config, server.as_ref(), FIRST_CONTACT))?));
        Ok(Self { config: config.clone(), server, transport, jobserver, runtime })
    }

    /// Makes a call, and makes it again on a new connection if the old one breaks.
    fn call<T>(
        &self,
        mut call: impl AsyncFnMut(Transport) -> Result<T, ConnectionError>,
    ) -> Result<T, ConnectionError> {
        self.runtime.block_on(async {
            let mut attempt = 1;
            loop {
                let transport = self.transport.borrow().clone()?;
                match call(transport).await {
                    Err(ConnectionError::Broken(_)) if attempt < ATTEMPTS => {
                        tokio::time::sleep(Duration::from_millis(50) * attempt).await;
                        let transport = dial(&self.config, self.server.as_ref(), COMEBACK).await;
                        *self.transport.borrow_mut() = transport;
                    }
                    Err(ConnectionError::Silent) => {
                        *self.transport.borrow_mut() = Err(ConnectionError::Silent)
                    }
                    result => return result,
                }
                attempt += 1;
            }
        })
    }

    fn user(&self) -> String {
        if self.server.is_none() {
            return String::new();
        }
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        format!("{}@{host}", rustix::process::getuid().as_raw())
    }
}

fn runtime() -> Result<Runtime, ConnectionError> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().enable_time().build();
    runtime.map_err(|error| ConnectionError::Failed(format!("cannot start the event loop: {error}")))
}

async fn dial(
    config: &Config,
    server: Option<&Server>,
    patience: Duration,
) -> Result<Transport, ConnectionError> {
    let Some(server) = server else { return local::connect_or_start(config).await };
    let (deadline, pause) = (Instant::now() + patience, Duration::from_millis(100));
    loop {
        match server.connect().await {
            Err(_) if Instant::now() + pause < deadline => tokio::time::sleep(pause).await,
            result => return result,
        }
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
