//! The timeline for `KILN_TRACE`, in the Trace Event format that Perfetto opens.
//!
//! Each target's stages are one process, and each worker another. Slices on one track must not
//! overlap, so a process has as many tracks as it ever had slices at once.

use std::collections::BTreeMap;
use std::time::Duration;

use kiln_connection::LinkRecord;
use kiln_link::Timing;
use kiln_names::{Names, source_name};
use serde_json::{Value, json};

pub fn json(record: &LinkRecord) -> Vec<u8> {
    let whole = Timing {
        name: record.output.clone(),
        start: Duration::ZERO,
        duration: record.duration,
        worker: String::new(),
    };
    let names = Names::new([], usize::MAX);
    let mut processes: BTreeMap<String, Vec<(&Timing, Value)>> = BTreeMap::new();
    processes.insert(
        "command".to_owned(),
        vec![(&whole, json!({ "route": record.route, "reason": record.detours.to_string() }))],
    );
    for (target, report) in &record.targets {
        for stage in &report.stages {
            processes.entry(format!("stages for {target}")).or_default().push((stage, json!({})));
        }
        for unit in &report.unit_reports {
            if let Some(cause) = &unit.cause {
                let details = json!({ "target": target, "cause": kiln_names::cause(cause, &names), "kernels": unit.kernels });
                processes
                    .entry(format!("worker {}", unit.timing.worker))
                    .or_default()
                    .push((&unit.timing, details));
            }
        }
    }

    let mut events = Vec::new();
    for (pid, (name, mut slices)) in (1..).zip(processes) {
        events.push(
            json!({ "ph": "M", "name": "process_name", "pid": pid, "tid": 0, "args": { "name": name } }),
        );
        slices.sort_by_key(|(timing, _)| timing.start);
        let mut track_ends: Vec<Duration> = Vec::new();
        for (timing, details) in slices {
            let track = track_ends.iter().position(|&end| end <= timing.start).unwrap_or(track_ends.len());
            track_ends.resize(track_ends.len().max(track + 1), Duration::ZERO);
            track_ends[track] = timing.start + timing.duration;
            events.push(json!({
                "ph": "X", "name": source_name(&timing.name), "pid": pid, "tid": pid * 10_000 + track, "args": details,
                "ts": timing.start.as_micros() as u64, "dur": timing.duration.as_micros() as u64,
            }));
        }
    }
    json!({ "displayTimeUnit": "ms", "traceEvents": events }).to_string().into_bytes()
}
