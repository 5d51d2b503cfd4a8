//! The JSON for `KILN_REPORT`. Scripts read it, so fields may be added but never changed.

use std::time::Duration;

use kiln_connection::LinkRecord;
use kiln_link::{Route, TargetId, TargetReport};
use kiln_reason::Detours;
use serde::Serialize;

const PARALLEL_STAGES: [&str; 2] = ["index", "lower"];

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    totals: Summary<'a>,
    output: &'a str,
    failed: bool,
    /// It was compared with the stock link, and has no fault.
    verified: bool,
    seconds: f64,
    /// What the lowered units took, and the stages that no worker shares.
    lowering_seconds: f64,
    serial_seconds: f64,
    notes: &'a [String],
    targets: Vec<Target<'a>>,
}

#[derive(Serialize)]
struct Target<'a> {
    target: &'a TargetId,
    #[serde(flatten)]
    summary: Summary<'a>,
    /// The mangled name of each lowered unit's first kernel or function.
    lowered_units: Vec<&'a str>,
}

#[derive(Serialize)]
struct Summary<'a> {
    route: Route,
    reason: String,
    detours: &'a Detours,
    units: u32,
    lowered: u32,
    reused: u32,
    seconds_saved: f64,
}

impl<'a> Summary<'a> {
    fn of(route: Route, detours: &'a Detours, reports: &[&TargetReport]) -> Self {
        let units: u32 = reports.iter().map(|report| report.units).sum();
        let lowered = reports.iter().map(|report| report.lowered).sum();
        let saved: Duration = reports.iter().map(|report| report.time_saved).sum();
        Self {
            route,
            reason: detours.to_string(),
            detours,
            units,
            lowered,
            reused: units.saturating_sub(lowered),
            seconds_saved: saved.as_secs_f64(),
        }
    }
}

pub fn json(record: &LinkRecord, notes: &[String]) -> Vec<u8> {
    let targets = record.targets.iter().map(|(target, report)| Target {
        target,
        summary: Summary::of(report.route, &report.detours, &[report]),
        lowered_units: report
            .unit_reports
            .iter()
            .filter(|unit| unit.cause.is_some())
            .map(|unit| &*unit.timing.name)
            .collect(),
    });
    let reports: Vec<_> = record.targets.iter().map(|(_, report)| report).collect();
    let lowered = reports.iter().flat_map(|report| &report.unit_reports).filter(|unit| unit.cause.is_some());
    let stages = reports.iter().flat_map(|report| &report.stages);
    let stages = stages.filter(|stage| !PARALLEL_STAGES.contains(&stage.name.as_str()));
    let report = Report {
        totals: Summary::of(record.route, &record.detours, &reports),
        output: &record.output,
        failed: record.failed,
        verified: record.verification.is_some_and(|found| found.faults == 0),
        seconds: record.duration.as_secs_f64(),
        lowering_seconds: lowered.map(|unit| unit.timing.duration).sum::<Duration>().as_secs_f64(),
        serial_seconds: stages.map(|stage| stage.duration).sum::<Duration>().as_secs_f64(),
        notes,
        targets: targets.collect(),
    };
    [serde_json::to_vec_pretty(&report).unwrap_or_default(), b"\n".to_vec()].concat()
}
