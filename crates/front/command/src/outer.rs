//! How a stand-in learns of the kiln that runs its driver.

use std::env;
use std::path::PathBuf;
use std::process::Command;

const FOLDER: &str = "KILN_STAND_INS";
const OUTPUT: &str = "KILN_STAND_INS_OUTPUT";

pub struct Outer {
    /// That of the stand-ins, where they also leave their accounts.
    pub folder: PathBuf,
    /// What the outer command builds.
    pub output: PathBuf,
}

impl Outer {
    /// `None` unless this process runs under another kiln.
    pub fn get() -> Option<Self> {
        Some(Self { folder: env::var_os(FOLDER)?.into(), output: env::var_os(OUTPUT)?.into() })
    }

    pub fn announce_to(&self, command: &mut Command) {
        command.env(FOLDER, &self.folder).env(OUTPUT, &self.output);
    }
}
