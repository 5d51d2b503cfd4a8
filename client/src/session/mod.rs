//! One intercepted command: its device links, and the account of them that it leaves.

mod account;
mod device;
mod progress;
mod report;
mod trace;

use std::cell::{OnceCell, RefCell};
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use anyhow::{Result, anyhow};
use kiln_config::Config;
use kiln_connection::{Connection, ConnectionError};
use kiln_link::Route;
use kiln_toolchain::Memory;

use self::account::Account;
pub use self::device::Answer;
use crate::process::{self, Exit, say};
use crate::stand_in::StandIns;

pub struct Session {
    pub config: Config,
    pub memory: Memory,
    /// Absolute. For a stand-in, what the outer command builds.
    output: PathBuf,
    /// The outer kiln's folder, if this process is its stand-in.
    outer: Option<PathBuf>,
    connection: OnceCell<Result<Connection, ConnectionError>>,
    account: RefCell<Account>,
    /// The driver's warnings, which a fallback would print again.
    held: RefCell<Vec<u8>>,
}

/// Becomes a command that has no device link.
pub fn pass_through(command: &mut Command, reason: &str) -> ExitCode {
    if !StandIns::are_in_place() {
        report_without_settings(Route::Passthrough, reason);
    }
    process::exec(command)
}

/// Reading the settings is too slow for a passthrough, and impossible when they are broken.
fn report_without_settings(route: Route, reason: &str) {
    if let Some(path) = env::var_os("KILN_REPORT").filter(|path| !path.is_empty()) {
        let mut account = Account::new();
        account.note_route(route, reason);
        save(path.as_ref(), &report::json(&account.record(Path::new("")), &[]));
    }
}

/// One name for an output, from whichever folder it is named. The file need not exist.
pub fn full_path(output: &Path) -> PathBuf {
    let absolute = std::path::absolute(output).unwrap_or_default();
    let real = || Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
    real().unwrap_or(absolute)
}

fn save(path: &Path, bytes: &[u8]) {
    if let Err(error) = fs::write(path, bytes) {
        say(format_args!("cannot write {}: {error}", path.display()));
    }
}

impl Session {
    pub fn new(config: Config, own_output: &Path) -> Self {
        let (outer, output) = StandIns::outer().unzip();
        // Without the handler an interrupt still ends the link, only less tidily.
        let _ = process::clean_up_on_interrupt(own_output);
        Self {
            memory: Memory::new(&config.dir),
            config,
            output: output.unwrap_or_else(|| full_path(own_output)),
            outer,
            connection: OnceCell::new(),
            account: RefCell::new(Account::new()),
            held: RefCell::default(),
        }
    }

    /// Does a link. If kiln itself fails in any way, becomes the `original` command instead.
    pub fn attempt(
        output: &Path,
        original: &mut Command,
        link: impl FnOnce(&Self) -> Result<Exit>,
    ) -> ExitCode {
        let session = match Config::load() {
            Ok(config) => Self::new(config, output),
            Err(error) => {
                report_without_settings(Route::Fallback, &error.to_string());
                let strict = env::var_os("KILN_STRICT").is_some_and(|value| value == "1");
                say(fallback_line(strict, &error.to_string()));
                return if strict { ExitCode::FAILURE } else { run_original(original) };
            }
        };
        let verdict = panic::catch_unwind(AssertUnwindSafe(|| link(&session)));
        process::yield_to_interrupt();
        let (exit, fall_back) =
            match verdict.unwrap_or_else(|_| Err(anyhow!("kiln has a bug: please report it"))) {
                Ok(exit) => (exit, false),
                Err(error) => {
                    let exit = session.fall_back(&format!("{error:#}"));
                    (exit, !exit.failed())
                }
            };
        session.finish(exit);
        if fall_back { run_original(original) } else { exit.imitate() }
    }

    pub fn output(&self) -> &Path {
        &self.output
    }

    /// Shows `text` as soon as it is sure that kiln does the link.
    pub fn show_once_served(&self, text: &[u8]) {
        self.held.borrow_mut().extend(text);
    }

    pub fn show_held(&self) {
        process::show(&self.held.take());
    }

    /// Records that kiln failed. A failure in return means that the settings forbid a fallback.
    pub fn fall_back(&self, reason: &str) -> Exit {
        self.account.borrow_mut().note_route(Route::Fallback, reason);
        self.say_once("fallback", &fallback_line(self.config.strict, reason));
        if self.config.strict { Exit::FAILURE } else { Exit::SUCCESS }
    }

    /// Records that the toolchain has done a device link without kiln.
    pub fn missed(&self, reason: &str) -> Exit {
        self.account.borrow_mut().note_route(Route::Fallback, reason);
        if self.config.strict {
            say(fallback_line(true, reason));
            process::remove_output(&self.output);
            return Exit::FAILURE;
        }
        say(format_args!("{reason}, so this was the stock link"));
        Exit::SUCCESS
    }

    pub fn passed_through(&self, reason: &str) -> Exit {
        self.account.borrow_mut().note_route(Route::Passthrough, reason);
        Exit::SUCCESS
    }

    /// Takes over the accounts that stand-ins left in `folder`, and says whether there were any.
    pub fn collect_accounts(&self, folder: &Path) -> bool {
        self.account.borrow_mut().collect(folder)
    }

    /// Hands the account to the outer kiln, or else to the user and the daemon.
    pub fn finish(self, exit: Exit) {
        let mut account = self.account.into_inner();
        account.failed = exit.failed();
        if let Some(folder) = &self.outer {
            return account.leave_in(folder);
        }
        let record = account.record(&self.output);
        if let Some(path) = &self.config.report {
            save(path, &report::json(&record, &account.notes));
        }
        if let Some(path) = &self.config.trace {
            save(path, &trace::json(&record));
        }
        if record.route != Route::Passthrough {
            // The history serves `kiln explain` and `kiln stats`. No link fails for its sake.
            let connection = match self.connection.into_inner() {
                Some(Err(_)) if self.config.server.is_some() => Connection::open_local(&self.config),
                None if record.route == Route::Fallback => Connection::open_local(&self.config),
                connection => connection.unwrap_or_else(|| Connection::open(&self.config)),
            };
            let _ = connection.and_then(|connection| connection.record_link(&record));
        }
    }

    /// A command has a stand-in for each target, and the user needs to hear of a `topic` only once.
    fn say_once(&self, topic: &str, message: &str) {
        if self.outer.as_ref().is_none_or(|folder| {
            !fs::File::create_new(folder.join(topic))
                .is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists)
        }) {
            say(message);
        }
    }
}

fn run_original(original: &mut Command) -> ExitCode {
    // A process that became the command would give up its turn.
    match StandIns::wait_for_turn().and_then(|_turn| process::run(original).ok()) {
        Some(exit) => exit.imitate(),
        None => process::exec(original),
    }
}

fn fallback_line(strict: bool, reason: &str) -> String {
    if strict {
        format!("error: {reason} (KILN_STRICT forbids a fallback)")
    } else {
        format!("falling back to the stock link: {reason}")
    }
}
