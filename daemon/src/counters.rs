//! The totals behind `kiln stats` and the metrics.

use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use kiln_proto::{decode_detours, v1};
use prost::Message;

use crate::history::replace_file;
use crate::sync::lock;

pub struct Counters {
    path: PathBuf,
    totals: Mutex<v1::Counters>,
    saved: Mutex<v1::Counters>,
}

impl Counters {
    pub fn load(path: PathBuf) -> Self {
        let totals =
            fs::read(&path).ok().and_then(|bytes| v1::Counters::decode(&*bytes).ok()).unwrap_or_default();
        Self { path, saved: totals.clone().into(), totals: totals.into() }
    }

    pub fn read(&self) -> v1::Counters {
        lock(&self.totals).clone()
    }

    pub fn update(&self, change: impl FnOnce(&mut v1::Counters)) {
        change(&mut lock(&self.totals));
    }

    pub fn add_link(&self, record: &v1::LinkRecord) {
        let totals = &mut *lock(&self.totals);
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
            totals.units_reused += u64::from(report.units.saturating_sub(report.lowered));
            totals.time_saved = totals.time_saved.saturating_add(report.time_saved);
        }
    }

    pub fn save(&self) {
        let (mut saved, totals) = (lock(&self.saved), self.read());
        if *saved != totals && replace_file(&self.path, &totals.encode_to_vec()).is_ok() {
            *saved = totals;
        }
    }
}
