//! The commands on the status page: those that run now, and the last that ended.
//!
//! A command is any number of `Link` calls, from as many processes, and then one record. Only the calls
//! tell what became of it here, and only the record tells how it ended. A call that ends badly is shown
//! at once, since no record may follow; if one does, it takes the call's place.

mod call;
mod entry;
mod shelf;
mod verdict;

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use kiln_link::Progress;
use kiln_proto::{micros, v1};
use tonic::{Code, Status};

use self::call::Call;
pub use self::entry::{Entry, EntryId, Failure, Fate, Llvm};
use self::shelf::Shelf;
use crate::sync::lock;

/// How many ended calls wait for their records.
const MOST_UNRECORDED: usize = 2048;

pub struct Board {
    /// A daemon with no page keeps nothing, so its links never show on the page of one that shares its folder.
    has_page: bool,
    calls: Mutex<Calls>,
    shelf: Shelf,
}

#[derive(Default)]
struct Calls {
    last_id: EntryId,
    running: BTreeMap<EntryId, Call>,
    /// The newest first.
    unrecorded: VecDeque<Call>,
}

/// One call's place on the board.
pub struct Ticket {
    board: Arc<Board>,
    id: EntryId,
}

impl Board {
    pub fn new(folder: PathBuf, has_page: bool) -> Self {
        Self { has_page, calls: Mutex::default(), shelf: Shelf::new(folder) }
    }

    pub fn ticket(self: &Arc<Self>) -> Ticket {
        Ticket { board: self.clone(), id: self.next_id() }
    }

    /// Shows a finished command. Returns its record less the units that its client did itself.
    pub fn record(
        &self,
        mut record: v1::LinkRecord,
        slots_of: impl Fn(&str) -> Option<u32>,
    ) -> v1::LinkRecord {
        if !self.has_page {
            return record;
        }
        let calls = self.take_calls_of(&record);
        self.keep(&verdict::entry(self.next_id(), &record, &calls, slots_of), Some(&record));
        for call in calls.iter().filter(|call| call.entry.fate != Fate::Done) {
            self.shelf.remove(call.entry.id);
        }
        verdict::leave_out_clients_work(&mut record, &calls);
        record
    }

    /// The oldest first.
    pub fn running(&self) -> Vec<Entry> {
        lock(&self.calls).running.values().map(|call| call.entry.clone()).collect()
    }

    /// The newest first.
    pub fn recent(&self) -> Vec<Entry> {
        self.shelf.entries()
    }

    /// There is no record of a command whose client never sent one.
    pub fn find(&self, id: EntryId) -> Option<(Entry, Option<v1::LinkRecord>)> {
        Some((self.shelf.entry(id)?, self.shelf.record(id)))
    }

    fn next_id(&self) -> EntryId {
        let now = micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        let mut calls = lock(&self.calls);
        calls.last_id = EntryId(now.max(calls.last_id.0 + 1));
        calls.last_id
    }

    fn take_calls_of(&self, record: &v1::LinkRecord) -> Vec<Call> {
        let (unrecorded, now) = (&mut lock(&self.calls).unrecorded, SystemTime::now());
        let own;
        (own, *unrecorded) = unrecorded.drain(..).partition::<VecDeque<_>, _>(|call| call.is_of(record, now));
        own.into()
    }

    fn keep(&self, entry: &Entry, record: Option<&v1::LinkRecord>) {
        if let Err(error) = self.shelf.add(entry, record) {
            tracing::warn!(%error, "cannot keep a link for the status page");
        }
    }
}

impl Ticket {
    pub fn begin(&self, start: &v1::LinkStart) {
        if self.board.has_page
            && let Some(call) = Call::new(self.id, start)
        {
            lock(&self.board.calls).running.insert(self.id, call);
        }
    }

    pub fn advance(&self, progress: Progress) {
        lock(&self.board.calls).running.entry(self.id).and_modify(|call| call.entry.advance(progress));
    }

    pub async fn end(self, end: Result<&v1::LinkEnd, &Status>) {
        let Some(mut call) = lock(&self.board.calls).running.remove(&self.id) else { return };
        // The client starts again with the next daemon.
        if end.is_err_and(|status| status.code() == Code::Unavailable && !call::is_hang_up(status)) {
            return;
        }
        call.end(self.board.next_id(), end);
        if call.entry.fate != Fate::Done {
            let (board, entry) = (self.board.clone(), call.entry.clone());
            tokio::task::spawn_blocking(move || board.keep(&entry, None)).await.ok();
        }
        let unrecorded = &mut lock(&self.board.calls).unrecorded;
        unrecorded.push_front(call);
        unrecorded.truncate(MOST_UNRECORDED);
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        lock(&self.board.calls).running.remove(&self.id);
    }
}
