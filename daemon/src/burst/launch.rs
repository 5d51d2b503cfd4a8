//! One run of the burst command, and what it says.

use std::collections::VecDeque;
use std::io;
use std::process::{ExitStatus, Stdio};

use kiln_worker::Invitation;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

const LONGEST_LINE: u64 = 16 << 10;
/// A worker's complaint is often followed by its launcher's.
const LAST_LINES: usize = 3;
const LONGEST_QUOTE: usize = 400;

/// Dropping it gives the allocation back, or withdraws the request for one.
pub struct Launch {
    wanted: Option<DropGuard>,
    ending: JoinHandle<String>,
}

impl Launch {
    pub fn start(mut command: Command, invitation: Invitation) -> io::Result<Self> {
        let line = invitation.to_line()?;
        let mut keeper =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        let (output, released) =
            (keeper.stderr.take().ok_or(io::ErrorKind::BrokenPipe)?, CancellationToken::new());
        let wanted = Some(released.clone().drop_guard());
        let ending = tokio::spawn(async move {
            let (status, said) =
                tokio::join!(hold(keeper, line, released), listen(output, &invitation.token));
            let status = status.map_or_else(|error| error.to_string(), |status| status.to_string());
            if said.is_empty() { status } else { format!("{status}: {said}") }
        });
        Ok(Self { wanted, ending })
    }

    pub fn release(&mut self) {
        self.wanted = None;
    }

    pub fn has_ended(&self) -> bool {
        self.ending.is_finished()
    }

    /// Its status and its last words, on one line.
    pub async fn ending(self) -> String {
        drop(self.wanted);
        self.ending.await.unwrap_or_else(|error| error.to_string())
    }
}

async fn hold(mut keeper: Child, invitation: String, released: CancellationToken) -> io::Result<ExitStatus> {
    let mut lifeline = keeper.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
    lifeline.write_all(invitation.as_bytes()).await.ok();
    released.run_until_cancelled(keeper.wait()).await;
    drop(lifeline);
    keeper.wait().await
}

/// Logs each line, and returns the last few. A launcher with a terminal echoes its input, token and all.
async fn listen(output: ChildStderr, token: &str) -> String {
    let (mut output, mut bytes, mut last) = (BufReader::new(output), Vec::new(), VecDeque::new());
    while let Ok(1..) = (&mut output).take(LONGEST_LINE).read_until(b'\n', &mut bytes).await {
        let line = String::from_utf8_lossy(&bytes).replace(token, "***").replace(char::is_control, " ");
        let line = line.trim();
        if !line.is_empty() {
            tracing::info!("the burst command says: {line}");
            last.push_back(line.chars().take(LONGEST_QUOTE).collect::<String>());
            last.drain(..last.len().saturating_sub(LAST_LINES));
        }
        bytes.clear();
    }
    last.make_contiguous().join("; ")
}
