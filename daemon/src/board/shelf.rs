//! The last commands on disk: for each a small file that lists show, and a larger one with its record.
//!
//! Daemons may share the folder. No file is ever changed, and any may vanish.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::{fs, io};

use kiln_proto::v1::LinkRecord;
use prost::Message;

use super::entry::{Entry, EntryId};
use crate::history::replace_file;

const MOST_ENTRIES: usize = 100;
const ROOM: u64 = 64 << 20;
const ENTRY: &str = "json";
const RECORD: &str = "record";

pub struct Shelf {
    folder: PathBuf,
}

impl Shelf {
    pub fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Forgets the oldest that don't fit.
    pub fn add(&self, entry: &Entry, record: Option<&LinkRecord>) -> io::Result<()> {
        fs::create_dir_all(&self.folder)?;
        if let Some(record) = record {
            replace_file(&self.path(entry.id, RECORD), &record.encode_to_vec())?;
        }
        replace_file(&self.path(entry.id, ENTRY), &serde_json::to_vec(entry)?)?;

        let mut total = 0;
        for (newer, (id, size)) in self.sizes().into_iter().rev().enumerate() {
            total += size;
            if newer >= MOST_ENTRIES || newer > 0 && total > ROOM {
                self.remove(id);
            }
        }
        Ok(())
    }

    pub fn remove(&self, id: EntryId) {
        for extension in [ENTRY, RECORD] {
            fs::remove_file(self.path(id, extension)).ok();
        }
    }

    /// The newest first.
    pub fn entries(&self) -> Vec<Entry> {
        self.sizes().into_keys().rev().take(MOST_ENTRIES).filter_map(|id| self.entry(id)).collect()
    }

    pub fn entry(&self, id: EntryId) -> Option<Entry> {
        serde_json::from_slice(&fs::read(self.path(id, ENTRY)).ok()?).ok()
    }

    pub fn record(&self, id: EntryId) -> Option<LinkRecord> {
        LinkRecord::decode(&*fs::read(self.path(id, RECORD)).ok()?).ok()
    }

    fn sizes(&self) -> BTreeMap<EntryId, u64> {
        let mut sizes = BTreeMap::new();
        for file in fs::read_dir(&self.folder).into_iter().flatten().flatten() {
            let id = file.path().file_stem().and_then(|stem| stem.to_str()?.parse().ok());
            if let (Some(id), Ok(metadata)) = (id, file.metadata()) {
                *sizes.entry(EntryId(id)).or_default() += metadata.len();
            }
        }
        sizes
    }

    fn path(&self, id: EntryId, extension: &str) -> PathBuf {
        self.folder.join(id.0.to_string()).with_extension(extension)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(id: u64) -> Entry {
        Entry::new(EntryId(id), "/app", [].into_iter(), "")
    }

    fn ids(shelf: &Shelf) -> Vec<u64> {
        shelf.entries().iter().map(|entry| entry.id.0).collect()
    }

    #[test]
    fn two_daemons_keep_one_bound_and_skip_what_is_damaged() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let shelves = [(); 2].map(|()| Shelf::new(folder.path().into()));
        for (id, shelf) in (1..=250).zip(shelves.iter().cycle()) {
            shelf.add(&entry(id), Some(&LinkRecord::default()))?;
        }
        assert_eq!(fs::read_dir(folder.path())?.count(), 2 * MOST_ENTRIES);
        fs::write(shelves[0].path(EntryId(250), ENTRY), "{")?;
        assert_eq!(ids(&shelves[0]), (151..250).rev().collect::<Vec<_>>());
        Ok(())
    }

    #[test]
    fn large_records_push_out_older_ones() -> io::Result<()> {
        let folder = tempfile::tempdir()?;
        let shelf = Shelf::new(folder.path().into());
        let large = LinkRecord { reason: "x".repeat(ROOM as usize * 2 / 5), ..Default::default() };
        (1..=3).try_for_each(|id| shelf.add(&entry(id), Some(&large)))?;
        assert_eq!(ids(&shelf), [3, 2]);
        Ok(())
    }
}
