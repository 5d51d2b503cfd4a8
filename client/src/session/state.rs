//! What one intercepted command has done so far.

use std::cell::{OnceCell, RefCell};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::SystemTime;
use std::{env, fs};

use kiln_command::Outer;
use kiln_config::Config;
use kiln_connection::{Connection, ConnectionError, LinkRecord};
use kiln_link::{Route, TargetId, TargetReport};
use kiln_process::{self as process, Exit, say};
use kiln_reason::Reason;
use kiln_toolchain::Memory;

use super::account::Account;
use super::{report, trace};
use crate::ledger::Entry;
use crate::passed::Passed;
use crate::text;

/// Set for a link that is not the user's, and so has no budgets, and no place in `kiln explain` or `kiln stats`.
pub const OFF_THE_RECORD: &str = "KILN_OFF_THE_RECORD";

pub struct Session {
    pub config: Config,
    pub memory: Memory,
    /// Absolute. For a stand-in, what the outer command builds.
    output: PathBuf,
    /// The outer kiln's folder, if this process is its stand-in.
    pub(super) outer: Option<PathBuf>,
    pub(super) connection: OnceCell<Result<Connection, ConnectionError>>,
    pub(super) account: RefCell<Account>,
    /// Warnings, which the user's own command would print again.
    held: RefCell<Vec<Held>>,
}

enum Held {
    Text(Vec<u8>),
    Coming(JoinHandle<Vec<u8>>),
}

/// One name for an output, from whichever folder it is named. The file need not exist.
pub fn full_path(output: &Path) -> PathBuf {
    let absolute = std::path::absolute(output).unwrap_or_default();
    let real = || Some(absolute.parent()?.canonicalize().ok()?.join(absolute.file_name()?));
    real().unwrap_or(absolute)
}

/// The report of a wrapped build is that of its last device link, whatever commands follow.
pub(super) fn is_reported(record: &LinkRecord) -> bool {
    record.route != Route::Passthrough || kiln_wrap::folder_of_build().is_none()
}

pub(super) fn note_passed(config: &Config, output: &Path, reason: &Reason) {
    if env::var_os(OFF_THE_RECORD).is_none() && kiln_connection::check_kiln_dir(config).is_ok() {
        Passed::now(output, reason.clone()).leave_in(&config.dir);
    }
}

pub(super) fn save(path: &Path, bytes: &[u8]) {
    if let Err(error) = fs::write(path, bytes) {
        say(format_args!("cannot write {}: {error}", path.display()));
    }
}

impl Session {
    pub fn new(mut config: Config, own_output: &Path) -> Self {
        if env::var_os(OFF_THE_RECORD).is_some() {
            config.budgets.clear();
        }
        let (outer, output) = Outer::get().map(|outer| (outer.folder, outer.output)).unzip();
        if let Some(warning) = config.warning.as_ref().filter(|_| outer.is_none()) {
            say(text::plain(warning));
        }
        kiln_connection::find_jobserver();
        // Without the handler an interrupt still ends the link, only less tidily.
        let _ = process::clean_up_on_interrupt(own_output, kiln_connection::surrender_tokens);
        Self {
            memory: kiln_connection::memory(&config),
            config,
            output: output.unwrap_or_else(|| full_path(own_output)),
            outer,
            connection: OnceCell::new(),
            account: RefCell::new(Account::new()),
            held: RefCell::default(),
        }
    }

    pub fn output(&self) -> &Path {
        &self.output
    }

    /// Keeps `text` back until it is sure that the user's own command won't print it again.
    pub fn hold(&self, text: &[u8]) {
        self.held.borrow_mut().push(Held::Text(text.into()));
    }

    /// The same for a text that takes long to find, which is done while the link goes on.
    pub(super) fn hold_later(&self, find: impl FnOnce() -> Vec<u8> + Clone + Send + 'static) {
        let coming = thread::Builder::new().spawn(find.clone());
        self.held.borrow_mut().push(coming.map_or_else(|_| Held::Text(find()), Held::Coming));
    }

    pub fn show_held(&self) {
        let texts = self.held.take().into_iter().map(|held| match held {
            Held::Text(text) => text,
            Held::Coming(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
        });
        process::show(&texts.collect::<Vec<_>>().concat());
    }

    pub fn forget_held(&self) {
        self.held.take();
    }

    /// Accounts for a device link or compile that was `asked` for at that time.
    pub(super) fn add_report(&self, target: TargetId, mut report: TargetReport, asked: SystemTime) {
        report.spread_time_saved(self.config.jobs);
        self.account.borrow_mut().add(target, report, asked);
    }

    /// For when the device links so far are to be asked for again.
    pub fn forget_targets(&self) {
        self.account.borrow_mut().forget_targets();
    }

    /// Records that kiln failed. A failure in return means that the settings forbid a fallback.
    pub fn fall_back(&self, error: &anyhow::Error) -> Exit {
        let reason = Reason::KilnFailed { error: format!("{error:#}") };
        if self.config.strict || !matches!(error.downcast_ref(), Some(ConnectionError::AsBefore(_))) {
            self.say_once("fallback", &fallback_line(self.config.strict, &reason));
        }
        self.account.borrow_mut().note_route(Route::Fallback, reason);
        if self.config.strict { Exit::FAILURE } else { Exit::SUCCESS }
    }

    /// Records that the toolchain has done a device link without kiln.
    pub fn missed(&self, reason: Reason) -> Exit {
        self.account.borrow_mut().note_route(Route::Fallback, reason.clone());
        if self.config.strict {
            say(fallback_line(true, &reason));
            process::remove_output(&self.output);
            return Exit::FAILURE;
        }
        say(format_args!("{}, so this was the stock link", text::reason(&reason)));
        Exit::SUCCESS
    }

    pub fn passed_through(&self, reason: Reason) {
        self.account.borrow_mut().note_route(Route::Passthrough, reason);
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
        Entry::of(&record).post();
        if let Some(path) = self.config.report.as_ref().filter(|_| is_reported(&record)) {
            save(path, &report::json(&record, &account));
        }
        if let Some(path) = self.config.trace.as_ref().filter(|_| is_reported(&record)) {
            save(path, &trace::json(&record));
        }
        if let Some(reason) =
            record.detours.last().filter(|_| record.route == Route::Passthrough && !record.only_compiles)
        {
            note_passed(&self.config, &self.output, reason);
        }
        if record.route != Route::Passthrough && env::var_os(OFF_THE_RECORD).is_none() {
            // The history serves `kiln explain` and `kiln stats`. No link fails for its sake.
            let connection = match self.connection.into_inner() {
                Some(Err(_)) if self.config.server.is_some() => Connection::open_local_to_ask(&self.config),
                None if record.route == Route::Fallback => Connection::open_local_to_ask(&self.config),
                // Its stand-ins have been answered.
                None if !account.methods.is_empty() => Connection::open_to_record(&self.config),
                connection => connection.unwrap_or_else(|| Connection::open(&self.config)),
            };
            let _ = connection.and_then(|connection| connection.record_link(&record));
        }
    }

    /// A command has a stand-in for each target, and the user needs to hear of a `topic` only once.
    pub(super) fn say_once(&self, topic: &str, message: &str) {
        if self.outer.as_ref().is_none_or(|folder| {
            !fs::File::create_new(folder.join(topic))
                .is_err_and(|error| error.kind() == std::io::ErrorKind::AlreadyExists)
        }) {
            say(message);
        }
    }
}

pub(super) fn fallback_line(strict: bool, reason: &Reason) -> String {
    let reason = text::reason(reason);
    if strict {
        format!("error: {reason} (KILN_STRICT forbids a fallback)")
    } else {
        format!("falling back to the stock link: {reason}")
    }
}
