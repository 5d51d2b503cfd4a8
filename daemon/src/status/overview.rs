//! The front page: the totals, the workers, and the running and recent links.

use std::time::Duration;

use kiln_config::Size;
use kiln_job::Release;
use kiln_names::printable;
use kiln_proto::{decode_digest, v1};
use maud::{Markup, html};

use super::layout::{document, time};
use super::setup::Setup;
use super::summary;
use crate::board::{Entry, Fate, Llvm};

const REFRESH: Duration = Duration::from_secs(10);
/// Of a linker's message. The link's own page has the rest.
const MESSAGE_LINES: usize = 4;

pub fn render(stats: &v1::StatsReply, setup: &Setup, running: &[Entry], recent: &[Entry]) -> Markup {
    // The daemon's own worker offers none, and serves no remote client.
    let has_workers = stats.workers.iter().any(|worker| !worker.toolchains.is_empty());
    let seen: Vec<_> = running.iter().chain(recent).filter_map(|entry| entry.llvm).collect();
    let body = html! {
        h1 { "kiln " small { (stats.version) } }
        (totals(stats))
        h2 { "Workers" }
        @if !stats.workers.is_empty() { (workers(&stats.workers, &seen)) }
        @if has_workers {
            details { summary { "Add a worker or a client" } (setup.render()) }
        } @else {
            p {
                "No worker is connected, so "
                @if setup.has_engine { "jobs go to the Remote Execution engine." }
                @else { "clients do their own work." }
            }
            (setup.render())
        }
        @if !running.is_empty() {
            h2 { "Running links" }
            @for entry in running { (link(entry)) }
        }
        h2 { "Recent links" }
        @if recent.is_empty() { p { "None yet." } }
        @for entry in recent { (link(entry)) }
    };
    document("kiln", Some(REFRESH), body)
}

fn totals(stats: &v1::StatsReply) -> Markup {
    let totals = stats.counters.clone().unwrap_or_default();
    let figures = [
        ("Links", totals.links.to_string()),
        ("Failed", totals.links_failed.to_string()),
        ("Hit rate", totals.hit_rate().map_or("none yet".into(), |rate| format!("{:.0}%", rate * 100.0))),
        ("Time saved", time(Duration::from_micros(totals.time_saved))),
        ("Jobs running", stats.jobs_running.to_string()),
        ("Jobs queued", stats.jobs_queued.to_string()),
        ("Cache", format!("{} of {}", Size(stats.cache_bytes), Size(stats.cache_limit))),
    ];
    html! { dl { @for (name, figure) in figures { div { dt { (name) } dd { (figure) } } } } }
}

/// A worker names its toolchains by digest alone. Their releases are known from the links that were `seen`.
fn workers(workers: &[v1::WorkerStatus], seen: &[Llvm]) -> Markup {
    // A worker of release 0.1 does not say, but a link may have.
    let llvm = |toolchain, said: Option<&u32>| {
        let said = said.filter(|&&release| release > 0).map(|&release| Release(release));
        let seen = seen.iter().filter(|llvm| llvm.toolchain == toolchain).find_map(|llvm| llvm.release);
        summary::llvm(Llvm { toolchain, release: said.or(seen) })
    };
    html! {
        table #workers {
            tr { th { "Name" } th { "Slots" } th { "Memory" } th { "Toolchains" } }
            @for worker in workers {
                tr {
                    td.name { (printable(&worker.name)) @if worker.draining { " (draining)" } }
                    td.figure { (worker.jobs) " of " (worker.slots) " busy" }
                    td.figure { (Size(worker.memory)) }
                    td {
                        @for (at, id) in worker.toolchains.iter().flat_map(decode_digest).enumerate() {
                            div { (llvm(id, worker.releases.get(at))) }
                        }
                    }
                }
            }
        }
    }
}

fn link(entry: &Entry) -> Markup {
    let output = printable(&entry.output);
    html! {
        section.link {
            h3 {
                (summary::mark(entry)) " "
                @if entry.fate == Fate::Running { (output) }
                @else { a href={ "links/" (entry.id.0) } { (output) } }
            }
            (summary::render(entry, MESSAGE_LINES))
        }
    }
}
