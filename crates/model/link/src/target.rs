//! The GPU that a link is for.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Target {
    pub triple: String,
    pub id: TargetId,
}

/// A processor and its features, such as `gfx90a:xnack+` or `sm_90`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TargetId(pub String);

impl TargetId {
    pub fn processor(&self) -> &str {
        self.0.split_once(':').map_or(&self.0, |(processor, _)| processor)
    }

    /// Whether two IDs name one processor, and disagree on no feature.
    pub fn can_run_together(one: &str, other: &str) -> bool {
        let opposed =
            |a: &str, b: &str| a != b && a.trim_end_matches(['+', '-']) == b.trim_end_matches(['+', '-']);
        one.split(':').next() == other.split(':').next()
            && !one.split(':').any(|a| other.split(':').any(|b| opposed(a, b)))
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}
