//! The JSON for `KILN_REPORT`. Scripts read it, so fields may be added but never changed.

use std::collections::BTreeSet;
use std::time::Duration;

use kiln_connection::LinkRecord;
use kiln_job::Method;
use kiln_link::{Route, TargetId, TargetReport};
use kiln_reason::{Detours, GivenUp};
use serde::Serialize;

use super::account::Account;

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
    /// The file that was compiled. `None` for a link.
    source: Option<&'a str>,
    #[serde(flatten)]
    summary: Summary<'a>,
    /// The mangled name of each lowered unit's first kernel or function.
    lowered_units: Vec<&'a str>,
    /// `None` unless the route is `split`.
    method: Option<Method>,
    /// Those that lowered units for this link.
    workers: BTreeSet<&'a str>,
}

#[derive(Serialize)]
struct Summary<'a> {
    route: Route,
    reason: String,
    detours: &'a Detours,
    units: u32,
    lowered: u32,
    reused: u32,
    /// Of the reused, those that equal a unit that this link lowered.
    twins: u32,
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
            twins: reports.iter().map(|report| report.reuse.twins).sum(),
            seconds_saved: saved.as_secs_f64(),
        }
    }
}

fn workers(report: &TargetReport) -> BTreeSet<&str> {
    let lowered = report.unit_reports.iter().filter(|unit| unit.cause.is_some());
    lowered.map(|unit| &*unit.timing.worker).filter(|name| !name.is_empty()).collect()
}

/// NVIDIA's back end and a Remote Execution engine use programs, whatever was `asked`.
fn method(target: &TargetId, report: &TargetReport, asked: Method) -> Method {
    let by_programs = report.detours.0.iter().any(|detour| detour.given_up == GivenUp::Library)
        || target.processor().starts_with("sm_")
        || workers(report).iter().any(|name| name.starts_with(kiln_job::ENGINE_WORKER));
    if by_programs { Method::Programs } else { asked }
}

pub fn json(record: &LinkRecord, account: &Account) -> Vec<u8> {
    let targets = record.targets.iter().map(|(target, report)| Target {
        target,
        source: report.source.as_deref(),
        summary: Summary::of(report.route, &report.detours, &[report]),
        lowered_units: report
            .unit_reports
            .iter()
            .filter(|unit| unit.cause.is_some())
            .map(|unit| &*unit.timing.name)
            .collect(),
        method: (account.methods.get(target).filter(|_| report.route == Route::Split))
            .map(|&asked| method(target, report, asked)),
        workers: workers(report),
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
        notes: &account.notes,
        targets: targets.collect(),
    };
    [serde_json::to_vec_pretty(&report).unwrap_or_default(), b"\n".to_vec()].concat()
}
