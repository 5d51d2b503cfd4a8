//! What a client tells the daemon of a finished command, and gets back from its history.

use std::env;
use std::time::{Duration, SystemTime};

use kiln_link::{Route, TargetId, TargetReport};
use kiln_proto::{Malformed, decode_detours, encode_detours, micros, required, v1};
use kiln_reason::Detours;

/// Who calls a farm. The local daemon has one user, who needs no name.
#[derive(Default)]
pub(crate) struct User {
    /// Keys the history, so its form must not change.
    pub key: String,
    pub name: String,
}

impl User {
    pub fn current() -> Self {
        let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
        // The variable spares a directory service's round trip, and names a container's user too.
        let name = env::var_os("USER").filter(|name| !name.is_empty()).or_else(uzers::get_current_username);
        Self {
            key: format!("{}@{host}", rustix::process::getuid().as_raw()),
            name: name.map(|name| format!("{}@{host}", name.display())).unwrap_or_default(),
        }
    }

    pub fn origin(&self) -> v1::Origin {
        let asked = micros(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default());
        v1::Origin { user: self.key.clone(), user_name: self.name.clone(), asked }
    }
}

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
    pub(crate) fn encode(&self, user: User, declined: Option<String>) -> v1::LinkRecord {
        let target = |(id, report): &(TargetId, TargetReport)| v1::TargetRecord {
            target_id: id.0.clone(),
            report: Some(report.into()),
        };
        v1::LinkRecord {
            user: user.key,
            user_name: user.name,
            declined,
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
