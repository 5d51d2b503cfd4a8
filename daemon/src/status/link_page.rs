//! One command's page: what `kiln explain` says of it, and its timeline.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use kiln_connection::LinkRecord;
use kiln_link::{Cause, TargetId, TargetReport, Timing};
use kiln_names::{Names, printable};
use kiln_proto::v1;
use maud::{Markup, html};

use super::layout::{document, tally, time};
use super::{summary, timeline};
use crate::board::{Entry, Fate};

/// How many rows of a list are shown until it is unfolded.
const SHOWN: usize = 10;
const SLOWEST: usize = 5;
const NAME_WIDTH: usize = 100;

pub fn render(entry: &Entry, record: Option<v1::LinkRecord>) -> Markup {
    let output = printable(&entry.output);
    // What is left of a failed link is the client's second run, which explains nothing.
    let record = record.filter(|_| !matches!(entry.fate, Fate::Failed(_)));
    let targets = record.and_then(|record| LinkRecord::try_from(record).ok()).map(|record| record.targets);
    let body = html! {
        (way_back())
        h1.output { (summary::mark(entry)) " " (output) }
        (summary::render(entry, usize::MAX))
        @for (id, report) in targets.iter().flatten() { (target(entry, id, report)) }
    };
    document(&format!("kiln: {output}"), None, body)
}

pub fn forgotten() -> Markup {
    document("kiln", None, html! { (way_back()) p { "This link is no longer kept." } })
}

fn way_back() -> Markup {
    html! { p { a href="../" { "All links" } } }
}

fn target(entry: &Entry, id: &TargetId, report: &TargetReport) -> Markup {
    let symbols = report.unit_reports.iter().flat_map(|unit| {
        [Some(&*unit.timing.name), unit.held_by.as_deref(), unit.cause.as_ref().and_then(Cause::symbol)]
    });
    let names = Names::new(symbols.flatten(), NAME_WIDTH);
    let mut lowered: Vec<_> =
        report.unit_reports.iter().filter_map(|unit| Some((&unit.timing, unit.cause.as_ref()?))).collect();
    lowered.sort_by_key(|(timing, _)| Reverse(timing.duration));
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for &(timing, cause) in &lowered {
        by_cause.entry(kiln_names::cause(cause, &names)).or_default().push(timing);
    }
    let mut by_cause = Vec::from_iter(by_cause);
    by_cause.sort_by_key(|(_, timings)| Reverse(timings.len()));
    let slowest: Vec<_> = lowered.iter().take(SLOWEST).map(|&(timing, _)| timing).collect();
    let path = report.critical_path();
    html! {
        h2 { (printable(&id.0)) @if let Some(source) = &report.source { ", compiling " (printable(source)) } }
        p {
            "Route " (report.route) ", " (tally(report.units, report.lowered, report.reuse.twins))
            " (" (time(report.time_saved)) " saved)."
        }
        @if entry.fate == Fate::Done && !report.detours.is_empty() {
            p { "Because " (printable(&report.detours.describe(&|symbol| names.of(symbol)))) "." }
        }
        @if report.unit_reports.is_empty() && report.lowered == 0 && report.units > 0 {
            p { "Nothing had changed: the whole result was in the cache." }
        }
        (timeline::render(report, &entry.slots))
        @for (cause, timings) in &by_cause { (list(&format!("Lowered ({cause})"), timings, &names)) }
        @if by_cause.len() > 1 { (list("Slowest", &slowest, &names)) }
        (list(&format!("Critical path ({})", time(path.iter().map(|step| step.duration).sum())), &path, &names))
        (held_together(report, &names))
    }
}

fn list(title: &str, timings: &[&Timing], names: &Names) -> Markup {
    let table = |timings: &[&Timing]| {
        html! {
            table.units { @for timing in timings {
                tr {
                    td.figure { (time(timing.duration)) }
                    td.name { code { (names.of(&timing.name)) } }
                    td.worker title=(timing.worker) { small { (printable(&timing.worker)) } }
                }
            } }
        }
    };
    let (shown, folded) = timings.split_at(timings.len().min(SHOWN));
    html! {
        @if !shown.is_empty() {
            section {
                h3 { (title) }
                (table(shown))
                @if !folded.is_empty() { details { summary { (folded.len()) " more" } (table(folded)) } }
            }
        }
    }
}

fn held_together(report: &TargetReport, names: &Names) -> Markup {
    let mut held: Vec<_> = report.unit_reports.iter().filter(|unit| unit.held_by.is_some()).collect();
    held.sort_by_key(|unit| Reverse(unit.kernels));
    html! {
        @if !held.is_empty() { h3 { "Held together" } }
        @for unit in held {
            p {
                code { (names.of(unit.held_by.as_deref().unwrap_or_default())) } " keeps " (unit.kernels)
                " kernels in the unit of " code { (names.of(&unit.timing.name)) }
            }
        }
    }
}
