//! What the commands of a wrapped build came to. Each adds a line to one file, and `kiln wrap` sums them up.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use kiln_connection::LinkRecord;
use kiln_link::Route;
use kiln_reason::Reason;
use serde::{Deserialize, Serialize};

use crate::text::{self, count};

const FILE: &str = "ledger";

#[derive(Serialize, Deserialize)]
pub struct Entry {
    only_compiles: bool,
    route: Route,
    reason: Option<Reason>,
    failed: bool,
    units: u32,
    lowered: u32,
    time_saved: Duration,
}

impl Entry {
    pub fn of(record: &LinkRecord) -> Self {
        let reports = || record.targets.iter().map(|(_, report)| report);
        Self {
            only_compiles: record.only_compiles
                || reports().map(|report| report.source.is_some()).min() == Some(true),
            route: record.route,
            reason: record.detours.last().cloned(),
            failed: record.failed,
            units: reports().map(|report| report.units).sum(),
            lowered: reports().map(|report| report.lowered).sum(),
            time_saved: reports().map(|report| report.time_saved).sum(),
        }
    }

    /// Whether the command had device code for kiln.
    pub fn is_served(&self) -> bool {
        self.route != Route::Passthrough
    }

    /// Adds it to the ledger of the build that this command is part of, if any. No command fails for that.
    pub fn post(&self) {
        let Some(folder) = kiln_wrap::folder_of_build() else { return };
        let line = [serde_json::to_vec(self).unwrap_or_default(), vec![b'\n']].concat();
        let file = File::options().append(true).create(true).open(folder.join(FILE));
        // One write, so that the lines of parallel commands don't mix.
        let _ = file.and_then(|mut file| file.write_all(&line));
    }
}

pub fn read(folder: &Path) -> Vec<Entry> {
    let text = fs::read_to_string(folder.join(FILE)).unwrap_or_default();
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

pub fn summary(entries: &[Entry]) -> String {
    let links: Vec<_> = entries.iter().filter(|entry| entry.is_served()).collect();
    if links.is_empty() {
        return format!("saw no device link: {}", why_no_link(entries));
    }
    let kinds = [(true, "compile", "compiles"), (false, "device link", "device links")];
    let kinds = kinds.into_iter().filter_map(|(only_compiles, one, many)| {
        let entries: Vec<_> =
            links.iter().copied().filter(|entry| entry.only_compiles == only_compiles).collect();
        (!entries.is_empty())
            .then(|| format!("{} ({})", count(entries.len() as u64, one, many), routes(&entries)))
    });
    let done = || links.iter().filter(|link| !link.failed);
    let plainer = done().filter(|link| link.route != Route::Split).find_map(|link| link.reason.as_ref());
    format!(
        "{}, {} of {} lowered, {} saved{}",
        kinds.collect::<Vec<_>>().join(", "),
        done().map(|link| u64::from(link.lowered)).sum::<u64>(),
        count(done().map(|link| u64::from(link.units)).sum::<u64>(), "unit", "units"),
        text::duration(done().map(|link| link.time_saved).sum()),
        plainer.map(|reason| format!("; not split: {:.200}", text::reason(reason))).unwrap_or_default(),
    )
}

fn routes(entries: &[&Entry]) -> String {
    let mut routes = BTreeMap::new();
    for entry in entries {
        *routes.entry((entry.failed, Some(entry.route).filter(|_| !entry.failed))).or_insert(0) += 1;
    }
    let routes = routes.iter().map(|((_, route), number)| match route {
        Some(route) => format!("{number} {route}"),
        None => format!("{number} failed"),
    });
    routes.collect::<Vec<_>>().join(", ")
}

fn why_no_link(entries: &[Entry]) -> &'static str {
    let has = |is_wanted: fn(&Reason) -> bool| entries.iter().flat_map(|entry| &entry.reason).any(is_wanted);
    if entries.is_empty() {
        "no clang, flang or lld ran. The build may be up to date, use another compiler, clear LD_PRELOAD \
         (as SCons and Bazel do), or compile in a container or on another host"
    } else if has(|reason| matches!(reason, Reason::FailedBeforeDeviceLink)) {
        "a command failed before it came to one"
    } else if has(|reason| matches!(reason, Reason::NoBitcode)) {
        "the objects hold finished code. For NVIDIA, compile with -foffload-lto"
    } else if has(|reason| !matches!(reason, Reason::LinksNothing)) {
        "no link had relocatable device code, which needs -fgpu-rdc or OpenMP offload. With KILN_COMPILES=1 \
         kiln cuts the compiles"
    } else {
        "the compiler ran, but linked nothing. The build may have stopped early, make only objects and \
         archives, or link with another compiler"
    }
}
