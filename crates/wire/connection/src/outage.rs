//! Word that a farm or a file server did not answer, so that the links after the first don't wait too.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use kiln_config::Config;
use kiln_digest::KeyBuilder;

use crate::ConnectionError;
use crate::place::local_folder;

/// How long a link waits for what an earlier one has found away.
pub const GLANCE: Duration = Duration::from_millis(250);
const REMEMBERED: Duration = Duration::from_secs(300);
const TOLD: &str = "told";

pub struct Outage {
    memo: Option<PathBuf>,
    is_strict: bool,
}

impl Outage {
    /// `url` is empty for `KILN_DIR` itself.
    pub fn of(url: &str, config: &Config) -> Self {
        let key = KeyBuilder::new("outage").text(url).text(&config.dir.to_string_lossy()).finish();
        Self {
            memo: local_folder().map(|folder| folder.join(format!("outage-{key:.16}"))),
            is_strict: config.strict,
        }
    }

    pub fn is_known(&self) -> bool {
        let noted = self.memo.as_ref().and_then(|path| fs::metadata(path).ok()?.modified().ok());
        noted.is_some_and(|time| time.elapsed().is_ok_and(|age| age < REMEMBERED))
    }

    /// Marks `error` if an earlier link has told the user. A strict one fails, which tells of no fallback.
    pub fn note(&self, error: ConnectionError) -> ConnectionError {
        let Some(path) = &self.memo else { return error };
        if self.is_known() && fs::read_to_string(path).is_ok_and(|text| text == TOLD) {
            return ConnectionError::AsBefore(error.into());
        }
        fs::write(path, if self.is_strict { "" } else { TOLD }).ok();
        error
    }

    pub fn end(&self) {
        self.memo.as_ref().map(fs::remove_file);
    }
}
