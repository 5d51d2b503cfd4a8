//! A few lines on one command: who ran what, and what became of it.

use kiln_names::printable;
use maud::{Markup, html};

use super::layout::{tally, time, units};
use crate::board::{Entry, Failure, Fate, Llvm};

pub fn mark(entry: &Entry) -> Markup {
    let (class, word) = match entry.fate {
        Fate::Running => ("running", "running"),
        Fate::Done => ("done", "done"),
        Fate::Cancelled => ("cancelled", "cancelled"),
        Fate::OnClient { .. } if entry.route.is_none() => ("elsewhere", "left to the client"),
        Fate::OnClient { .. } => ("elsewhere", "done on the client"),
        Fate::Failed(_) => ("failed", "failed"),
    };
    html! { span.mark.(class) { (word) } }
}

/// The digest tells two builds of one release apart.
pub fn llvm(Llvm { toolchain, release }: Llvm) -> Markup {
    html! {
        @if let Some(release) = release { "LLVM " (release.0) } @else { "toolchain" }
        " " small { (format!("{toolchain:.8}")) }
    }
}

/// Of the linker's message, it shows at most `lines`.
pub fn render(entry: &Entry, lines: usize) -> Markup {
    let age = time(entry.started.elapsed().unwrap_or_default());
    let done = entry.lowered.saturating_add(entry.reused);
    html! {
        p.facts {
            @if entry.fate == Fate::Running { "for " (age) }
            @else { "took " (time(entry.duration)) ", " (age) " ago" }
            @if !entry.user.is_empty() { " · by " (printable(&entry.user)) }
            @if !entry.targets.is_empty() { " · " (printable(&entry.targets)) }
            @if let Some(toolchain) = entry.llvm { " · " (llvm(toolchain)) }
        }
        @match &entry.fate {
            Fate::Running if entry.units == 0 => p { "Reading its inputs, and planning." },
            Fate::Running => p {
                progress max=(entry.units) value=(done) {} " " (done) " of " (units(entry.units)) " done, "
                (entry.reused) " reused"
            },
            Fate::Cancelled => p {
                "The client went away"
                @if entry.units > 0 { ", with " (done) " of " (units(entry.units)) " done" } "."
            },
            Fate::Done => p {
                @if let Some(route) = entry.route { "Route " (route) ", " }
                (tally(entry.units, entry.lowered, entry.twins)) "."
            },
            Fate::OnClient { reason } => p { "The farm did not do it: " (printable(reason)) "." },
            Fate::Failed(Failure::Linker { message }) => pre {
                @for line in message.lines().take(lines) { (printable(&line.replace('\t', " "))) "\n" }
                @if message.lines().count() > lines { "…" }
            },
            Fate::Failed(Failure::OnClient { reason }) => p {
                "It failed on the client, which has the message. "
                "The farm did not do it: " (printable(reason)) "."
            },
            Fate::Failed(Failure::OtherStep) => p {
                "Nothing failed on the farm. A step on the client did, such as the host link or a budget, "
                "and the client has the message."
            },
        }
    }
}
