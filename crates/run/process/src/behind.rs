//! Runs a command that the user should be able to treat as if kiln were not in front of it.

use std::io;
use std::process::Command;
use std::thread;

use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process, waitid};
use signal_hook::consts::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithRawSiginfo;

use crate::{Exit, heeded};

/// The `si_code` of a signal from the terminal.
const FROM_KERNEL: i32 = 0x80;

/// The command shares this process's group, terminal and open files, and gets the signals that are sent
/// to this process. It alone decides whether one ends it.
pub fn run_behind(command: &mut Command) -> io::Result<Exit> {
    let passed_on = heeded(&[SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM]);
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(passed_on)?;
    let mut child = command.spawn()?;
    let (id, handle) = (Pid::from_child(&child), signals.handle());
    let pass_on = move || {
        for sent in signals.forever() {
            // A key on the terminal signals the whole group.
            let has_it = sent.si_code == FROM_KERNEL && matches!(sent.si_signo, SIGINT | SIGQUIT);
            if let Some(signal) = Signal::from_named_raw(sent.si_signo).filter(|_| !has_it) {
                let _ = kill_process(id, signal);
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(pass_on);
        // Until it is reaped, its ID can't be another process's.
        let wait = || waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        while matches!(wait(), Err(Errno::INTR)) {}
        handle.close();
    });
    Ok(child.wait()?.into())
}
