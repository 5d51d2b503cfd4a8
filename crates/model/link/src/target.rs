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
    /// The processor, with those of the `features` that a runtime picks code by. Each is a list such as
    /// `+xnack,-sramecc`.
    pub fn new(processor: &str, features: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let lists: Vec<_> = features.into_iter().collect();
        let mut id = if processor.is_empty() { "generic" } else { processor }.to_owned();
        for feature in ["sramecc", "xnack"] {
            let settings = lists.iter().flat_map(|list| list.as_ref().split(','));
            if let Some(sign) = settings.filter_map(|setting| setting.strip_suffix(feature)).next_back()
                && !id.contains(feature)
            {
                id = format!("{id}:{feature}{sign}");
            }
        }
        Self(id)
    }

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
