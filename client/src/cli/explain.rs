//! `kiln explain`: what a link did, and why.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::path::Path;

use anyhow::{Context, Result};
use kiln_connection::{Connection, LinkRecord};
use kiln_link::{Route, TargetReport, Timing, UnitReport};

use super::settings;
use crate::session::full_path;
use crate::text::{self, count, duration, plain, symbol};

/// How many entries of each list are shown without `--all`.
const SHOWN: usize = 10;
const SLOWEST: usize = 5;

pub fn run(output: Option<&Path>, all: bool) -> Result<String> {
    let config = settings::load()?;
    let output = output.map(|path| full_path(path).to_string_lossy().into_owned());
    let history = |connection: Result<Connection, _>| connection?.history(output.as_deref());
    // Links that could not reach the server were recorded on this machine.
    let local = history(Connection::open_local_to_ask(&config));
    let records = match config.server.as_ref().map(|_| history(Connection::open_to_ask(&config))) {
        Some(Ok(remote)) => [local.ok().flatten(), remote],
        _ => [local?, None],
    };
    let record =
        records.into_iter().flatten().max_by_key(|record| record.started).with_context(|| match &output {
            Some(output) => format!("kiln has no record of a device link of {output}"),
            None => "kiln has no record of a device link".to_owned(),
        })?;
    let mut text = String::new();
    explain(&mut text, &record, if all { usize::MAX } else { SHOWN })?;
    Ok(text)
}

fn explain(out: &mut String, record: &LinkRecord, most: usize) -> fmt::Result {
    let (verb, ago) =
        (if record.failed { "failed after" } else { "took" }, record.started.elapsed().unwrap_or_default());
    writeln!(out, "{}", plain(&record.output))?;
    writeln!(out, "  route {}, {verb} {}, {} ago", record.route, duration(record.duration), duration(ago))?;
    if record.route != Route::Split {
        writeln!(out, "  because {}", text::detours(&record.detours))?;
    }
    for (target, report) in &record.targets {
        let reused = report.units.saturating_sub(report.lowered);
        let (units, saved) = (count(report.units, "unit", "units"), duration(report.time_saved));
        writeln!(
            out,
            "\n{}{}: {}, {units}, {} lowered, {reused} reused ({saved} saved)",
            plain(&target.0),
            report.source.iter().map(|source| format!(", compiling {}", plain(source))).collect::<String>(),
            report.route,
            report.lowered
        )?;
        if !report.detours.is_empty() && (report.detours != record.detours || record.route == Route::Split) {
            writeln!(out, "  because {}", text::detours(&report.detours))?;
        }
        if report.unit_reports.is_empty() && report.lowered == 0 && report.units > 0 {
            writeln!(out, "  Nothing had changed: the whole result was in the cache.")?;
        }
        causes(out, report, most)?;
        slowest(out, report, if most == SHOWN { SLOWEST } else { most })?;
        critical_path(out, report)?;
        large_units(out, report, most)?;
    }
    Ok(())
}

fn causes(out: &mut String, report: &TargetReport, most: usize) -> fmt::Result {
    let mut by_cause: BTreeMap<String, Vec<&UnitReport>> = BTreeMap::new();
    for unit in &report.unit_reports {
        if let Some(cause) = &unit.cause {
            by_cause.entry(text::cause(cause)).or_default().push(unit);
        }
    }
    for (cause, units) in by_cause {
        list(out, &format!("Lowered ({cause})"), units.iter().map(|unit| symbol(&unit.timing.name)), most)?;
    }
    Ok(())
}

fn slowest(out: &mut String, report: &TargetReport, most: usize) -> fmt::Result {
    let mut units: Vec<_> = report.unit_reports.iter().collect();
    units.sort_by_key(|unit| Reverse(unit.timing.duration));
    let line = |unit: &&UnitReport| {
        format!("{}{}", timed(&unit.timing), if unit.cause.is_none() { " (reused)" } else { "" })
    };
    list(out, "Slowest", units.iter().take(most).map(line), most)
}

/// The stages, and the longest chain of lowered units: what no number of workers would shorten.
fn critical_path(out: &mut String, report: &TargetReport) -> fmt::Result {
    let units = &report.unit_reports;
    let cost = |unit: &UnitReport| unit.cause.as_ref().map(|_| unit.timing.duration).unwrap_or_default();
    let mut order: Vec<_> = (0..units.len()).collect();
    order.sort_by_key(|&index| units[index].timing.start);
    // For each unit, the length of the longest chain that ends in it, and the unit before it.
    let mut chains = vec![None; units.len()];
    for index in order {
        let earlier = units[index]
            .after
            .iter()
            .filter_map(|&other| Some((chains.get(other as usize).copied().flatten()?, other as usize)));
        let longest =
            earlier.map(|((length, _), other): ((std::time::Duration, _), _)| (length, Some(other))).max();
        let (length, before) = longest.unwrap_or_default();
        chains[index] = Some((length + cost(&units[index]), before));
    }

    let last = (0..units.len()).max_by_key(|&index| chains[index]);
    let chain = std::iter::successors(last, |&index| chains[index].and_then(|(_, before)| before));
    let lowered =
        chain.map(|index| &units[index]).filter(|unit| unit.cause.is_some()).map(|unit| &unit.timing);
    // The chain takes the place of the stage in which the units were lowered.
    let mut path: Vec<_> =
        report.stages.iter().filter(|stage| stage.name != "lower").chain(lowered).collect();
    path.sort_by_key(|timing| timing.start);
    let total = duration(path.iter().map(|timing| timing.duration).sum());
    list(out, &format!("Critical path ({total})"), path.into_iter().map(timed), usize::MAX)
}

fn large_units(out: &mut String, report: &TargetReport, most: usize) -> fmt::Result {
    let mut held: Vec<_> =
        report.unit_reports.iter().filter_map(|unit| Some((unit, unit.held_by.as_ref()?))).collect();
    held.sort_by_key(|(unit, _)| Reverse(unit.kernels));
    let line = |(unit, holder): (&UnitReport, &String)| {
        format!(
            "`{}` keeps {} in the unit of {}",
            symbol(holder),
            count(unit.kernels, "kernel", "kernels"),
            symbol(&unit.timing.name)
        )
    };
    list(out, "Held together", held.into_iter().map(line), most)
}

fn timed(timing: &Timing) -> String {
    format!("{:>8}  {}", duration(timing.duration), symbol(&timing.name))
}

fn list(
    out: &mut String,
    title: &str,
    lines: impl ExactSizeIterator<Item = String>,
    most: usize,
) -> fmt::Result {
    let total = lines.len();
    if total > 0 {
        writeln!(out, "  {title}:")?;
    }
    lines.take(most).try_for_each(|line| writeln!(out, "    {line}"))?;
    if total > most {
        writeln!(out, "    and {} more (--all lists them)", total - most)?;
    }
    Ok(())
}
