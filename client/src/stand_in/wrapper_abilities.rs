//! What a `clang-linker-wrapper` can do, by its own account.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use kiln_toolchain::Memory;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Abilities {
    /// Without dashes or values. It hands any other word to the host linker.
    options: Vec<String>,
}

impl Abilities {
    pub fn of(wrapper: &Path, memory: &Memory) -> Result<Self> {
        memory.recall_or(kiln_driver::key("linker wrapper's options", wrapper, &[]).finish(), |watched| {
            watched.add(wrapper);
            let help = Command::new(wrapper).arg("--help-hidden").stdin(Stdio::null()).output();
            let help = help.with_context(|| format!("cannot run {}", wrapper.display()))?.stdout;
            let help = String::from_utf8_lossy(&help);
            let spellings = help.lines().filter_map(|line| line.strip_prefix("  -")?.split(' ').next());
            Ok(Self { options: spellings.map(|spelling| option_name(spelling).to_owned()).collect() })
        })
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|known| known == option)
    }
}

pub fn option_name(word: &str) -> &str {
    word.split_once('=').map_or(word, |(name, _)| name).trim_start_matches('-')
}
