//! `kiln wrap`: runs a build with kiln before each of its compilers, and sums up its device links.

use std::process::ExitCode;

use kiln_command::CommandLine;
use kiln_config::Config;
use kiln_process::{self as process, say};

use crate::{ledger, wrapped};

pub fn run(build: CommandLine) -> ExitCode {
    // Each link reports a bad setting, and falls back.
    let config = Config::load().ok();
    let (exit, entries) = match wrapped::run(&build, config.as_ref()) {
        Ok(ended) => ended,
        Err(error) if config.map_or_else(Config::asks_for_strict, |config| config.strict) => {
            say(format_args!("error: {error:#} (KILN_STRICT forbids a build without kiln)"));
            return ExitCode::FAILURE;
        }
        Err(error) => {
            say(format_args!("{error:#}, so the build runs without kiln"));
            return process::exec(&mut build.command());
        }
    };
    say(ledger::summary(&entries));
    exit.imitate()
}
