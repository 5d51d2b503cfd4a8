//! Ending local daemons.

use std::cell::Cell;
use std::fs;
use std::time::Duration;

use futures::future::join_all;
use kiln_config::Config;
use kiln_proto::v1;
use rustix::process::{Pid, Signal};
use tokio::net::UnixStream;
use tokio::time::{sleep, timeout};

use crate::place::released_run_folder;
use crate::{ConnectionError, Place, RunFolder, Transport};

/// For an answer, and for an exit that has nothing to wait for.
const PATIENCE: Duration = Duration::from_secs(3);
/// The daemon of release 0.1 has no pulse, and its uploads no bound.
const RELEASED_PATIENCE: Duration = Duration::from_secs(300);

/// What became of a daemon. `pid` is unknown for one in another namespace of processes.
#[derive(Debug, PartialEq, Eq)]
pub struct Stopped {
    pub pid: Option<i32>,
    pub how: Ending,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Ending {
    Exited,
    /// It did not answer.
    Killed,
    /// It can't be killed now, as in a frozen control group. No link will find it.
    SetAside,
}

/// `on_wait` is called for a daemon that is slow to go.
pub async fn stop_all(config: &Config, on_wait: &dyn Fn()) -> Vec<Stopped> {
    let daemons = Place::open(config).map(|place| place.daemons()).unwrap_or_default();
    let mut stopped = join_all(daemons.iter().map(|folder| stop(folder, folder.frozen(), on_wait))).await;
    daemons.iter().for_each(RunFolder::discard);
    if let Some(folder) = released_daemon(config) {
        stopped.push(stop(&folder, sleep(RELEASED_PATIENCE), on_wait).await);
    }
    stopped
}

/// A later release has only a symbolic link there.
pub fn released_daemon(config: &Config) -> Option<RunFolder> {
    let folder = RunFolder::open(&released_run_folder(config)).ok()?;
    (!fs::symlink_metadata(folder.socket()).ok()?.is_symlink() && folder.is_listening()).then_some(folder)
}

async fn stop(folder: &RunFolder, hopeless: impl Future<Output = ()>, on_wait: &dyn Fn()) -> Stopped {
    let pid = Cell::new(None);
    let gone = || async {
        while folder.is_taken() {
            sleep(Duration::from_millis(5)).await;
        }
    };
    let politely = async {
        let request = v1::AdminRequest {
            kind: Some(v1::admin_request::Kind::Stop(v1::Empty {})),
            ..Default::default()
        };
        // One that is starting does not listen yet, and one that is leaving may not answer properly.
        while folder.is_taken() {
            if let Ok(peer) = UnixStream::connect(folder.socket()).await.and_then(|socket| socket.peer_cred())
            {
                pid.set(peer.pid().filter(|&pid| pid > 0));
                let ask =
                    async { Transport::local(folder).await.ok()?.linker().administer(request).await.ok() };
                timeout(PATIENCE * 3, ask).await.ok()?;
                break;
            }
            sleep(Duration::from_millis(5)).await;
        }
        if timeout(PATIENCE, gone()).await.is_err() {
            on_wait();
            gone().await;
        }
        Some(Ending::Exited)
    };
    let how = tokio::select! {
        how = politely => how,
        () = hopeless => None,
    };
    let pid = pid.get();
    let how = match how {
        Some(how) => how,
        None => {
            pid.and_then(Pid::from_raw).map(|pid| rustix::process::kill_process(pid, Signal::KILL));
            timeout(PATIENCE, gone()).await.map_or(Ending::SetAside, |()| Ending::Killed)
        }
    };
    Stopped { pid, how }
}

/// Ends the daemon in `folder` if it started by itself and is idle. Every release takes an offer with
/// other settings than its own to mean that.
pub async fn retire(folder: &RunFolder) {
    let offer = v1::LocalOffer { settings: vec![0; 32].into(), ..Default::default() };
    let start = v1::link_request::Kind::Start(v1::LinkStart { local: Some(offer), ..Default::default() });
    let requests = tokio_stream::iter([v1::LinkRequest { kind: Some(start) }]);
    let ask = async {
        let mut replies = Transport::local(folder).await?.linker().link(requests).await?.into_inner();
        Ok::<_, ConnectionError>(replies.message().await?)
    };
    timeout(PATIENCE, ask).await.ok();
}
