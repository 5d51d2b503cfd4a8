//! The status page. The template escapes everything that it is given.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kiln_config::Size;
use kiln_proto::{decode_digest, v1};
use maud::{DOCTYPE, Markup, PreEscaped, html};

/// A timeline shows this many of a target's longest jobs.
const MOST_BARS: usize = 300;

pub fn render(stats: &v1::StatsReply, links: &[Arc<v1::LinkRecord>]) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width";
                meta http-equiv="refresh" content="10";
                title { "kiln" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "kiln " small { (stats.version) } }
                (summary(stats))
                h2 { "Workers" }
                (workers(&stats.workers))
                h2 { "Recent links" }
                @if links.is_empty() { p { "None since the daemon started." } }
                @for record in links { (link(record)) }
            }
        }
    };
    page.into_string()
}

fn summary(stats: &v1::StatsReply) -> Markup {
    let totals = stats.counters.clone().unwrap_or_default();
    let figures = [
        ("Links", totals.links.to_string()),
        ("Hit rate", totals.hit_rate().map_or("none yet".into(), |rate| format!("{:.0}%", rate * 100.0))),
        ("Time saved", time(totals.time_saved)),
        ("Jobs running", stats.jobs_running.to_string()),
        ("Jobs queued", stats.jobs_queued.to_string()),
        ("Cache", format!("{} of {}", Size(stats.cache_bytes), Size(stats.cache_limit))),
    ];
    html! { dl { @for (name, figure) in figures { div { dt { (name) } dd { (figure) } } } } }
}

fn workers(workers: &[v1::WorkerStatus]) -> Markup {
    html! {
        @if workers.is_empty() {
            p { "None is connected, so clients do their own work." }
        } @else {
            table {
                tr { th { "Name" } th { "Busy slots" } th { "Memory" } th { "Toolchains" } }
                @for worker in workers {
                    tr {
                        td { (worker.name) @if worker.draining { " (draining)" } }
                        td { (worker.jobs) " of " (worker.slots) }
                        td { (Size(worker.memory)) }
                        td { @for id in worker.toolchains.iter().flat_map(decode_digest) {
                            code { (format!("{id:.12}")) } " "
                        } }
                    }
                }
            }
        }
    }
}

fn link(record: &v1::LinkRecord) -> Markup {
    let started = SystemTime::UNIX_EPOCH + Duration::from_micros(record.started);
    let route = kiln_link::Route::try_from(record.route()).map(|route| route.to_string()).unwrap_or_default();
    html! {
        section {
            h3 { (record.output) }
            p {
                (route) @if record.failed { ", failed" } " in " (time(record.duration)) ", "
                (time(kiln_proto::micros(started.elapsed().unwrap_or_default()))) " ago"
                @if !record.user.is_empty() { ", by " (record.user) }
                @if !record.reason.is_empty() { ": " (record.reason) }
            }
            @for target in &record.targets {
                @if let Some(report) = &target.report {
                    p { code { (target.target_id) } " " (report.lowered) " of " (report.units) " units lowered" }
                    (timeline(report))
                }
            }
        }
    }
}

/// One row for each busy slot of each worker, with the daemon's own stages first.
fn timeline(report: &v1::TargetReport) -> Markup {
    let lowered = report.unit_reports.iter().filter(|unit| unit.cause.is_some());
    let mut bars: Vec<_> = lowered.filter_map(|unit| unit.timing.as_ref()).chain(&report.stages).collect();
    bars.sort_by_key(|bar| Reverse(bar.duration));
    bars.truncate(MOST_BARS);
    bars.sort_by_key(|bar| bar.start);

    let end = |bar: &v1::Timing| bar.start.saturating_add(bar.duration);
    let mut workers = BTreeMap::<&str, Vec<Vec<&v1::Timing>>>::new();
    for &bar in &bars {
        let rows = workers.entry(&bar.worker).or_default();
        match rows.iter_mut().find(|row| row.last().is_some_and(|last| end(last) <= bar.start)) {
            Some(row) => row.push(bar),
            None => rows.push(vec![bar]),
        }
    }
    let length = bars.iter().map(|bar| end(bar)).max().unwrap_or(0).max(1);
    let percent = |time: u64| time as f64 * 100.0 / length as f64;
    html! {
        @for (worker, rows) in workers {
            @for row in rows {
                .row {
                    span { @if worker.is_empty() { "daemon" } @else { (worker) } }
                    .track { @for bar in row {
                        @let name = demangled(&bar.name);
                        .bar.stage[worker.is_empty()]
                            style=(format!("left:{:.2}%;width:{:.2}%", percent(bar.start), percent(bar.duration)))
                            title={ (name) ", " (time(bar.duration)) } { (name) }
                    } }
                }
            }
        }
    }
}

fn demangled(name: &str) -> String {
    let symbol = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name).ok()).flatten();
    symbol.and_then(|symbol| symbol.demangle().ok()).unwrap_or_else(|| name.into())
}

fn time(micros: u64) -> String {
    match micros as f64 / 1e6 {
        seconds @ ..1.0 => format!("{:.0} ms", seconds * 1e3),
        seconds @ ..120.0 => format!("{seconds:.1} s"),
        seconds @ ..7200.0 => format!("{:.0} min", seconds / 60.0),
        seconds => format!("{:.1} h", seconds / 3600.0),
    }
}
