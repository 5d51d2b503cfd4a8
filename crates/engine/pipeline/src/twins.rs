//! Units with equal code have one job. Only one of them costs time, or saves any.

use std::time::Duration;

use foldhash::HashSet;
use kiln_digest::Digest;
use kiln_link::{Reuse, UnitReport};

/// Leaves the time of each job with one unit. `jobs` has each unit's last, and `ran` all that this link ran.
pub fn discount(units: &mut [UnitReport], jobs: &[Digest], mut ran: HashSet<Digest>) -> Reuse {
    let reused = || units.iter().zip(jobs).filter(|(unit, _)| unit.cause.is_none());
    let twins = reused().filter(|(_, job)| ran.contains(job)).count() as u32;
    let mut longest = Duration::ZERO;
    for (unit, &job) in units.iter_mut().zip(jobs).filter(|(unit, _)| unit.cause.is_none()) {
        if !ran.insert(job) {
            unit.timing.duration = Duration::ZERO;
        }
        longest = longest.max(unit.timing.duration);
    }
    Reuse { twins, longest }
}
