//! `kiln explain`: what a link did, and why.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::path::Path;

use anyhow::{Result, bail};
use kiln_connection::{Connection, LinkRecord};
use kiln_inspect::Screen;
use kiln_link::{Cause, Route, TargetReport, Timing, UnitReport};
use kiln_names::Names;
use kiln_reason::Detours;

use super::settings;
use crate::passed::Passed;
use crate::session::full_path;
use crate::text::{self, count, duration, plain};

/// How many entries of each list are shown without `--all`.
const SHOWN: usize = 10;
const SLOWEST: usize = 5;

pub fn run(output: Option<&Path>, all: bool, screen: Screen) -> Result<String> {
    let config = settings::load()?;
    let output = output.map(|path| full_path(path).to_string_lossy().into_owned());
    let history = |connection: Result<Connection, _>| connection?.history(output.as_deref());
    // Links that could not reach the server were recorded on this machine.
    let local = history(Connection::open_local_to_ask(&config));
    let records = match config.server.as_ref().map(|_| history(Connection::open_to_ask(&config))) {
        Some(Ok(remote)) => [local.ok().flatten(), remote],
        _ => [local?, None],
    };
    let record = records.into_iter().flatten().max_by_key(|record| record.started);
    let passed = Passed::last(&config.dir, output.as_deref())
        .filter(|passed| record.as_ref().is_none_or(|record| record.started < passed.started));

    let mut text = String::new();
    match (&passed, &record, &output) {
        (None, None, Some(output)) => bail!("kiln has no record of a device link of {}", plain(output)),
        (None, None, None) => bail!("kiln has no record of a device link"),
        (Some(passed), ..) => explain_passed(&mut text, passed)?,
        (None, Some(_), _) => {}
    }
    // A build may link a tool for the host after its last device link.
    let is_outdated =
        |record: &LinkRecord| passed.as_ref().is_some_and(|passed| passed.output == record.output);
    if let Some(record) = record.filter(|record| !is_outdated(record)) {
        if passed.is_some() {
            writeln!(text, "\nThe last command that kiln did serve:\n")?;
        }
        explain(&mut text, &record, screen, if all { usize::MAX } else { SHOWN })?;
    }
    Ok(screen.fold(&text))
}

fn explain_passed(out: &mut String, passed: &Passed) -> fmt::Result {
    writeln!(out, "{}", plain(&passed.output))?;
    writeln!(
        out,
        "  route {}, {} ago",
        Route::Passthrough,
        duration(passed.started.elapsed().unwrap_or_default())
    )?;
    writeln!(out, "  kiln ran this link untouched, because {}.", text::reason(&passed.reason))?;
    writeln!(out, "  {}", passed.advice())
}

fn explain(out: &mut String, record: &LinkRecord, screen: Screen, most: usize) -> fmt::Result {
    let units = record.targets.iter().flat_map(|(_, report)| &report.unit_reports);
    let names = &screen.names(units.flat_map(symbols));
    let because = |detours: &Detours| plain(&detours.describe(&|symbol| names.of(symbol)));
    let (verb, ago) =
        (if record.failed { "failed after" } else { "took" }, record.started.elapsed().unwrap_or_default());
    writeln!(out, "{}", plain(&record.output))?;
    writeln!(out, "  route {}, {verb} {}, {} ago", record.route, duration(record.duration), duration(ago))?;
    if record.route != Route::Split {
        writeln!(out, "  because {}", because(&record.detours))?;
    }
    for (target, report) in &record.targets {
        let reused = report.units.saturating_sub(report.lowered).saturating_sub(report.reuse.twins);
        let twins = match report.reuse.twins {
            0 => String::new(),
            twins => format!(" and {twins} equal to those"),
        };
        let (units, saved) = (count(report.units, "unit", "units"), duration(report.time_saved));
        writeln!(
            out,
            "\n{}{}: {}, {units}, {} lowered{twins}, {reused} reused ({saved} saved)",
            plain(&target.0),
            report.source.iter().map(|source| format!(", compiling {}", plain(source))).collect::<String>(),
            report.route,
            report.lowered
        )?;
        if !report.detours.is_empty() && (report.detours != record.detours || record.route == Route::Split) {
            writeln!(out, "  because {}", because(&report.detours))?;
        }
        if report.unit_reports.is_empty() && report.lowered == 0 && report.units > 0 {
            writeln!(out, "  Nothing had changed: the whole result was in the cache.")?;
        }
        causes(out, report, names, most)?;
        slowest(out, report, names, if most == SHOWN { SLOWEST } else { most })?;
        critical_path(out, report, names)?;
        large_units(out, report, names, most)?;
    }
    Ok(())
}

fn symbols(unit: &UnitReport) -> impl Iterator<Item = &str> {
    let blamed = unit.cause.as_ref().and_then(Cause::symbol);
    [Some(&*unit.timing.name), unit.held_by.as_deref(), blamed].into_iter().flatten()
}

fn causes(out: &mut String, report: &TargetReport, names: &Names, most: usize) -> fmt::Result {
    let mut by_cause: BTreeMap<String, Vec<&UnitReport>> = BTreeMap::new();
    for unit in &report.unit_reports {
        if let Some(cause) = &unit.cause {
            by_cause.entry(kiln_names::cause(cause, names)).or_default().push(unit);
        }
    }
    let mut groups = Vec::from_iter(by_cause);
    groups.sort_by_key(|(_, units)| Reverse(units.len()));
    let left_out: usize = groups.iter().skip(most).map(|(_, units)| units.len()).sum();
    for (cause, units) in groups.iter().take(most) {
        list(out, &format!("Lowered ({cause})"), units.iter().map(|unit| names.of(&unit.timing.name)), most)?;
    }
    if left_out > 0 {
        writeln!(
            out,
            "  Lowered for other causes: {} (--all lists them)",
            count(left_out as u64, "unit", "units")
        )?;
    }
    Ok(())
}

/// Of the units that this link waited for.
fn slowest(out: &mut String, report: &TargetReport, names: &Names, most: usize) -> fmt::Result {
    let mut units: Vec<_> = report.unit_reports.iter().filter(|unit| unit.cause.is_some()).collect();
    units.sort_by_key(|unit| Reverse(unit.timing.duration));
    list(out, "Slowest", units.iter().take(most).map(|unit| timed(&unit.timing, names)), most)
}

/// The stages, and the longest chain of lowered units: what no number of workers would shorten.
fn critical_path(out: &mut String, report: &TargetReport, names: &Names) -> fmt::Result {
    let path = report.critical_path();
    let total = duration(path.iter().map(|timing| timing.duration).sum());
    list(
        out,
        &format!("Critical path ({total})"),
        path.into_iter().map(|timing| timed(timing, names)),
        usize::MAX,
    )
}

fn large_units(out: &mut String, report: &TargetReport, names: &Names, most: usize) -> fmt::Result {
    let mut held: Vec<_> =
        report.unit_reports.iter().filter_map(|unit| Some((unit, unit.held_by.as_ref()?))).collect();
    held.sort_by_key(|(unit, _)| Reverse(unit.kernels));
    let line = |(unit, holder): (&UnitReport, &String)| {
        format!(
            "`{}` keeps {} in the unit of {}",
            names.of(holder),
            count(unit.kernels, "kernel", "kernels"),
            names.of(&unit.timing.name)
        )
    };
    list(out, "Held together", held.into_iter().map(line), most)
}

fn timed(timing: &Timing, names: &Names) -> String {
    format!("{:>8}  {}", duration(timing.duration), names.of(&timing.name))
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
