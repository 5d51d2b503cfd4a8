//! Finished links, remembered so that an equal one is answered before any planning.

use std::time::Duration;

use kiln_job::{Cache, CacheError, Record};
use kiln_link::{DeviceLink, Linked, Route, TargetReport};
use serde::{Deserialize, Serialize};

/// A stored format: changing it needs a new key version.
#[derive(Serialize, Deserialize)]
struct KnownLink {
    route: Route,
    reason: String,
    units: u32,
    lowering_time: Duration,
    diagnostics: Vec<u8>,
}

pub async fn recall(cache: &dyn Cache, link: &DeviceLink) -> Option<Linked> {
    let record = cache.record(link.key()).await?;
    let known: KnownLink = postcard::from_bytes(&record.data).ok()?;
    let report = TargetReport {
        route: known.route,
        reason: known.reason,
        units: known.units,
        lowered: 0,
        time_saved: known.lowering_time,
        unit_reports: Vec::new(),
        stages: Vec::new(),
        reproducer: None,
    };
    Some(Linked { code_object: *record.blobs.first()?, diagnostics: known.diagnostics, report })
}

pub async fn remember(cache: &dyn Cache, link: &DeviceLink, linked: &Linked) -> Result<(), CacheError> {
    let known = KnownLink {
        route: linked.report.route,
        reason: linked.report.reason.clone(),
        units: linked.report.units,
        lowering_time: linked.report.unit_reports.iter().map(|unit| unit.timing.duration).sum(),
        diagnostics: linked.diagnostics.clone(),
    };
    let data = postcard::to_stdvec(&known).map_err(|error| CacheError::Failed(error.to_string()))?;
    cache.put_record(link.key(), Record { blobs: vec![linked.code_object], data: data.into() }).await?;
    Ok(())
}
