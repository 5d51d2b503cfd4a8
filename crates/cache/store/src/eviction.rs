//! Passes over the whole store.

use std::io;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use crate::contents::{Contents, decode, lock};
use crate::files::{Item, Listed};
use crate::neighbours::Size;

/// Hints have their own room, since they explain why a result that is gone must be made again.
const HINT_ROOM: u64 = 64 << 20;

/// What a pass kept and removed, in blobs and records.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub entries: u64,
    pub bytes: u64,
    pub removed_entries: u64,
    pub removed_bytes: u64,
}

impl Contents {
    pub(crate) fn maintain(&self, limit: u64) -> io::Result<()> {
        let mut blocked_by = lock(&self.eviction);
        let migrated = self.migrate();
        self.publish();
        let survey = lock(&self.neighbours).survey();
        if !self.share_size()? || survey.one_died || migrated.as_ref().is_ok_and(|&migrated| migrated) {
            self.evict_to(u64::MAX)?;
        }
        let hold = self.uses().oldest_hold().into_iter().chain(survey.held_since).min();
        if self.size() > limit && (hold.is_none() || hold != *blocked_by) {
            // A tenth is freed, so that the next link doesn't need another pass.
            let tally = self.evict_to(limit - limit / 10)?;
            *blocked_by = hold.filter(|_| tally.bytes > limit);
        }
        migrated.map(drop)
    }

    pub(crate) fn trim(&self, size: u64) -> io::Result<Tally> {
        let _one_pass_at_a_time = lock(&self.eviction);
        self.migrate()?;
        self.publish();
        self.evict_to(size)
    }

    pub(crate) fn verify(&self) -> io::Result<Tally> {
        let _one_pass_at_a_time = lock(&self.eviction);
        self.migrate()?;
        let (blobs, others): (Vec<_>, _) =
            self.files.list().partition(|file| matches!(file.item, Item::Blob(_)));
        let (mut removed_entries, mut removed_bytes) = (0, 0);
        for Listed { item, size, .. } in blobs.into_iter().chain(others) {
            let has_blob = |blob| self.files.stamp(Item::Blob(blob)).is_some();
            let is_sound = self.files.read(item).is_some_and(|(value, _)| match item {
                Item::Record(_) => {
                    decode(&value).is_some_and(|record| record.blobs.into_iter().all(has_blob))
                }
                Item::Blob(_) | Item::Hint(_) => true,
            });
            if !is_sound {
                self.files.remove(item)?;
                (removed_entries, removed_bytes) = (removed_entries + 1, removed_bytes + size);
            }
        }
        Ok(Tally { removed_entries, removed_bytes, ..self.evict_to(u64::MAX)? })
    }

    /// Shows the neighbours what this process holds and has used. On a full disk they must do without.
    pub(crate) fn publish(&self) {
        let hold = self.uses().oldest_hold();
        lock(&self.neighbours).announce(hold).ok();
        let uses = self.uses().take_unsaved();
        for (item, time) in uses {
            if let Ok(stamps) = self.files.set_last_use(item, time) {
                self.uses().restamp(item, stamps);
            }
        }
    }

    /// Says whether the size is known.
    pub(crate) fn share_size(&self) -> io::Result<bool> {
        let neighbours = lock(&self.neighbours);
        let added = self.added.load(Relaxed);
        match neighbours.add_size(added)? {
            Size::Known(size) => self.note_size(size, added),
            Size::Busy => {}
            Size::Unknown => return Ok(false),
        }
        Ok(true)
    }

    /// What was added after `included` was read stays counted.
    fn note_size(&self, size: u64, included: u64) {
        self.shared_size.store(size, Relaxed);
        self.added.fetch_update(Relaxed, Relaxed, |added| Some(added.saturating_sub(included))).ok();
    }

    /// Says whether there was anything to do.
    fn migrate(&self) -> io::Result<bool> {
        let Some(index) = lock(&self.released).clone() else { return Ok(false) };
        index.migrate(&self.files)?;
        *lock(&self.released) = None;
        Ok(true)
    }

    fn evict_to(&self, size: u64) -> io::Result<Tally> {
        self.files.remove_abandoned();
        let added = self.added.load(Relaxed);
        let mut files: Vec<_> = self.files.list().collect();
        files.sort_unstable_by_key(|file| file.last_use);
        let (hints, results): (Vec<_>, _) =
            files.into_iter().partition(|file| matches!(file.item, Item::Hint(_)));
        let held_since = lock(&self.neighbours).survey().held_since;
        self.evict_first(&hints, HINT_ROOM, held_since)?;
        let tally = self.evict_first(&results, size, held_since)?;
        self.note_size(tally.bytes, added);
        // On a full disk, eviction matters more than the count.
        lock(&self.neighbours).set_size(tally.bytes).ok();
        Ok(tally)
    }

    fn evict_first(&self, files: &[Listed], room: u64, held_since: Option<SystemTime>) -> io::Result<Tally> {
        let bytes = files.iter().map(|file| file.size).sum();
        let mut tally = Tally { entries: files.len() as u64, bytes, ..Tally::default() };
        for &Listed { item, size, .. } in files {
            let neighbour_holds = || held_since.is_some() && self.files.last_use(item) >= held_since;
            if (tally.bytes > room || room == 0) && !neighbour_holds() && self.evict(item)? {
                tally.entries -= 1;
                tally.bytes -= size;
                tally.removed_entries += 1;
                tally.removed_bytes += size;
            }
        }
        Ok(tally)
    }

    /// The lock is kept throughout, so that no link touches the item between the test and the removal.
    fn evict(&self, item: Item) -> io::Result<bool> {
        let mut uses = self.uses();
        if uses.is_held(item) {
            return Ok(false);
        }
        uses.forget(item);
        self.files.remove(item).map(|()| true)
    }
}
