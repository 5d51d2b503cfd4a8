//! What this process has used, and when. Running links are protected by time: a link touches each
//! item before it relies on it, and nothing touched since the oldest hold began may be evicted.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::SystemTime;

use kiln_digest::Digest;

use crate::blobs::Stamp;
use crate::index::Item;

/// Past this many, the items that no link holds are left to the index.
const MOST_REMEMBERED: usize = 200_000;

#[derive(Default)]
pub struct Uses {
    clock: u64,
    items: HashMap<Item, Use>,
    unsaved: HashSet<Item>,
    holds: BTreeSet<u64>,
}

#[derive(Default)]
struct Use {
    time: u64,
    /// A blob's file as it was when its bytes were last checked.
    checked: Option<Stamp>,
}

impl Uses {
    /// Returns what [`checked`](Self::checked) last said of it.
    pub fn touch(&mut self, item: Item) -> Option<Stamp> {
        let time = self.tick();
        self.unsaved.insert(item);
        let entry = self.items.entry(item).or_default();
        entry.time = time;
        entry.checked
    }

    pub fn checked(&mut self, digest: Digest, stamp: Stamp) {
        self.items.entry(Item::Blob(digest)).or_default().checked = Some(stamp);
    }

    pub fn hold(&mut self) -> u64 {
        let since = self.tick();
        self.holds.insert(since);
        since
    }

    pub fn release(&mut self, since: u64) {
        self.holds.remove(&since);
    }

    pub fn oldest_hold(&self) -> Option<u64> {
        self.holds.first().copied()
    }

    pub fn is_held(&self, item: Item) -> bool {
        self.oldest_hold().zip(self.items.get(&item)).is_some_and(|(since, used)| used.time > since)
    }

    pub fn forget(&mut self, item: Item) {
        self.items.remove(&item);
        self.unsaved.remove(&item);
    }

    pub fn take_unsaved(&mut self) -> Vec<(Item, u64)> {
        let unsaved =
            self.unsaved.drain().filter_map(|item| Some((item, self.items.get(&item)?.time))).collect();
        if self.items.len() > MOST_REMEMBERED {
            let since = self.oldest_hold().unwrap_or(u64::MAX);
            self.items.retain(|_, used| used.time > since);
        }
        unsaved
    }

    /// Microseconds since the epoch, never the same twice and never backwards.
    fn tick(&mut self) -> u64 {
        let now = SystemTime::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_micros() as u64);
        self.clock = now.max(self.clock + 1);
        self.clock
    }
}
