//! The jobs that wait, and whose turn it is.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use kiln_job::ToolchainId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct JobId(pub u64);

/// One command. Its number says whether it came through the local socket, since a job that it
/// shares with another command can outlive it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ClientId(pub u64);

impl ClientId {
    pub fn new(serial: u64, is_local: bool) -> Self {
        Self(serial * 2 + u64::from(is_local))
    }

    pub fn is_local(self) -> bool {
        self.0 % 2 == 1
    }
}

/// Which workers may run a job. The daemon's own and its guests are not confined, so they serve only
/// its own user.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Anywhere,
    Farm,
    Local,
}

/// Jobs that the same workers can run.
pub type Lane = (ToolchainId, Place);

#[derive(Clone, Copy, Debug)]
pub struct JobSpec {
    pub client: ClientId,
    pub lane: Lane,
    pub estimate: Duration,
}

/// What a local client allows on this machine.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    /// For all links together.
    pub jobs: usize,
    /// For this one.
    pub slots: usize,
}

#[derive(Default)]
pub struct Client {
    pub share: Option<Share>,
    pub is_connected: bool,
    /// Waiting or assigned.
    pub jobs: usize,
    pub assigned: usize,
    pub assigned_locally: usize,
    last_turn: u64,
    lanes: BTreeMap<Lane, BTreeSet<(Reverse<Duration>, JobId)>>,
}

#[derive(Default)]
pub struct Queue {
    pub clients: BTreeMap<ClientId, Client>,
    turn: u64,
    length: usize,
}

impl Queue {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn client(&mut self, id: ClientId) -> &mut Client {
        self.clients.entry(id).or_default()
    }

    pub fn forget_if_done(&mut self, id: ClientId) {
        if self.clients.get(&id).is_some_and(|client| client.jobs == 0 && !client.is_connected) {
            self.clients.remove(&id);
        }
    }

    pub fn push(&mut self, id: JobId, job: &JobSpec) {
        self.client(job.client).lanes.entry(job.lane).or_default().insert((Reverse(job.estimate), id));
        self.length += 1;
    }

    pub fn remove(&mut self, id: JobId, job: &JobSpec) {
        let lanes = &mut self.client(job.client).lanes;
        let Some(lane) = lanes.get_mut(&job.lane) else { return };
        let removed = lane.remove(&(Reverse(job.estimate), id));
        if lane.is_empty() {
            lanes.remove(&job.lane);
        }
        self.length -= usize::from(removed);
    }

    /// The longest job of the client that has the fewest under way, among the lanes that `suits`.
    pub fn next(&self, suits: impl Fn(&Client, Lane) -> bool) -> Option<JobId> {
        let candidate = |client: &Client| {
            let lanes = client.lanes.iter().filter(|(lane, _)| suits(client, **lane));
            let &(_, job) = lanes.filter_map(|(_, jobs)| jobs.first()).min()?;
            Some((client.assigned, client.last_turn, job))
        };
        self.clients.values().filter_map(candidate).min().map(|(_, _, job)| job)
    }

    pub fn note_turn(&mut self, id: ClientId) {
        self.turn += 1;
        self.client(id).last_turn = self.turn;
    }

    /// The lanes in which jobs wait, once for each client, with those jobs' estimates.
    pub fn lanes(&self) -> impl Iterator<Item = (Lane, impl ExactSizeIterator<Item = Duration>)> {
        let lanes = self.clients.values().flat_map(|client| &client.lanes);
        lanes.map(|(lane, jobs)| (*lane, jobs.iter().map(|(Reverse(estimate), _)| *estimate)))
    }

    pub fn waiting(&self, in_lane: impl Fn(Lane) -> bool) -> impl Iterator<Item = JobId> {
        let lanes = self.clients.values().flat_map(|client| &client.lanes);
        lanes.filter(move |(lane, _)| in_lane(**lane)).flat_map(|(_, jobs)| jobs.iter().map(|(_, job)| *job))
    }
}
