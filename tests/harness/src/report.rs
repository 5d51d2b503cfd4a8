//! The JSON that `KILN_REPORT` names, read as a script would read it.

use std::fs;
use std::path::Path;

use serde::Deserialize;

#[derive(Clone, Debug, Deserialize)]
pub struct Report {
    pub route: String,
    pub reason: String,
    pub units: u32,
    pub lowered: u32,
    pub reused: u32,
    /// The fields that are not named above.
    #[serde(flatten)]
    pub rest: serde_json::Value,
    /// What the link printed.
    #[serde(skip)]
    pub stderr: String,
}

impl Report {
    #[track_caller]
    pub fn read(path: &Path) -> Self {
        let text = fs::read_to_string(path).unwrap_or_else(|error| panic!("no report: {error}"));
        serde_json::from_str(&text).unwrap_or_else(|error| panic!("bad report: {error}\n{text}"))
    }

    #[track_caller]
    pub fn assert_route(&self, route: &str) -> &Self {
        assert_eq!(self.route, route, "reason: {:?}\n{}", self.reason, self.stderr);
        assert_eq!(self.units, self.lowered + self.reused, "the counters disagree");
        self
    }

    /// That of the reason which settled the route.
    pub fn reason_kind(&self) -> String {
        let last = self.rest["detours"].as_array().and_then(|detours| detours.last());
        last.and_then(|detour| detour["reason"]["kind"].as_str()).unwrap_or_default().into()
    }

    #[track_caller]
    pub fn assert_lowered(&self, lowered: u32) -> &Self {
        assert_eq!(self.lowered, lowered, "units lowered, of {}: {}", self.units, self.rest);
        self
    }
}
