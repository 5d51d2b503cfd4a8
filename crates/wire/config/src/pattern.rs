//! Patterns for kernels' names.

use std::fmt;

use serde::Deserialize;

/// In it, `*` stands for any text.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct KernelPattern(pub String);

impl KernelPattern {
    pub fn covers(&self, name: &str) -> bool {
        let mut pieces = self.0.split('*');
        let Some(rest) = pieces.next().and_then(|first| name.strip_prefix(first)) else { return false };
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        pieces
            .try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1))
            .is_some_and(|r| r.ends_with(last))
    }
}

/// Shown as a list in TOML.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct KernelPatterns(pub Vec<KernelPattern>);

impl KernelPatterns {
    /// A list as TOML writes it, or else one pattern: names hold every other separator.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if text.starts_with('[') {
            return text.parse::<toml::Value>().ok()?.try_into().ok().map(Self);
        }
        Some(Self(vec![KernelPattern(text.into())]))
    }
}

impl fmt::Display for KernelPatterns {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        toml::Value::from(self.0.iter().map(|pattern| pattern.0.as_str()).collect::<Vec<_>>()).fmt(f)
    }
}
