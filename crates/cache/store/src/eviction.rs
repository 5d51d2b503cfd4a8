//! Passes over the whole store. Each lists the files themselves, so a blob that the index has lost
//! still counts, and is the first to go.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering;

use crate::contents::{Contents, decode, lock};
use crate::index::Item;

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
    pub(crate) fn maintain(&self) -> io::Result<()> {
        let mut state = lock(&self.eviction);
        self.index.reopen_if_failed()?;
        self.save_uses()?;
        if !state.size_is_known {
            self.evict_to(u64::MAX)?;
            state.size_is_known = true;
        }
        let hold = self.uses().oldest_hold();
        if self.size.load(Ordering::Relaxed) > self.limit && (hold.is_none() || hold != state.blocked_by) {
            // A tenth is freed, so that the next link doesn't need another pass.
            let tally = self.evict_to(self.limit - self.limit / 10)?;
            state.blocked_by = hold.filter(|_| tally.bytes > self.limit);
        }
        self.index.flush()
    }

    pub(crate) fn trim(&self, size: u64) -> io::Result<Tally> {
        let _one_pass_at_a_time = lock(&self.eviction);
        self.save_uses()?;
        self.evict_to(size).and_then(|tally| self.index.flush().map(|()| tally))
    }

    pub(crate) fn verify(&self) -> io::Result<Tally> {
        let _one_pass_at_a_time = lock(&self.eviction);
        let mut damaged: Vec<_> =
            self.blobs.list().filter(|&(blob, _)| self.blobs.read(blob).is_none()).collect();
        for (item, size) in self.index.list()? {
            let Item::Record(key) = item else { continue };
            let record = self.index.get(item).and_then(|stored| decode(&stored));
            if !record.is_some_and(|record| record.blobs.iter().all(|&blob| self.blobs.stamp(blob).is_some()))
            {
                self.index.remove(item)?;
                damaged.push((key, size));
            }
        }
        let removed_bytes = damaged.iter().map(|(_, size)| size).sum();
        Ok(Tally { removed_entries: damaged.len() as u64, removed_bytes, ..self.evict_to(u64::MAX)? })
    }

    pub(crate) fn save_size(&self) -> io::Result<()> {
        self.index.save_size(self.size.load(Ordering::Relaxed))
    }

    fn save_uses(&self) -> io::Result<()> {
        let uses = self.uses().take_unsaved();
        self.index.save_uses(uses)
    }

    fn evict_to(&self, size: u64) -> io::Result<Tally> {
        let size_before = self.size.load(Ordering::Relaxed);
        let mut last_uses: HashMap<_, _> = self.index.last_uses()?.into_iter().collect();
        let mut items = self.index.list()?;
        items.extend(self.blobs.list().map(|(digest, size)| (Item::Blob(digest), size)));
        items.sort_by_cached_key(|(item, _)| last_uses.remove(item).unwrap_or(0));
        for (gone, _) in last_uses {
            self.evict(gone)?;
        }

        let (hints, results): (Vec<_>, _) =
            items.into_iter().partition(|(item, _)| matches!(item, Item::Hint(_)));
        self.evict_first(&hints, HINT_ROOM)?;
        let tally = self.evict_first(&results, size)?;
        // Whatever was added during the pass stays counted.
        self.size.fetch_add(tally.bytes.wrapping_sub(size_before), Ordering::Relaxed);
        Ok(tally)
    }

    fn evict_first(&self, items: &[(Item, u64)], room: u64) -> io::Result<Tally> {
        let bytes = items.iter().map(|(_, size)| size).sum();
        let mut tally = Tally { entries: items.len() as u64, bytes, ..Tally::default() };
        for &(item, size) in items {
            if (tally.bytes > room || room == 0) && self.evict(item)? {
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
        if let Item::Blob(digest) = item {
            self.blobs.remove(digest)?;
        }
        uses.forget(item);
        self.index.remove(item).map(|()| true)
    }
}
