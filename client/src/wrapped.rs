//! Runs a command with kiln before each compiler that it starts.

use anyhow::{Context, Result};
use kiln_command::CommandLine;
use kiln_config::Config;
use kiln_process::{self as process, Exit};
use kiln_wrap::Wrap;

use crate::ledger::{self, Entry};

/// Fails only before the command has started. Also returns what its compilers came to.
pub fn run(line: &CommandLine, config: Option<&Config>) -> Result<(Exit, Vec<Entry>)> {
    let (folder, mut command) = (process::temporary_folder()?, line.command());
    Wrap::new(
        folder.path(),
        config
            .filter(|config| kiln_connection::check_kiln_dir(config).is_ok())
            .map(|config| config.dir.as_path()),
    )?
    .cover(&mut command);
    let exit = process::run_behind(&command).context("cannot start the build")?;
    let entries = ledger::read(folder.path());
    // This command may be a part of a wrapped build.
    entries.iter().for_each(Entry::post);
    Ok((exit, entries))
}
