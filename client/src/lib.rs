//! The `kiln` command.
//!
//! | module | job |
//! | --- | --- |
//! | `command` | reads a command line, and decides cheaply whether it can hold a device link |
//! | `intercept` | takes such a command by the best way in, and falls back if kiln fails |
//! | `driver` | learns the steps of a link from clang, and does them natively |
//! | `stand_in` | lets the driver run, with kiln in the place of the device linker |
//! | `linker` | turns a device linker's arguments into a device link |
//! | `session` | talks to the daemon, and accounts for the command |
//! | `cli` | the subcommands |
//!
//! Throughout, `Ok(Exit)` is the toolchain's verdict, good or bad, and `Err` means that kiln failed.

mod cli;
mod command;
mod dependency_file;
mod driver;
mod intercept;
mod linker;
mod process;
mod session;
mod stand_in;

use std::env;
use std::process::ExitCode;

use crate::command::CommandLine;
use crate::stand_in::Role;

pub fn main() -> ExitCode {
    let mut words = env::args_os();
    let own = CommandLine::new(words.next().unwrap_or_default(), words.collect());
    if let Some(role) = Role::of(&own) {
        return stand_in::serve(role, &own);
    }
    match own.arguments.split_first() {
        Some((program, arguments)) if !cli::is_subcommand_or_option(program) => {
            intercept::run(&CommandLine::new(program.clone(), arguments.to_vec()))
        }
        _ => cli::run(),
    }
}
