//! The daemon's statistics, for Prometheus.

use std::fmt;
use std::sync::atomic::AtomicU64;

use kiln_proto::v1;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::{ConstCounter, Counter};
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

pub fn render(stats: &v1::StatsReply) -> Result<String, fmt::Error> {
    let (totals, remote) =
        (stats.counters.clone().unwrap_or_default(), stats.remote.clone().unwrap_or_default());
    let mut registry = Registry::with_prefix("kiln");

    let mut family = |name: &str, help: &str, label: &'static str, counts: &[(&'static str, u64)]| {
        let family = Family::<[(&str, &str); 1], Counter<u64, AtomicU64>>::default();
        for &(value, count) in counts {
            family.get_or_create(&[(label, value)]).inc_by(count);
        }
        registry.register(name, help, family);
    };
    let links =
        [("split", totals.links_split), ("whole", totals.links_whole), ("fallback", totals.links_fallback)];
    family("links", "Commands, by route", "route", &links);
    let compiles = [
        ("split", totals.compiles_split),
        ("whole", totals.compiles_whole),
        ("fallback", totals.compiles_fallback),
    ];
    family("compiles", "Commands that compile device code, by route", "route", &compiles);
    let units = [("lowered", totals.units_lowered), ("reused", totals.units_reused)];
    family("units", "Units of finished links", "result", &units);
    let jobs = [
        ("run", totals.jobs_run),
        ("cached", totals.jobs_cached),
        ("merged", totals.jobs_merged),
        ("failed", totals.jobs_failed),
        ("retried", totals.jobs_retried),
        ("duplicated", totals.jobs_duplicated),
        ("cancelled", totals.jobs_cancelled),
    ];
    family("jobs", "Jobs, by what became of them", "result", &jobs);
    let requests =
        [("hit", remote.hits), ("miss", remote.misses), ("upload", remote.uploads), ("error", remote.errors)];
    family("remote_cache_requests", "Requests to the remote cache", "result", &requests);
    let engine = [("answered", totals.engine_jobs), ("error", totals.engine_errors)];
    family("engine_jobs", "Jobs given to the Remote Execution engine", "result", &engine);

    for (name, help, count) in [
        ("links_failed", "Commands that the toolchain refused", totals.links_failed),
        ("links_known", "Device links answered before any planning", totals.links_known),
        ("kernels_compared", "Kernels that were compared with the stock link's", totals.kernels_compared),
        ("kernels_identical", "Those that had the same instructions", totals.kernels_identical),
        ("kernels_worse", "Those that had a fault", totals.kernels_worse),
        ("received_bytes", "Inputs from clients, before compression", totals.bytes_received),
    ] {
        registry.register(name, help, ConstCounter::new(count));
    }
    let saved = ConstCounter::new(totals.time_saved as f64 / 1e6);
    registry.register(
        "time_saved_seconds",
        "How much longer links would have taken with an empty cache",
        saved,
    );

    for (name, help, value) in [
        ("jobs_queued", "Jobs that wait for a worker", stats.jobs_queued),
        ("jobs_running", "Busy slots", stats.jobs_running),
        ("workers", "Connected workers", stats.workers.len() as u64),
        (
            "worker_slots",
            "Slots of connected workers",
            stats.workers.iter().map(|w| u64::from(w.slots)).sum(),
        ),
        ("cache_bytes", "The size of the cache", stats.cache_bytes),
        ("cache_limit_bytes", "The size that the cache is kept within", stats.cache_limit),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }

    let mut text = String::new();
    encode(&mut text, &registry).map(|()| text)
}
