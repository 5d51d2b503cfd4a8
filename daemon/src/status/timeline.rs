//! When each unit of a target was lowered: a bar for each, in a row for each busy slot.

use std::collections::BTreeMap;
use std::time::Duration;

use kiln_link::{TargetReport, Timing};
use kiln_names::{Names, printable};
use maud::{Markup, html};

use super::layout::time;

const LABEL_WIDTH: usize = 24;

struct Bar<'a> {
    timing: &'a Timing,
    start: Duration,
}

impl Bar<'_> {
    fn end(&self) -> Duration {
        self.start + self.timing.duration
    }
}

/// `slots` has those of the workers for which they are known.
pub fn render(report: &TargetReport, slots: &BTreeMap<String, u32>) -> Markup {
    let lowered = || report.unit_reports.iter().filter(|unit| unit.cause.is_some()).map(|unit| &unit.timing);
    let mut by_worker = BTreeMap::<&str, Vec<_>>::new();
    for timing in report.stages.iter().chain(lowered()) {
        by_worker.entry(&timing.worker).or_default().push(timing);
    }
    let rows = by_worker.into_iter().flat_map(|(worker, timings)| {
        let slots = slots.get(worker).map_or(usize::MAX, |&slots| slots as usize);
        rows(timings, slots).into_iter().map(move |row| (worker, row))
    });
    let rows: Vec<_> = rows.collect();
    let ends = rows.iter().flat_map(|(_, row)| row).map(Bar::end);
    let Some(length) = ends.max().filter(|length| !length.is_zero()) else { return html! {} };
    let percent = |time: Duration| time.div_duration_f64(length) * 100.0;
    let names = Names::new(lowered().map(|timing| timing.name.as_str()), LABEL_WIDTH);
    html! {
        figure {
            @for (worker, row) in &rows {
                .row {
                    span title=(worker) { @if worker.is_empty() { "stages" } @else { (printable(worker)) } }
                    .track { @for Bar { timing, start } in row {
                        @let name = names.of(&timing.name);
                        @let (left, width) = (percent(*start), percent(timing.duration));
                        .bar.stage[worker.is_empty()] style=(format!("left:{left:.3}%;width:{width:.3}%"))
                            title={ (name) ", " (time(timing.duration)) } { span { (name) } }
                    } }
                }
            }
            .axis { span { "0" } span { (time(length / 2)) } span { (time(length)) } }
        }
    }
}

/// A job's duration is measured by its worker, but its start is reckoned from when its answer came. So the
/// jobs of one slot can seem to overlap, and are moved apart rather than given more rows than there are slots.
fn rows(mut timings: Vec<&Timing>, slots: usize) -> Vec<Vec<Bar<'_>>> {
    timings.sort_by_key(|timing| timing.start);
    let last_answer = timings.iter().map(|timing| timing.start + timing.duration).max().unwrap_or_default();
    let free_from = |row: &[Bar<'_>]| row.last().map(Bar::end).unwrap_or_default();
    let mut rows: Vec<Vec<Bar<'_>>> = Vec::new();
    for timing in timings {
        let has_spare_slot = rows.len() < slots;
        match rows.iter_mut().min_by_key(|row| free_from(row)) {
            Some(row) if free_from(row) <= timing.start || !has_spare_slot => {
                row.push(Bar { timing, start: timing.start.max(free_from(row)) });
            }
            _ => rows.push(vec![Bar { timing, start: timing.start }]),
        }
    }
    // No job ended after its worker's last answer.
    for row in &mut rows {
        let mut limit = last_answer;
        for bar in row.iter_mut().rev() {
            bar.start = bar.start.min(limit.saturating_sub(bar.timing.duration));
            limit = bar.start;
        }
    }
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(jobs: &[(u64, u64)], slots: usize) -> Vec<Vec<u64>> {
        let timing = |&(start, duration)| Timing {
            name: String::new(),
            start: Duration::from_secs(start),
            duration: Duration::from_secs(duration),
            worker: String::new(),
        };
        let timings: Vec<_> = jobs.iter().map(timing).collect();
        let rows = rows(timings.iter().collect(), slots);
        rows.iter().map(|row| row.iter().map(|bar| bar.start.as_secs()).collect()).collect()
    }

    #[test]
    fn a_late_answer_does_not_make_a_second_slot() {
        let jobs = [(3, 10), (10, 10), (20, 10)];
        assert_eq!(starts(&jobs, 1), [[0, 10, 20]]);
        assert_eq!(starts(&jobs, 2), [vec![3, 20], vec![10]]);
    }

    #[test]
    fn jobs_that_follow_each_other_share_a_row() {
        assert_eq!(starts(&[(0, 5), (9, 5), (14, 1)], 8), [[0, 9, 14]]);
    }
}
