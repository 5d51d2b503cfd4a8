//! What a client tells the daemon of a finished command, and gets back from its history.

use std::time::{Duration, SystemTime};

use kiln_link::{Route, TargetId, TargetReport};
use kiln_proto::{Malformed, decode_detours, encode_detours, micros, required, v1};
use kiln_reason::Detours;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LinkRecord {
    /// An absolute path.
    pub output: String,
    /// The worst route of any target.
    pub route: Route,
    pub detours: Detours,
    pub started: SystemTime,
    pub duration: Duration,
    /// The toolchain refused the link.
    pub failed: bool,
    pub targets: Vec<(TargetId, TargetReport)>,
    pub verification: Option<v1::Verification>,
    /// The command links nothing.
    pub only_compiles: bool,
}

impl LinkRecord {
    pub(crate) fn encode(&self, user: String) -> v1::LinkRecord {
        let target = |(id, report): &(TargetId, TargetReport)| v1::TargetRecord {
            target_id: id.0.clone(),
            report: Some(report.into()),
        };
        v1::LinkRecord {
            user,
            output: self.output.clone(),
            route: v1::Route::from(self.route).into(),
            reason: self.detours.to_string(),
            detours: encode_detours(&self.detours),
            started: micros(self.started.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()),
            duration: micros(self.duration),
            failed: self.failed,
            targets: self.targets.iter().map(target).collect(),
            verification: self.verification,
            only_compiles: self.only_compiles,
        }
    }
}

impl TryFrom<v1::LinkRecord> for LinkRecord {
    type Error = Malformed;

    fn try_from(record: v1::LinkRecord) -> Result<Self, Malformed> {
        let target = |target: v1::TargetRecord| {
            Ok((TargetId(target.target_id), required(target.report, "report")?.try_into()?))
        };
        Ok(Self {
            route: record.route().try_into()?,
            output: record.output,
            detours: decode_detours(record.detours, record.reason),
            started: SystemTime::UNIX_EPOCH + Duration::from_micros(record.started),
            duration: Duration::from_micros(record.duration),
            failed: record.failed,
            verification: record.verification,
            only_compiles: record.only_compiles,
            targets: record.targets.into_iter().map(target).collect::<Result<_, Malformed>>()?,
        })
    }
}
