//! Stands between a daemon and its burst command, and ends the command when the daemon lets go.
//!
//! A launcher that waits in a queue reads no input, so it would not notice that the daemon was killed.
//! This process does: the kernel closes its input, however the daemon ends.

use std::ffi::OsString;
use std::io::{self, PipeReader, Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, Stdio};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, Command};
use tokio::sync::oneshot;
use tokio::time::timeout;

use crate::invitation::Input;
use crate::service::termination;

/// For a worker to see its input close and tidy up, so that its job ends as completed.
const TIME_TO_LEAVE: Duration = Duration::from_secs(1);
/// For a launcher to tell a slow scheduler.
const TIME_TO_CANCEL: Duration = Duration::from_secs(30);
/// Something that the command left behind may keep its output open.
const TIME_FOR_LAST_WORDS: Duration = Duration::from_millis(500);

/// Ends with the command's status, as a shell would give it.
pub async fn keep(words: &[OsString]) -> Result<ExitCode> {
    // With no terminal, a launcher that wants a password fails at once.
    rustix::process::setsid().ok();
    let (mut input, terminated) = (Input::open()?, termination()?);
    let invitation = input.first_line().await.context("the daemon sent no invitation")?;
    let (mut launcher, output) = start(words)?;
    let group = launcher.id().and_then(|id| Pid::from_raw(id as i32)).context("the command has no ID")?;
    let relayed = relay(output);

    let mut lifeline = launcher.stdin.take().context("the command has no input")?;
    let run = async {
        // A launcher that takes no input has its own say.
        lifeline.write_all(&invitation).await.ok();
        launcher.wait().await
    };
    tokio::select! {
        _ = run => {}
        () = input.closed() => {}
        () = terminated => {}
    }
    drop(lifeline);
    timeout(TIME_TO_LEAVE, launcher.wait()).await.ok();
    end_group(&mut launcher, group).await;

    let status = launcher.wait().await?;
    timeout(TIME_FOR_LAST_WORDS, relayed).await.ok();
    Ok(ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8))
}

fn start(words: &[OsString]) -> Result<(Child, PipeReader)> {
    let (program, arguments) = words.split_first().context("there is no command")?;
    let (reader, writer) = io::pipe()?;
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(writer.try_clone()?).stderr(writer).process_group(0);
    Ok((command.spawn().with_context(|| format!("cannot start {}", program.display()))?, reader))
}

/// Goes on reading when the daemon is gone, or SIGPIPE would end a launcher as it cancels its request.
fn relay(mut output: PipeReader) -> oneshot::Receiver<()> {
    let (done, relayed) = oneshot::channel();
    thread::spawn(move || {
        let mut buffer = [0; 4096];
        while let Ok(length @ 1..) = output.read(&mut buffer) {
            io::stderr().write_all(&buffer[..length]).ok();
        }
        done.send(()).ok();
    });
    relayed
}

/// The launcher may be a script, which ends before the `srun` that it started has cancelled its job.
async fn end_group(launcher: &mut Child, group: Pid) {
    kill_process_group(group, Signal::TERM).ok();
    let emptied = async {
        launcher.wait().await.ok();
        while test_kill_process_group(group).is_ok() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    if timeout(TIME_TO_CANCEL, emptied).await.is_err() {
        kill_process_group(group, Signal::KILL).ok();
    }
}
