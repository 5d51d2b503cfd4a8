//! Finished links, remembered so that an equal one is answered before any planning.

use std::time::Duration;

use kiln_job::{Cache, CacheError, Record, parts_key};
use kiln_link::{DeviceLink, Linked, Reuse, Route, TargetReport};
use kiln_reason::Detours;
use serde::{Deserialize, Serialize};

use crate::linking::Linking;

/// A stored format: changing it needs a new key version. The time of the slowest unit may follow it.
#[derive(Serialize, Deserialize)]
struct KnownLink {
    route: Route,
    detours: Detours,
    units: u32,
    lowering_time: Duration,
    diagnostics: Vec<u8>,
}

pub async fn recall(cache: &dyn Cache, link: &DeviceLink) -> Option<Linked> {
    let record = cache.record(link.key()).await?;
    let (known, rest) = postcard::take_from_bytes::<KnownLink>(&record.data).ok()?;
    let longest = postcard::from_bytes(rest).unwrap_or(known.lowering_time / known.units.max(1));
    let report = TargetReport {
        source: None,
        route: known.route,
        detours: known.detours,
        units: known.units,
        lowered: 0,
        time_saved: known.lowering_time,
        reuse: Reuse { twins: 0, longest },
        unit_reports: Vec::new(),
        stages: Vec::new(),
        reproducer: None,
    };
    Some(Linked { code_object: *record.blobs.first()?, diagnostics: known.diagnostics, report })
}

pub async fn remember(linking: &Linking<'_>, linked: &Linked) -> Result<(), CacheError> {
    let (cache, link) = (linking.cache(), linking.link);
    let durations = linked.report.unit_reports.iter().map(|unit| unit.timing.duration);
    let known = KnownLink {
        route: linked.report.route,
        detours: linked.report.detours.clone(),
        units: linked.report.units,
        lowering_time: durations.clone().sum(),
        diagnostics: linked.diagnostics.clone(),
    };
    let data = postcard::to_stdvec(&(known, durations.max().unwrap_or_default()))
        .map_err(|error| CacheError::Failed(error.to_string()))?;
    cache.put_record(link.key(), Record { blobs: vec![linked.code_object], data: data.into() }).await?;
    let parts: Vec<u8> = linking.take_parts().iter().flat_map(|key| *key.as_bytes()).collect();
    cache.put_record(parts_key(link.key()), Record { blobs: Vec::new(), data: parts.into() }).await?;
    Ok(())
}
