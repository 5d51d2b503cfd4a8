//! Runs a command that the user should be able to treat as if kiln were not in front of it.
//!
//! The command shares kiln's process group, terminal and open files. kiln starts itself in two small roles
//! to hide the rest:
//!
//! - The *starter* asks to be killed if kiln is, and becomes the command.
//! - The *witness* ends at any signal. One that reaches it too was sent to the whole group, as a terminal's
//!   is, so the command has it already. kiln passes on only the others.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use std::{env, io, thread};

use rustix::io::Errno;
use rustix::process::{self as system, Pid, Signal, WaitId, WaitIdOptions};
use signal_hook::consts::{SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::flag;
use signal_hook::iterator::Signals;

use crate::{Exit, exec, heeded};

/// Neither has "kiln" in it: `pkill kiln` is not a signal to the group.
const STARTER: &str = "wrapped-build-starter";
const WITNESS: &str = "wrapped-build-witness";
const PASSED_ON: [i32; 7] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM];
/// The witness has this long to end.
const PATIENCE: Duration = Duration::from_millis(100);
const POLLS: u32 = 50;

/// The command alone decides whether a signal ends it. An error means that it has not started.
pub fn run_behind(command: &Command) -> io::Result<Exit> {
    let mut signals = Signals::new(heeded(&PASSED_ON))?;
    // While it is ignored, the kernel keeps no child's status.
    flag::register(SIGCHLD, Arc::default())?;
    let mut witness = start_witness().ok();
    let mut starter = in_role(STARTER);
    for (name, value) in command.get_envs() {
        match value {
            Some(value) => starter.env(name, value),
            None => starter.env_remove(name),
        };
    }
    let mut child = starter.arg(command.get_program()).args(command.get_args()).spawn()?;
    let (id, handle) = (Pid::from_child(&child), signals.handle());
    let pass_on = || {
        for signal in signals.forever().filter_map(Signal::from_named_raw) {
            let was_for_group = witness.as_mut().is_some_and(ends_soon);
            if was_for_group {
                witness = start_witness().ok();
            }
            if !was_for_group || system::getpgid(Some(id)) != Ok(system::getpgrp()) {
                let _ = system::kill_process(id, signal);
            }
        }
    };
    thread::scope(|scope| {
        scope.spawn(pass_on);
        // Until it is reaped, its ID can't be another process's.
        let wait = || system::waitid(WaitId::Pid(id), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT);
        while matches!(wait(), Err(Errno::INTR)) {}
        handle.close();
    });
    // This closes its input, which ends it.
    let _ = witness.as_mut().map(Child::wait);
    Ok(child.wait().map_or(Exit::FAILURE, Exit::from))
}

/// `None` unless this process was started by [`run_behind`].
pub fn play_role() -> Option<ExitCode> {
    let mut words = env::args_os();
    match words.next()?.to_str()? {
        STARTER => {
            let _ = system::set_parent_process_death_signal(Some(Signal::KILL));
            Some(exec(Command::new(words.next()?).args(words)))
        }
        WITNESS => {
            // By its default action, SIGQUIT would leave a core file.
            let _ = flag::register_conditional_shutdown(SIGQUIT, 0, Arc::new(AtomicBool::new(true)));
            let _ = io::copy(&mut io::stdin(), &mut io::sink());
            Some(ExitCode::SUCCESS)
        }
        _ => None,
    }
}

fn in_role(role: &str) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0(role);
    command
}

fn start_witness() -> io::Result<Child> {
    in_role(WITNESS).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

fn ends_soon(witness: &mut Child) -> bool {
    (0..POLLS).any(|_| {
        thread::sleep(PATIENCE / POLLS);
        matches!(witness.try_wait(), Ok(Some(_)))
    })
}
