//! The `kiln` command.
//!
//! | module | job |
//! | --- | --- |
//! | `cli` | the subcommands |
//! | `intercept` | takes a command that can hold a device link or compile by the best way in |
//! | `follow`, `compile` | do the steps of a link's or a compile's plan without the driver |
//! | `stand_in` | lets the driver run, with kiln in the place of the device linker |
//! | `session` | talks to the daemon, falls back if kiln fails, and accounts for the command |
//! | `passed` | notes the links that kiln lets through |
//! | `wrapped`, `ledger` | run a build with kiln before its compilers, and sum up its commands |
//!
//! # Invariants
//!
//! - `Ok(Exit)` is the toolchain's verdict, good or bad, and `Err` means that kiln failed.
//! - Apart from budgets and `KILN_STRICT`, a failure is that of the user's own command, run in the
//!   user's environment. What a job says of a failed link is never shown.

mod cli;
mod compile;
mod dependency_file;
mod device_links;
mod follow;
mod head_start;
mod intercept;
mod kernels;
mod ledger;
mod passed;
mod session;
mod stand_in;
mod text;
mod wrapped;

use std::env;
use std::process::ExitCode;

use crate::stand_in::Role;
use kiln_command::CommandLine;

pub fn main() -> ExitCode {
    if let Some(status) = kiln_process::play_role() {
        return status;
    }
    if let Some(mut outside) = kiln_wrap::leave() {
        return kiln_process::exec(&mut outside);
    }
    let mut words = env::args_os();
    let own = CommandLine::new(words.next().unwrap_or_default(), words.collect());
    match Role::of(&own) {
        Some(Role::ClampLink) => return cli::clamp_link(&own.arguments, Some(own.program.as_ref())),
        Some(role) => return stand_in::serve(role, &own),
        None => {}
    }
    match own.arguments.split_first() {
        Some((program, arguments)) if !cli::is_subcommand_or_option(program) => {
            intercept::run(&CommandLine::new(program.clone(), arguments.to_vec()))
        }
        _ => cli::run(),
    }
}
