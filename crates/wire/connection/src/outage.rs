//! Word that a farm did not answer, so that the links after the first don't wait for it too.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use kiln_config::Config;
use kiln_digest::Digest;

use crate::Place;

const REMEMBERED: Duration = Duration::from_secs(300);
const TOLD: &str = "told";

pub struct Outage(Option<PathBuf>);

impl Outage {
    pub fn of(url: &str, config: &Config) -> Self {
        let name = format!("outage-{:.16}", Digest::of(url.as_bytes()));
        Self(Place::create(config).ok().map(|place| place.memo(&name)))
    }

    pub fn is_known(&self) -> bool {
        let noted = self.0.as_ref().and_then(|path| fs::metadata(path).ok()?.modified().ok());
        noted.is_some_and(|time| time.elapsed().is_ok_and(|age| age < REMEMBERED))
    }

    /// Says whether an earlier link has told the user. A strict one fails, which tells of no fallback.
    pub fn note(&self, is_strict: bool) -> bool {
        let Some(path) = &self.0 else { return false };
        let was_told = self.is_known() && fs::read_to_string(path).is_ok_and(|text| text == TOLD);
        if !was_told {
            path.parent().map(fs::create_dir_all);
            fs::write(path, if is_strict { "" } else { TOLD }).ok();
        }
        was_told
    }

    pub fn end(&self) {
        self.0.as_ref().map(fs::remove_file);
    }
}
