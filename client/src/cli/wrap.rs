//! `kiln wrap`: runs a build with kiln before each of its compilers, and sums up its device links.

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result};
use kiln_command::CommandLine;
use kiln_config::Config;
use kiln_process::{self as process, Exit, say};
use kiln_wrap::Wrap;
use tempfile::TempDir;

use crate::ledger::{self, Entry};

pub fn run(build: CommandLine) -> ExitCode {
    // Each link reports a bad setting, and falls back.
    let config = Config::load().ok();
    let (exit, folder) = match run_wrapped(&build, config.as_ref()) {
        Ok(ended) => ended,
        Err(error)
            if config.map_or(env::var_os("KILN_STRICT") == Some("1".into()), |config| config.strict) =>
        {
            say(format_args!("error: {error:#} (KILN_STRICT forbids a build without kiln)"));
            return ExitCode::FAILURE;
        }
        Err(error) => {
            say(format_args!("{error:#}, so the build runs without kiln"));
            return process::exec(&mut build.command());
        }
    };
    let entries = ledger::read(folder.path());
    drop(folder);
    // This build may be a part of another.
    entries.iter().for_each(Entry::post);
    say(ledger::summary(&entries));
    exit.imitate()
}

/// Fails only before the build has started. The folder holds its ledger.
fn run_wrapped(build: &CommandLine, config: Option<&Config>) -> Result<(Exit, TempDir)> {
    let (folder, mut command) = (process::temporary_folder()?, build.command());
    Wrap::new(folder.path(), config.map(|config| config.dir.as_path()))?.cover(&mut command);
    Ok((process::run_behind(&command).context("cannot start the build")?, folder))
}
