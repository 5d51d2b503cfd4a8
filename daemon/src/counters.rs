//! The totals behind `kiln stats` and the metrics. Every daemon of a `KILN_DIR` adds to one file.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use kiln_proto::{decode_detours, v1};
use prost::Message;

use crate::history::replace_file;
use crate::sync::lock;

pub struct Counters {
    path: PathBuf,
    /// Since the last attempt to save. It is never locked during I/O.
    fresh: Mutex<v1::Counters>,
    /// What earlier attempts could not save. It is locked while the file is in use.
    unsaved: Mutex<v1::Counters>,
}

impl Counters {
    pub fn new(path: PathBuf) -> Self {
        Self { path, fresh: Mutex::default(), unsaved: Mutex::default() }
    }

    pub fn read(&self) -> v1::Counters {
        let unsaved = lock(&self.unsaved);
        let mut totals = self.saved().unwrap_or_default();
        totals.add(&unsaved);
        totals.add(&lock(&self.fresh));
        totals
    }

    /// `change` may only add.
    pub fn update(&self, change: impl FnOnce(&mut v1::Counters)) {
        change(&mut lock(&self.fresh));
    }

    pub fn zero(&self) -> io::Result<()> {
        let mut unsaved = lock(&self.unsaved);
        (*unsaved, *lock(&self.fresh)) = Default::default();
        replace_file(&self.path, &[])
    }

    /// Says whether all is saved. It does not wait for another daemon that is saving.
    pub fn save(&self) -> bool {
        let mut unsaved = lock(&self.unsaved);
        unsaved.add(&std::mem::take(&mut lock(&self.fresh)));
        let save = || {
            let turn = File::options().append(true).create(true).open(self.path.with_extension("lock"))?;
            if let Err(busy @ TryLockError::WouldBlock) = turn.try_lock() {
                return Err(busy.into());
            }
            let mut totals = self.saved()?;
            totals.add(&unsaved);
            replace_file(&self.path, &totals.encode_to_vec())
        };
        let is_saved = *unsaved == v1::Counters::default() || save().is_ok();
        if is_saved {
            *unsaved = v1::Counters::default();
        }
        is_saved
    }

    /// A file that is absent or damaged starts the count again.
    fn saved(&self) -> io::Result<v1::Counters> {
        match fs::read(&self.path) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            bytes => Ok(v1::Counters::decode(&*bytes.unwrap_or_default()).unwrap_or_default()),
        }
    }

    pub fn add_link(&self, record: &v1::LinkRecord) {
        let totals = &mut *lock(&self.fresh);
        let detours = || decode_detours(record.detours.clone(), record.reason.clone());
        let reports = || record.targets.iter().filter_map(|target| target.report.as_ref());
        let has_compile = record.only_compiles || reports().any(|report| report.source.is_some());
        let has_link =
            !has_compile || (!record.only_compiles && reports().any(|report| report.source.is_none()));
        let (links, compiles) = (u64::from(has_link), u64::from(has_compile));
        totals.links += links;
        totals.compiles += compiles;
        totals.links_failed += u64::from(record.failed && has_link);
        let by_route = match record.route() {
            v1::Route::Split => Some((&mut totals.links_split, &mut totals.compiles_split)),
            v1::Route::Whole => Some((&mut totals.links_whole, &mut totals.compiles_whole)),
            v1::Route::Fallback => Some((&mut totals.links_fallback, &mut totals.compiles_fallback)),
            v1::Route::Passthrough | v1::Route::Unspecified => None,
        };
        if let Some((of_links, of_compiles)) = by_route {
            (*of_links, *of_compiles) = (*of_links + links, *of_compiles + compiles);
        }
        if matches!(record.route(), v1::Route::Whole | v1::Route::Fallback) {
            totals.count_reason(record.route(), &detours());
        }
        if let Some(found) = &record.verification {
            totals.links_compared += 1;
            totals.kernels_compared += u64::from(found.kernels);
            totals.kernels_identical += u64::from(found.identical);
            totals.kernels_worse += u64::from(found.worse);
        }
        for report in reports() {
            totals.units_lowered += u64::from(report.lowered);
            totals.units_reused +=
                u64::from(report.units.saturating_sub(report.lowered).saturating_sub(report.twins));
            totals.time_saved = totals.time_saved.saturating_add(report.time_saved);
        }
    }
}
