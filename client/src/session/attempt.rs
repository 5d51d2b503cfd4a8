//! The two ways in which a command ends: kiln attempts its link, or lets it through.

use std::env;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::process::{Command, ExitCode};

use anyhow::{Result, anyhow};
use kiln_command::Outer;
use kiln_config::Config;
use kiln_link::Route;
use kiln_process::{self as process, Exit, say};
use kiln_reason::Reason;

use super::account::Account;
use super::report;
use super::state::{Session, fallback_line, full_path, is_reported, note_passed, save};
use super::turn::wait_for_turn;
use crate::ledger::Entry;

/// Does a link. If kiln itself fails in any way, runs the `original` command instead.
pub fn attempt(
    output: &Path,
    original: &mut Command,
    link: impl FnOnce(&Session) -> Result<Exit>,
) -> ExitCode {
    let session = match Config::load() {
        Ok(config) => Session::new(config, output),
        Err(error) => {
            let reason = Reason::BadSetting { error: error.to_string() };
            let strict = Config::asks_for_strict();
            say(fallback_line(strict, &reason));
            report_without_settings(Route::Fallback, reason);
            return if strict { ExitCode::FAILURE } else { become_original(original) };
        }
    };
    let stock = session.link_stock(original);
    let verdict = panic::catch_unwind(AssertUnwindSafe(|| link(&session)));
    process::yield_to_interrupt();
    match verdict.unwrap_or_else(|_| Err(anyhow!("kiln has a bug: please report it"))) {
        Ok(exit) => {
            let exit = stock.filter(|_| !exit.failed()).map_or(exit, |stock| session.verify(stock));
            end(session, exit)
        }
        Err(error) if session.fall_back(&error).failed() => end(session, Exit::FAILURE),
        Err(_) => run_original(session, original),
    }
}

/// Runs a command that has no device link. Kernels that were compiled into its `output` still have budgets.
pub fn pass_through(command: &mut Command, reason: Reason, output: Option<&Path>) -> ExitCode {
    if Outer::get().is_some() {
        return process::exec(command);
    }
    if let Some(output) = output
        && let Ok(config) = Config::load()
    {
        if !config.budgets.is_empty() {
            let session = Session::new(config, output);
            session.passed_through(reason);
            return run_original(session, command);
        }
        note_passed(&config, &full_path(output), &reason);
    }
    report_without_settings(Route::Passthrough, reason);
    process::exec(command)
}

/// Ends a wrapper round the compiler. The kiln before that compiler has reported, if it had anything to do.
pub fn end_wrapper(exit: Exit, entries: &[Entry]) -> ExitCode {
    if !entries.iter().any(Entry::is_served) {
        report_without_settings(Route::Passthrough, Reason::NoDeviceCompile);
    }
    exit.imitate()
}

fn end(session: Session, exit: Exit) -> ExitCode {
    let exit = if exit.failed() { exit } else { session.check_output() };
    session.finish(exit);
    exit.imitate()
}

fn run_original(session: Session, original: &mut Command) -> ExitCode {
    if session.has_output_to_check()
        && let Ok(exit) = process::run(original)
    {
        return end(session, exit);
    }
    session.finish(Exit::SUCCESS);
    become_original(original)
}

fn become_original(original: &mut Command) -> ExitCode {
    // A process that became the command would give up its turn.
    match wait_for_turn().and_then(|_turn| process::run(original).ok()) {
        Some(exit) => exit.imitate(),
        None => process::exec(original),
    }
}

/// Reading the settings is too slow for a compile, and impossible when they are broken.
fn report_without_settings(route: Route, reason: Reason) {
    let mut account = Account::new();
    account.note_route(route, reason);
    let record = account.record(Path::new(""));
    Entry::of(&record).post();
    if let Some(path) = env::var_os("KILN_REPORT").filter(|path| !path.is_empty() && is_reported(&record)) {
        save(path.as_ref(), &report::json(&record, &account));
    }
}
