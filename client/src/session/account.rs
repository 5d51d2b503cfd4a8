//! What became of a command's device links.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use kiln_connection::{LinkRecord, Verification};
use kiln_job::Method;
use kiln_link::{Route, TargetId, TargetReport};
use kiln_reason::{Detours, GivenUp, Reason};
use serde::{Deserialize, Serialize};

const EXTENSION: &str = "account";

#[derive(Serialize, Deserialize)]
pub struct Account {
    started: SystemTime,
    targets: Vec<(TargetId, TargetReport)>,
    /// Routes that belong to no one target.
    routes: Vec<(Route, Detours)>,
    pub notes: Vec<String>,
    /// The method that was asked for, for each target.
    pub methods: BTreeMap<TargetId, Method>,
    pub failed: bool,
    pub only_compiles: bool,
    /// A stand-in has none.
    #[serde(skip)]
    pub verification: Option<Verification>,
}

impl Account {
    pub fn new() -> Self {
        Self {
            started: SystemTime::now(),
            targets: Vec::new(),
            routes: Vec::new(),
            notes: Vec::new(),
            methods: BTreeMap::new(),
            failed: false,
            only_compiles: false,
            verification: None,
        }
    }

    pub fn note_route(&mut self, route: Route, reason: Reason) {
        self.routes.push((route, Detours::one(GivenUp::Kiln, reason)));
    }

    pub fn forget_targets(&mut self) {
        self.targets.clear();
    }

    /// The report's times count from `started`, and from now on from the start of the command.
    pub fn add(&mut self, target: TargetId, mut report: TargetReport, started: SystemTime) {
        let delay = started.duration_since(self.started).unwrap_or_default();
        let units = report.unit_reports.iter_mut().map(|unit| &mut unit.timing);
        for timing in units.chain(&mut report.stages) {
            timing.start += delay;
        }
        // The new driver's compile ends in a device link, of the same kernels.
        let is_its_end =
            |(id, _): &(TargetId, _)| self.only_compiles && report.source.is_none() && *id == target;
        match self.targets.iter().position(is_its_end) {
            Some(place) => self.targets[place].1 = self.targets[place].1.clone().followed_by(report),
            None => self.targets.push((target, report)),
        }
    }

    pub fn leave_in(&self, folder: &Path) {
        let path = folder.join(std::process::id().to_string()).with_extension(EXTENSION);
        // A lost account shows as a stand-in that never ran.
        let _ = serde_json::to_vec(self).map(|json| fs::write(path, json));
    }

    pub fn collect(&mut self, folder: &Path) -> bool {
        let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
        let files = files.filter(|path| path.extension().is_some_and(|extension| extension == EXTENSION));
        let accounts: Vec<Self> =
            files.filter_map(|path| serde_json::from_slice(&fs::read(path).ok()?).ok()).collect();
        let any = !accounts.is_empty();
        for account in accounts {
            for (target, report) in account.targets {
                self.add(target, report, account.started);
            }
            self.routes.extend(account.routes);
            self.notes.extend(account.notes);
            self.methods.extend(account.methods);
        }
        self.targets.sort_by(|(one, _), (other, _)| one.cmp(other));
        any
    }

    /// The command's route is the worst of any of its parts.
    pub fn record(&self, output: &Path) -> LinkRecord {
        let of_targets = self.targets.iter().map(|(_, report)| (report.route, &report.detours));
        let routes = self.routes.iter().map(|(route, detours)| (*route, detours)).chain(of_targets);
        let otherwise =
            if self.failed { Reason::FailedBeforeDeviceLink } else { Reason::NoDeviceLinkPlanned };
        let otherwise = Detours::one(GivenUp::Kiln, otherwise);
        let worst = routes.rev().max_by_key(|&(route, detours)| (route, !detours.is_empty()));
        let (route, detours) = worst.unwrap_or((Route::Passthrough, &otherwise));
        LinkRecord {
            output: output.to_string_lossy().into_owned(),
            route,
            detours: detours.clone(),
            started: self.started,
            duration: self.started.elapsed().unwrap_or_default(),
            failed: self.failed,
            only_compiles: self.only_compiles,
            verification: self.verification,
            targets: if route == Route::Fallback { Vec::new() } else { self.targets.clone() },
        }
    }
}

/// The report of a link that was one run of the stock linker.
pub fn single_run(route: Route, detours: Detours) -> TargetReport {
    let units = u32::from(route == Route::Whole);
    TargetReport {
        source: None,
        route,
        detours,
        units,
        lowered: units,
        time_saved: Duration::ZERO,
        reuse: Default::default(),
        unit_reports: Vec::new(),
        stages: Vec::new(),
        reproducer: None,
    }
}
