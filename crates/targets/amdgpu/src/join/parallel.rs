//! Works on all parts at once, with a verdict that does not depend on timing.

use kiln_reason::Reason;
use rayon::prelude::*;

/// Of several errors it gives the first in the plan's order, whichever was met first.
pub fn try_all<T: Send>(results: impl ParallelIterator<Item = Result<T, Reason>>) -> Result<Vec<T>, Reason> {
    results.collect::<Vec<_>>().into_iter().collect()
}
