//! What this process has used, and when. Running links are protected by time: a link touches each
//! item before it relies on it, and nothing touched since the oldest hold began may be evicted.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, SystemTime};

use crate::files::{Item, Stamp};

/// Past this many, the items that no link holds are forgotten.
const MOST_REMEMBERED: usize = 200_000;

#[derive(Default)]
pub struct Uses {
    clock: Option<SystemTime>,
    items: HashMap<Item, Use>,
    unsaved: HashSet<Item>,
    holds: BTreeSet<SystemTime>,
}

struct Use {
    time: SystemTime,
    /// A blob's file as it was when its bytes were last checked.
    checked: Option<Stamp>,
}

impl Uses {
    /// Returns what [`checked`](Self::checked) last said of it.
    pub fn touch(&mut self, item: Item) -> Option<Stamp> {
        let time = self.tick();
        self.unsaved.insert(item);
        let entry = self.items.entry(item).or_insert(Use { time, checked: None });
        entry.time = time;
        entry.checked
    }

    pub fn checked(&mut self, item: Item, stamp: Stamp) {
        self.items.entry(item).and_modify(|entry| entry.checked = Some(stamp));
    }

    /// A file that was intact still is when only its time has been set.
    pub fn restamp(&mut self, item: Item, [before, after]: [Stamp; 2]) {
        if let Some(entry) = self.items.get_mut(&item).filter(|entry| entry.checked == Some(before)) {
            entry.checked = Some(after);
        }
    }

    pub fn hold(&mut self) -> SystemTime {
        let since = self.tick();
        self.holds.insert(since);
        since
    }

    pub fn release(&mut self, since: SystemTime) {
        self.holds.remove(&since);
    }

    pub fn oldest_hold(&self) -> Option<SystemTime> {
        self.holds.first().copied()
    }

    pub fn is_held(&self, item: Item) -> bool {
        self.oldest_hold().zip(self.items.get(&item)).is_some_and(|(since, used)| used.time > since)
    }

    pub fn forget(&mut self, item: Item) {
        self.items.remove(&item);
        self.unsaved.remove(&item);
    }

    pub fn take_unsaved(&mut self) -> Vec<(Item, SystemTime)> {
        let unsaved =
            self.unsaved.drain().filter_map(|item| Some((item, self.items.get(&item)?.time))).collect();
        if self.items.len() > MOST_REMEMBERED {
            let since = self.oldest_hold();
            self.items.retain(|_, used| since.is_some_and(|since| used.time > since));
        }
        unsaved
    }

    /// Never the same twice, and never backwards.
    fn tick(&mut self) -> SystemTime {
        let now = SystemTime::now();
        *self.clock.insert(self.clock.map_or(now, |last| now.max(last + Duration::from_micros(1))))
    }
}
