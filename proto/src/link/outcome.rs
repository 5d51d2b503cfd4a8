//! A device link's outcome on the wire.

use std::time::Duration;

use kiln_link::{LinkFailure, LinkOutcome, Linked, Progress, Reuse, Route, TargetReport, Timing, UnitReport};
use prost::Message;

use super::cause;
use crate::reason::{decode_detours, encode_detours};
use crate::v1::link_outcome::Kind;
use crate::{
    MAX_MESSAGE, Malformed, convert_all, decode_digest, encode_all, encode_digest, micros, required, v1,
};

impl v1::LinkEnd {
    /// Leaves out the accounts of single units, rather than be too large to arrive.
    pub fn new(outcomes: &[LinkOutcome], note: Option<String>) -> Self {
        let mut end = Self { outcomes: encode_all(outcomes), note };
        if end.encoded_len() > MAX_MESSAGE {
            for outcome in &mut end.outcomes {
                if let Some(Kind::Linked(v1::Linked { report: Some(report), .. })) = &mut outcome.kind {
                    report.unit_reports.clear();
                }
            }
        }
        end
    }
}

impl From<&LinkOutcome> for v1::LinkOutcome {
    fn from(outcome: &LinkOutcome) -> Self {
        let kind = match outcome {
            LinkOutcome::Linked(linked) => Kind::Linked(v1::Linked {
                code_object: encode_digest(linked.code_object),
                diagnostics: linked.diagnostics.clone().into(),
                report: Some((&linked.report).into()),
            }),
            LinkOutcome::Declined(detours) => {
                Kind::Declined(v1::Declined { detours: encode_detours(detours) })
            }
            LinkOutcome::Failed(failure) => Kind::Failed(v1::LinkFailure {
                exit_code: failure.exit_code,
                diagnostics: failure.diagnostics.clone().into(),
                reason: failure.detours.to_string(),
                detours: encode_detours(&failure.detours),
                reproducer: failure.reproducer.map(encode_digest),
            }),
        };
        Self { kind: Some(kind) }
    }
}

impl TryFrom<v1::LinkOutcome> for LinkOutcome {
    type Error = Malformed;

    fn try_from(outcome: v1::LinkOutcome) -> Result<Self, Malformed> {
        Ok(match required(outcome.kind, "outcome")? {
            Kind::Linked(linked) => Self::Linked(Linked {
                code_object: decode_digest(linked.code_object)?,
                diagnostics: linked.diagnostics.into(),
                report: required(linked.report, "report")?.try_into()?,
            }),
            Kind::Declined(declined) => Self::Declined(decode_detours(declined.detours, String::new())),
            Kind::Failed(failure) => Self::Failed(LinkFailure {
                exit_code: failure.exit_code,
                diagnostics: failure.diagnostics.into(),
                detours: decode_detours(failure.detours, failure.reason),
                reproducer: failure.reproducer.map(decode_digest).transpose()?,
            }),
        })
    }
}

impl From<Route> for v1::Route {
    fn from(route: Route) -> Self {
        match route {
            Route::Passthrough => Self::Passthrough,
            Route::Split => Self::Split,
            Route::Whole => Self::Whole,
            Route::Fallback => Self::Fallback,
        }
    }
}

impl TryFrom<v1::Route> for Route {
    type Error = Malformed;

    fn try_from(route: v1::Route) -> Result<Self, Malformed> {
        match route {
            v1::Route::Unspecified => required(None, "route"),
            v1::Route::Passthrough => Ok(Self::Passthrough),
            v1::Route::Split => Ok(Self::Split),
            v1::Route::Whole => Ok(Self::Whole),
            v1::Route::Fallback => Ok(Self::Fallback),
        }
    }
}

impl From<&TargetReport> for v1::TargetReport {
    fn from(report: &TargetReport) -> Self {
        Self {
            source: report.source.clone(),
            route: v1::Route::from(report.route).into(),
            reason: report.detours.to_string(),
            detours: encode_detours(&report.detours),
            units: report.units,
            lowered: report.lowered,
            time_saved: micros(report.time_saved),
            twins: report.reuse.twins,
            longest_reused: micros(report.reuse.longest),
            unit_reports: encode_all(&report.unit_reports),
            stages: encode_all(&report.stages),
            reproducer: report.reproducer.map(encode_digest),
        }
    }
}

impl TryFrom<v1::TargetReport> for TargetReport {
    type Error = Malformed;

    fn try_from(report: v1::TargetReport) -> Result<Self, Malformed> {
        Ok(Self {
            route: report.route().try_into()?,
            source: report.source,
            detours: decode_detours(report.detours, report.reason),
            units: report.units,
            lowered: report.lowered,
            time_saved: Duration::from_micros(report.time_saved),
            reuse: Reuse { twins: report.twins, longest: Duration::from_micros(report.longest_reused) },
            unit_reports: convert_all(report.unit_reports)?,
            stages: report.stages.into_iter().map(Timing::from).collect(),
            reproducer: report.reproducer.map(decode_digest).transpose()?,
        })
    }
}

impl From<&UnitReport> for v1::UnitReport {
    fn from(unit: &UnitReport) -> Self {
        let (cause, finer_cause) = unit.cause.clone().map(cause::encode).unzip();
        let (held_by, after) = (unit.held_by.clone(), unit.after.clone());
        Self {
            timing: Some((&unit.timing).into()),
            cause,
            finer_cause: finer_cause.flatten(),
            kernels: unit.kernels,
            held_by,
            after,
        }
    }
}

impl TryFrom<v1::UnitReport> for UnitReport {
    type Error = Malformed;

    fn try_from(unit: v1::UnitReport) -> Result<Self, Malformed> {
        let cause = unit.cause.map(|cause| cause::decode(cause, unit.finer_cause));
        let timing = required(unit.timing, "timing")?.into();
        Ok(Self { timing, cause, kernels: unit.kernels, held_by: unit.held_by, after: unit.after })
    }
}

impl From<&Timing> for v1::Timing {
    fn from(timing: &Timing) -> Self {
        let Timing { name, start, duration, worker } = timing.clone();
        Self { name, start: micros(start), duration: micros(duration), worker }
    }
}

impl From<v1::Timing> for Timing {
    fn from(v1::Timing { name, start, duration, worker }: v1::Timing) -> Self {
        Self { name, start: Duration::from_micros(start), duration: Duration::from_micros(duration), worker }
    }
}

impl From<Progress> for v1::Progress {
    fn from(Progress { units, done, reused, work_done, work_left }: Progress) -> Self {
        Self { units, done, reused, work_done: micros(work_done), work_left: micros(work_left) }
    }
}

impl From<v1::Progress> for Progress {
    fn from(progress: v1::Progress) -> Self {
        let [work_done, work_left] = [progress.work_done, progress.work_left].map(Duration::from_micros);
        Self { units: progress.units, done: progress.done, reused: progress.reused, work_done, work_left }
    }
}

#[cfg(test)]
mod tests {
    use kiln_digest::Digest;

    use super::*;

    #[test]
    fn a_huge_link_loses_its_units_accounts_and_not_its_result() {
        for (name_length, kept) in [(1, 2), (MAX_MESSAGE / 2, 0)] {
            let (name, zero) = ("k".repeat(name_length), Duration::ZERO);
            let timing = Timing { name, start: zero, duration: zero, worker: String::new() };
            let report = TargetReport {
                source: None,
                route: Route::Split,
                detours: Default::default(),
                units: 2,
                lowered: 0,
                time_saved: zero,
                reuse: Reuse::default(),
                unit_reports: vec![
                    UnitReport {
                        timing,
                        cause: None,
                        kernels: 1,
                        held_by: None,
                        after: vec![]
                    };
                    2
                ],
                stages: Vec::new(),
                reproducer: None,
            };
            let linked = Linked { code_object: Digest::of(b"code"), diagnostics: Vec::new(), report };
            let mut end = v1::LinkEnd::new(&[LinkOutcome::Linked(linked)], None);
            assert!(end.encoded_len() <= MAX_MESSAGE);
            let Ok(LinkOutcome::Linked(linked)) = end.outcomes.remove(0).try_into() else {
                panic!("no result")
            };
            assert_eq!((linked.report.units, linked.report.unit_reports.len()), (2, kept));
        }
    }
}
