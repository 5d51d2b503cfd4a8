//! `kiln wrap`: runs a build with kiln before each of its compilers, and sums up its device links.

use std::env;
use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::Result;
use kiln_config::Config;
use kiln_process::{self as process, say};
use kiln_wrap::Wrap;
use tempfile::TempDir;

use crate::ledger::{self, Entry};

pub fn run(program: OsString, arguments: Vec<OsString>) -> ExitCode {
    let mut build = Command::new(program);
    build.args(arguments);
    // Each link reports a bad setting, and falls back.
    let config = Config::load().ok();
    let folder = match cover(&mut build, config.as_ref()) {
        Ok(folder) => folder,
        Err(error)
            if config.map_or(env::var_os("KILN_STRICT") == Some("1".into()), |config| config.strict) =>
        {
            say(format_args!("error: {error:#} (KILN_STRICT forbids a build without kiln)"));
            return ExitCode::FAILURE;
        }
        Err(error) => {
            say(format_args!("{error:#}, so the build runs without kiln"));
            return process::exec(&mut build);
        }
    };
    let exit = match process::run_behind(&mut build) {
        Ok(exit) => exit,
        Err(error) => return process::cannot_start(&build, &error),
    };
    let entries = ledger::read(folder.path());
    drop(folder);
    // This build may be a part of another.
    entries.iter().for_each(Entry::post);
    say(ledger::summary(&entries));
    exit.imitate()
}

fn cover(build: &mut Command, config: Option<&Config>) -> Result<TempDir> {
    let folder = process::temporary_folder()?;
    Wrap::new(folder.path(), config.map(|config| config.dir.as_path()))?.cover(build);
    Ok(folder)
}
