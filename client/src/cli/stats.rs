//! `kiln stats`.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use kiln_connection::{Administration, Connection, StatsReply};
use kiln_inspect::Screen;
use kiln_link::Route;
use serde_json::json;

use super::settings;
use crate::text::{self, bytes, count, duration, plain};

pub fn run(as_json: bool, zero: bool) -> Result<String> {
    let config = settings::load()?;
    let connection = Connection::open_to_ask(&config)?;
    if zero {
        connection.administer(Administration::ZeroStats)?;
    }
    let stats = connection.stats()?;
    if as_json {
        Ok(format!("{:#}\n", to_json(&stats)))
    } else {
        Ok(Screen::default().fold(&to_text(&stats)?))
    }
}

/// Scripts read this, so fields may be added but never changed.
fn to_json(stats: &StatsReply) -> serde_json::Value {
    let counters = stats.counters.clone().unwrap_or_default();
    let workers = stats.workers.iter().map(|worker| {
        json!({ "name": worker.name, "slots": worker.slots, "jobs": worker.jobs, "draining": worker.draining })
    });
    let remote = stats.remote.as_ref().map(|remote| {
        json!({
            "hits": remote.hits, "misses": remote.misses, "uploads": remote.uploads, "errors": remote.errors,
            "bytes_downloaded": remote.bytes_downloaded, "bytes_uploaded": remote.bytes_uploaded,
            "last_error": remote.last_error,
        })
    });
    let kinds = |route| {
        let mut kinds: BTreeMap<&str, u64> = BTreeMap::new();
        for (reason, times) in counters.reasons_for(route) {
            *kinds.entry(reason.kind()).or_default() += times;
        }
        kinds
    };
    json!({
        "version": stats.version,
        "pid": stats.pid,
        "links": counters.links,
        "links_split": counters.links_split,
        "links_whole": counters.links_whole,
        "links_fallback": counters.links_fallback,
        "links_failed": counters.links_failed,
        "links_known": counters.links_known,
        "compiles": counters.compiles,
        "compiles_split": counters.compiles_split,
        "compiles_whole": counters.compiles_whole,
        "compiles_fallback": counters.compiles_fallback,
        "units_lowered": counters.units_lowered,
        "units_reused": counters.units_reused,
        "hit_rate": counters.hit_rate().unwrap_or_default(),
        "seconds_saved": Duration::from_micros(counters.time_saved).as_secs_f64(),
        "whole_reasons": counters.whole_reasons,
        "fallback_reasons": counters.fallback_reasons,
        "whole_reason_kinds": kinds(Route::Whole),
        "fallback_reason_kinds": kinds(Route::Fallback),
        "links_compared": counters.links_compared,
        "kernels_compared": counters.kernels_compared,
        "kernels_identical": counters.kernels_identical,
        "kernels_worse": counters.kernels_worse,
        "jobs_run": counters.jobs_run,
        "jobs_cached": counters.jobs_cached,
        "jobs_merged": counters.jobs_merged,
        "jobs_failed": counters.jobs_failed,
        "jobs_retried": counters.jobs_retried,
        "jobs_duplicated": counters.jobs_duplicated,
        "jobs_cancelled": counters.jobs_cancelled,
        "jobs_queued": stats.jobs_queued,
        "jobs_running": stats.jobs_running,
        "bytes_received": counters.bytes_received,
        "engine_jobs": counters.engine_jobs,
        "engine_errors": counters.engine_errors,
        "remote": remote,
        "cache_bytes": stats.cache_bytes,
        "cache_limit": stats.cache_limit,
        "workers": workers.collect::<Vec<_>>(),
    })
}

fn to_text(stats: &StatsReply) -> Result<String> {
    let (counters, mut out) = (stats.counters.clone().unwrap_or_default(), String::new());
    let routes = format!(
        "{} split, {} whole, {} fallback",
        counters.links_split, counters.links_whole, counters.links_fallback
    );
    writeln!(out, "Links       {} ({routes}; {} failed)", counters.links, counters.links_failed)?;
    if counters.compiles > 0 {
        let (split, whole, fallback) =
            (counters.compiles_split, counters.compiles_whole, counters.compiles_fallback);
        writeln!(
            out,
            "Compiles    {} ({split} split, {whole} whole, {fallback} fallback)",
            counters.compiles
        )?;
    }
    writeln!(out, "Units       {} reused, {} lowered", counters.units_reused, counters.units_lowered)?;
    writeln!(out, "Hit rate    {:.1}%", 100.0 * counters.hit_rate().unwrap_or_default())?;
    writeln!(
        out,
        "Time saved  {}, against links with an empty cache",
        duration(Duration::from_micros(counters.time_saved))
    )?;
    writeln!(out, "Cache       {} of {}", bytes(stats.cache_bytes), bytes(stats.cache_limit))?;
    if counters.links_compared > 0 {
        let (kernels, links) = (
            count(counters.kernels_compared, "kernel", "kernels"),
            count(counters.links_compared, "link", "links"),
        );
        let (identical, worse) = (counters.kernels_identical, counters.kernels_worse);
        writeln!(out, "Verified    {kernels} compared in {links}: {identical} identical, {worse} worse")?;
    }
    if let Some(remote) = &stats.remote {
        let (hits, misses, uploads, errors) = (remote.hits, remote.misses, remote.uploads, remote.errors);
        let last = remote
            .last_error
            .as_ref()
            .map(|error| format!(" (the last: {})", plain(error)))
            .unwrap_or_default();
        writeln!(out, "Remote      {hits} hits, {misses} misses, {uploads} uploads, {errors} errors{last}")?;
    }
    if counters.engine_jobs + counters.engine_errors > 0 {
        writeln!(out, "Engine      {} jobs, {} errors", counters.engine_jobs, counters.engine_errors)?;
    }
    let slots =
        count(stats.workers.iter().map(|worker| u64::from(worker.slots)).sum::<u64>(), "slot", "slots");
    writeln!(
        out,
        "Workers     {} ({slots}; {} running, {} queued)",
        stats.workers.len(),
        stats.jobs_running,
        stats.jobs_queued
    )?;
    for (route, name) in [(Route::Whole, "whole"), (Route::Fallback, "fallback")] {
        let mut kinds = counters.reasons_for(route);
        kinds.sort_by_key(|&(_, times)| Reverse(times));
        if !kinds.is_empty() {
            writeln!(out, "\nReasons for {name}:")?;
        }
        for (reason, times) in kinds {
            writeln!(out, "{times:>6}  {}", text::reason(&reason))?;
        }
    }
    Ok(out)
}
