//! Child processes and temporary folders, and what becomes of them when the user interrupts.
//!
//! On SIGINT, SIGTERM or SIGHUP a thread passes the signal to the running children, removes the
//! temporary folders and an output that was being written, gives back the jobserver's tokens, and
//! ends the process with that signal. The daemon sees the connection close, and cancels the jobs
//! that nobody else waits for.
//!
//! # Invariants
//!
//! - No command goes through a shell.
//! - An [`Exit`] is a program's own verdict. An error means that kiln could not run it.

mod behind;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::thread;

use anyhow::{Context, Result};
use kiln_offload::response_file;
use kiln_toolchain::Watched;
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;
use tempfile::TempDir;

pub use behind::{play_role, run_behind};

/// How one of the toolchain's programs ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

impl Exit {
    pub const SUCCESS: Self = Self::Code(0);
    pub const FAILURE: Self = Self::Code(1);

    pub fn failed(self) -> bool {
        self != Self::SUCCESS
    }

    /// Ends this process in the same way, so that its parent sees what it would have seen.
    pub fn imitate(self) -> ExitCode {
        match self {
            Self::Code(code) => ExitCode::from(code as u8),
            Self::Signal(signal) => {
                let _ = emulate_default_handler(signal);
                ExitCode::FAILURE
            }
        }
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        status.signal().map_or(Self::Code(status.code().unwrap_or(1)), Self::Signal)
    }
}

/// In the C library's words, for the signals that end a compiler.
pub fn describe_signal(number: i32) -> String {
    match Signal::from_named_raw(number) {
        Some(Signal::SEGV) => "Segmentation fault".into(),
        Some(Signal::ABORT) => "Aborted".into(),
        Some(Signal::KILL) => "Killed".into(),
        Some(Signal::TERM) => "Terminated".into(),
        Some(Signal::ILL) => "Illegal instruction".into(),
        Some(Signal::TRAP) => "Trace/breakpoint trap".into(),
        Some(Signal::BUS) => "Bus error".into(),
        Some(Signal::FPE) => "Floating point exception".into(),
        _ => format!("signal {number}"),
    }
}

struct Leftovers {
    children: Vec<Pid>,
    folders: Vec<PathBuf>,
}

static LEFTOVERS: Mutex<Leftovers> = Mutex::new(Leftovers { children: Vec::new(), folders: Vec::new() });
static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

fn leftovers() -> MutexGuard<'static, Leftovers> {
    LEFTOVERS.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Leftovers {
    fn end_children(&self, signal: Signal) {
        self.children.iter().for_each(|&child| _ = kill_process(child, signal));
        self.children.iter().for_each(|&child| wait_without_reaping(child));
    }
}

/// Until it is reaped, its ID can't become another process's.
fn wait_without_reaping(child: Pid) {
    while let Err(Errno::INTR) = waitid(WaitId::Pid(child), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT) {}
}

/// Ends the programs that [`start_quietly`] has started, and that still run.
pub fn end_children() {
    leftovers().end_children(Signal::KILL);
}

/// From now on an interrupt cleans up, and removes `output` if anything has written to it.
pub fn clean_up_on_interrupt(output: &Path, give_back_tokens: fn()) -> io::Result<()> {
    let heeded = heeded(&[SIGINT, SIGTERM, SIGHUP]);
    let mut signals = Signals::new(&heeded)?;
    for signal in heeded {
        signal_hook::flag::register(signal, INTERRUPTED.clone())?;
    }
    let (output, mut before) = (output.to_owned(), Watched::default());
    before.add(&output);
    thread::Builder::new().spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let leftovers = leftovers();
        Signal::from_named_raw(signal).inspect(|&signal| leftovers.end_children(signal));
        if !before.unchanged() {
            remove_output(&output);
        }
        for folder in &leftovers.folders {
            let _ = fs::remove_dir_all(folder);
        }
        give_back_tokens();
        let _ = emulate_default_handler(signal);
    })?;
    Ok(())
}

/// Those that the parent did not set to be ignored, as `nohup` does.
fn heeded(signals: &[i32]) -> Vec<i32> {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok()).unwrap_or(0);
    signals.iter().copied().filter(|signal| ignored >> (signal - 1) & 1 == 0).collect()
}

/// Leaves alone an output such as `/dev/null`.
pub fn remove_output(output: &Path) {
    if output.is_file() {
        let _ = fs::remove_file(output);
    }
}

/// Replaces the file at once, as lld and clang do, so that a running program keeps the old one.
pub fn write_output(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if path.exists() && !path.is_file() {
        return fs::write(path, bytes);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    // The others are bitcode, and the objects that `-r` makes.
    let is_loadable = bytes.starts_with(b"\x7fELF") && bytes.get(16..18) != Some(&[1, 0]);
    let permissions = fs::Permissions::from_mode(if is_loadable { 0o777 } else { 0o666 });
    let file = tempfile::Builder::new().permissions(permissions).tempfile_in(folder)?;
    fs::write(file.path(), bytes)?;
    Ok(file.into_temp_path().persist(path)?)
}

pub fn temporary_folder() -> Result<TempDir> {
    let mut leftovers = leftovers();
    let folder = tempfile::Builder::new()
        .prefix("kiln-")
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir()
        .context("cannot make a temporary folder")?;
    leftovers.folders.push(folder.path().into());
    Ok(folder)
}

/// Runs one of the toolchain's programs on this process's own streams.
pub fn run(command: &mut Command) -> Result<Exit> {
    run_with(command, None)
}

fn run_with(command: &mut Command, streams: Option<&[File; 2]>) -> Result<Exit> {
    let status = match wait_for(command, streams) {
        Err(error) if error.kind() == io::ErrorKind::ArgumentListTooLong => {
            run_with_response_file(command, streams)
        }
        status => status,
    };
    yield_to_interrupt();
    Ok(status.with_context(|| format!("cannot run {}", command.get_program().display()))?.into())
}

/// What a program wrote to its standard output and error, kept back from the user.
#[derive(Default)]
pub struct Printed {
    pub output: Vec<u8>,
    pub errors: Vec<u8>,
}

impl Printed {
    fn read(streams: [File; 2]) -> io::Result<Self> {
        let [output, errors] = streams.map(|mut file| {
            let mut bytes = Vec::new();
            file.rewind().and_then(|()| file.read_to_end(&mut bytes)).map(|_| bytes)
        });
        Ok(Self { output: output?, errors: errors? })
    }

    pub fn show(&self) {
        let _ = io::stdout().write_all(&self.output).and_then(|()| io::stdout().flush());
        show(&self.errors);
    }
}

/// Runs one of the toolchain's programs, and shows nothing of it.
pub fn run_quietly(mut command: Command) -> Result<(Exit, Printed)> {
    let streams = [tempfile::tempfile()?, tempfile::tempfile()?];
    Ok((run_with(&mut command, Some(&streams))?, Printed::read(streams)?))
}

/// The same, but it returns at once.
pub fn start_quietly(mut command: Command) -> Result<Started> {
    let streams = [tempfile::tempfile()?, tempfile::tempfile()?];
    let child = start(&mut command, Some(&streams));
    Ok(Started {
        child: child.with_context(|| format!("cannot run {}", command.get_program().display()))?,
        streams,
    })
}

pub struct Started {
    child: Child,
    streams: [File; 2],
}

impl Started {
    pub fn wait(self) -> Result<(Exit, Printed)> {
        let status = reap(self.child);
        yield_to_interrupt();
        Ok((status?.into(), Printed::read(self.streams)?))
    }
}

/// If an interrupt has come, whatever has failed since is its doing, and nothing more is to be said.
pub fn yield_to_interrupt() {
    while INTERRUPTED.load(Ordering::SeqCst) {
        thread::park();
    }
}

fn wait_for(command: &mut Command, streams: Option<&[File; 2]>) -> io::Result<ExitStatus> {
    reap(start(command, streams)?)
}

fn start(command: &mut Command, streams: Option<&[File; 2]>) -> io::Result<Child> {
    if let Some([output, errors]) = streams {
        command.stdout(output.try_clone()?).stderr(errors.try_clone()?);
    }
    let mut leftovers = leftovers();
    command.spawn().inspect(|child| leftovers.children.push(Pid::from_child(child)))
}

fn reap(mut child: Child) -> io::Result<ExitStatus> {
    let id = Pid::from_child(&child);
    wait_without_reaping(id);
    leftovers().children.retain(|&other| other != id);
    child.wait()
}

fn run_with_response_file(long: &Command, streams: Option<&[File; 2]>) -> io::Result<ExitStatus> {
    let folder = temporary_folder().map_err(io::Error::other)?;
    let file = folder.path().join("arguments");
    fs::write(&file, response_file::join(&long.get_args().map(Into::into).collect::<Vec<_>>()))?;
    let mut short = Command::new(long.get_program());
    short.arg(OsString::from_iter(["@".as_ref(), file.as_os_str()]));
    wait_for(short.envs(long.get_envs().filter_map(|(name, value)| Some((name, value?)))), streams)
}

/// Becomes the command. Returns only if it can't be started, with the status that a shell gives.
pub fn exec(command: &mut Command) -> ExitCode {
    let error = command.exec();
    say(format_args!("cannot run {}: {error}", command.get_program().display()));
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

/// One line of kiln's own on standard error, whatever the message holds.
pub fn say(message: impl std::fmt::Display) {
    show(own_line(message).as_bytes());
}

pub fn own_line(message: impl std::fmt::Display) -> String {
    format!("kiln: {}\n", message.to_string().replace(char::is_control, " "))
}

/// Writes to standard error. A closed one is no reason to fail a link.
pub fn show(text: &[u8]) {
    let _ = io::stderr().write_all(text);
}
