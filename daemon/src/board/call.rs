//! What the daemon saw of one `Link` call.

use std::error::Error;
use std::time::{Duration, SystemTime};

use kiln_digest::Digest;
use kiln_job::{Release, is_crash};
use kiln_proto::v1::link_outcome::Kind as Outcome;
use kiln_proto::{decode_detours, decode_digest, v1};
use kiln_reason::Reason;
use tonic::{Code, Status};

use super::entry::{Entry, EntryId, Failure, Fate, Llvm, bounded_message, bounded_name, described};

/// How long a record may take to arrive.
const RECORDS_DELAY: Duration = Duration::from_secs(1);
const MOST_TARGETS: usize = 256;

pub struct Call {
    pub entry: Entry,
    /// The user's key, and the time by the client's clock. The first release sends neither.
    origin: Option<(Digest, u64)>,
    /// Its targets, by the digests of their IDs. Once it has ended, those whose results the client took.
    targets: Vec<Digest>,
}

impl Call {
    pub fn new(id: EntryId, start: &v1::LinkStart) -> Option<Self> {
        let first = start.links.first()?;
        let targets = || start.links.iter().take(MOST_TARGETS).map(|link| link.target_id.as_str());
        let user = start.origin.as_ref().map(|origin| shown_user(&origin.user, &origin.user_name));
        let llvm = |toolchain| Llvm { toolchain, release: first.release.map(Release) };
        Some(Self {
            entry: Entry {
                llvm: decode_digest(&first.toolchain).ok().map(llvm),
                ..Entry::new(id, &first.output, targets(), &user.unwrap_or_default())
            },
            origin: start.origin.as_ref().map(|origin| (Digest::of(origin.user.as_bytes()), origin.asked)),
            targets: targets().map(|target| Digest::of(target.as_bytes())).collect(),
        })
    }

    pub fn end(&mut self, id: EntryId, end: Result<&v1::LinkEnd, &Status>) {
        let outcomes = end.iter().flat_map(|end| &end.outcomes);
        let outcomes: Vec<_> = outcomes.filter_map(|outcome| outcome.kind.as_ref()).collect();
        // After a crash the client does all the call's links again.
        let crashed = outcomes.iter().any(|outcome| {
            matches!(outcome, Outcome::Failed(failure) if is_crash(failure.exit_code, &failure.diagnostics))
        });
        let mut taken = outcomes.iter().map(|outcome| !crashed && matches!(outcome, Outcome::Linked(_)));
        self.targets.retain(|_| taken.next().unwrap_or_default());

        self.entry.id = id;
        self.entry.duration = self.entry.started.elapsed().unwrap_or_default();
        self.entry.fate = match end {
            Ok(_) => fate_of(&outcomes),
            Err(status) if is_hang_up(status) => Fate::Cancelled,
            Err(status) => Fate::OnClient { reason: bounded_message(status.message()) },
        };
    }

    pub fn served(&self, target: &str) -> bool {
        self.targets.contains(&Digest::of(target.as_bytes()))
    }

    /// Whether it was made while that command ran. `now` is when the record came.
    pub fn is_of(&self, record: &v1::LinkRecord, now: SystemTime) -> bool {
        let is_meanwhile = || match self.origin {
            Some((user, asked)) => user == Digest::of(record.user.as_bytes()) && asked >= record.started,
            None => {
                let age = now.duration_since(self.entry.started).unwrap_or_default();
                age <= Duration::from_micros(record.duration) + RECORDS_DELAY
            }
        };
        self.entry.output == bounded_name(&record.output) && is_meanwhile()
    }
}

/// A status that the daemon made itself has no source.
pub fn is_hang_up(status: &Status) -> bool {
    status.code() == Code::Cancelled || status.source().is_some()
}

/// A client of the first release sends only the key, which is a number and a host.
pub fn shown_user(key: &str, name: &str) -> String {
    if name.is_empty() && !key.is_empty() { format!("user {key}") } else { name.into() }
}

fn fate_of(outcomes: &[&Outcome]) -> Fate {
    let mut fate = Fate::Done;
    for outcome in outcomes {
        match outcome {
            Outcome::Linked(_) => {}
            Outcome::Failed(failure) => {
                return Fate::Failed(Failure::Linker { message: message_of(failure) });
            }
            Outcome::Declined(declined) => {
                let detours = decode_detours(declined.detours.clone(), String::new());
                fate = Fate::OnClient { reason: detours.last().map(described).unwrap_or_default() };
            }
        }
    }
    fate
}

/// Why the link was not split is left out, unless it names the kernel behind a crash: it is not why it failed.
fn message_of(failure: &v1::LinkFailure) -> String {
    let said = String::from_utf8_lossy(&failure.diagnostics);
    let detours = decode_detours(failure.detours.clone(), String::new());
    bounded_message(&match (detours.last(), failure.exit_code) {
        (Some(crash @ Reason::CompilerCrashed { .. }), _) => format!("{}\n{said}", described(crash)),
        _ if !said.trim().is_empty() => said.into(),
        (_, Some(code)) => format!("The linker said nothing, and exited with status {code}."),
        (_, None) => "A signal ended the linker.".into(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(origin: Option<v1::Origin>) -> Call {
        let links = vec![v1::DeviceLink { output: "/app".into(), ..Default::default() }];
        Call::new(EntryId(1), &v1::LinkStart { links, origin, ..Default::default() }).expect("a call")
    }

    fn record(user: &str, output: &str, started: u64) -> v1::LinkRecord {
        let (user, output) = (user.into(), output.into());
        v1::LinkRecord { user, output, started, duration: 5_000_000, ..Default::default() }
    }

    #[test]
    fn a_record_takes_only_its_own_users_calls_since_it_began() {
        let call = call(Some(v1::Origin { user: "1@a".into(), asked: 100, ..Default::default() }));
        let records = [("1@a", "/app", 90), ("2@a", "/app", 90), ("1@a", "/other", 90), ("1@a", "/app", 101)];
        let takes = |(user, output, started)| call.is_of(&record(user, output, started), SystemTime::now());
        assert_eq!(records.map(takes), [true, false, false, false]);
    }

    #[test]
    fn a_released_clients_call_is_known_by_its_output_and_the_daemons_clock() {
        let call = call(None);
        let after = |seconds| call.entry.started + Duration::from_secs(seconds);
        assert_eq!(
            [4, 60].map(|seconds| call.is_of(&record("1@a", "/app", 0), after(seconds))),
            [true, false]
        );
    }
}
