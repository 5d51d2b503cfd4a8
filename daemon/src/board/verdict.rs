//! What became of a command, judged by its record and its calls together.

use std::collections::BTreeSet;
use std::time::Duration;

use kiln_proto::{decode_detours, v1};
use kiln_reason::GivenUp;

use super::call::{Call, shown_user};
use super::entry::{Entry, EntryId, Failure, Fate, bounded_message, described};

const MOST_WORKERS: usize = 1024;

pub fn entry(
    id: EntryId,
    record: &v1::LinkRecord,
    calls: &[Call],
    slots_of: impl Fn(&str) -> Option<u32>,
) -> Entry {
    let targets = record.targets.iter().map(|target| target.target_id.as_str());
    let entry = Entry::new(id, &record.output, targets, &shown_user(&record.user, &record.user_name));
    let reports = || record.targets.iter().filter_map(|target| target.report.as_ref());
    let units = reports().map(|report| report.units).fold(0, u32::saturating_add);
    let lowered = reports().map(|report| report.lowered).fold(0, u32::saturating_add);
    let twins = reports().map(|report| report.twins).fold(0, u32::saturating_add);

    // The workers of a client's own machine are not this daemon's, whatever their names.
    let served = record.targets.iter().filter(|target| !was_done_on_client(target, record, calls));
    let timings = served.flat_map(|target| &target.report).flat_map(|report| &report.unit_reports);
    let workers: BTreeSet<_> = timings.flat_map(|unit| &unit.timing).map(|timing| &timing.worker).collect();
    let slots =
        workers.into_iter().take(MOST_WORKERS).filter_map(|name| Some((name.clone(), slots_of(name)?)));

    let duration = Duration::from_micros(record.duration);
    Entry {
        llvm: calls.iter().find_map(|call| call.entry.llvm),
        started: entry.started.checked_sub(duration).unwrap_or(entry.started),
        duration,
        fate: fate(record, calls),
        route: record.route().try_into().ok(),
        units,
        lowered,
        twins,
        reused: units.saturating_sub(lowered).saturating_sub(twins),
        slots: slots.collect(),
        ..entry
    }
}

/// What a remote client found in its own cache, or lowered itself, says nothing of the farm's.
pub fn leave_out_clients_work(record: &mut v1::LinkRecord, calls: &[Call]) {
    if record.user.is_empty() {
        return;
    }
    for mut target in std::mem::take(&mut record.targets) {
        if was_done_on_client(&target, record, calls)
            && let Some(report) = &mut target.report
        {
            (report.units, report.lowered, report.time_saved) = (0, 0, 0);
        }
        record.targets.push(target);
    }
}

fn was_done_on_client(target: &v1::TargetRecord, record: &v1::LinkRecord, calls: &[Call]) -> bool {
    let was_left = |call: &Call| matches!(call.entry.fate, Fate::OnClient { .. } | Fate::Failed(_));
    let was_any_left = record.declined.is_some() || calls.iter().any(was_left);
    was_any_left && !calls.iter().any(|call| call.served(&target.target_id))
        || target.report.as_ref().is_some_and(|report| reason_for_stock(&report.detours).is_some())
}

fn fate(record: &v1::LinkRecord, calls: &[Call]) -> Fate {
    let (mut failure, mut declined) = (None, record.declined.as_deref().map(bounded_message));
    for call in calls {
        match &call.entry.fate {
            Fate::Failed(seen) => failure = Some(seen.clone()),
            Fate::OnClient { reason } => declined = Some(reason.clone()),
            Fate::Running | Fate::Done | Fate::Cancelled => {}
        }
    }
    let fallback = || (record.route() == v1::Route::Fallback).then(|| bounded_message(&record.reason));
    let left = declined.or_else(|| reason_for_stock(&record.detours)).or_else(fallback);
    match (record.failed, failure, left) {
        (true, Some(failure), _) => Fate::Failed(failure),
        (true, None, Some(reason)) => Fate::Failed(Failure::OnClient { reason }),
        (true, None, None) => Fate::Failed(Failure::OtherStep),
        (false, _, Some(reason)) => Fate::OnClient { reason },
        (false, Some(_), None) => Fate::OnClient { reason: "the linker failed on the farm only".into() },
        (false, None, None) => Fate::Done,
    }
}

/// Why the user's own linker ran, if it did.
fn reason_for_stock(detours: &[v1::Detour]) -> Option<String> {
    let last = decode_detours(detours.to_vec(), String::new()).0.pop()?;
    (last.given_up >= GivenUp::Cache).then(|| described(&last.reason))
}
