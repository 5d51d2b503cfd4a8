//! One of LLVM's programs, loaded once, that runs each command in a fresh copy of itself: see `forker.c`.

#[cfg(test)]
mod tests;

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use kiln_job::Tool;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::launcher::{Child, Launcher};
use crate::scratch::Workplace;

pub struct Forker {
    socket: UnixStream,
    process: Child,
    goes_on: bool,
}

impl Forker {
    /// `None` if the program has to be started for each command, as one that is linked with a static C library does.
    /// What it printed is then in the log.
    pub async fn start(tool: Tool, launcher: &Launcher<'_>, place: &Workplace) -> io::Result<Option<Self>> {
        let is_known =
            matches!(tool, Tool::Lld | Tool::LlvmAs | Tool::LlvmDis | Tool::Opt | Tool::NvlinkWrapper);
        let Some(command) = launcher.forker(tool).filter(|_| is_known) else { return Ok(None) };
        Self::spawn(command, place).await
    }

    async fn spawn(command: Command, place: &Workplace) -> io::Result<Option<Self>> {
        let (mut process, mut socket) = Child::spawn_with_socket(command, place)?;
        match socket.read_u8().await {
            Ok(_) => Ok(Some(Self { socket, process, goes_on: true })),
            Err(_) => process.wait().await.map(|_| None),
        }
    }

    /// It has something to say only if it, or the copy that waits for a command, has been killed.
    pub fn is_waiting(&self) -> bool {
        self.socket.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// Whether it takes another command.
    pub fn goes_on(&self) -> bool {
        self.goes_on
    }

    pub async fn run(&mut self, args: &[String]) -> io::Result<ExitStatus> {
        if args.iter().any(|arg| arg.contains('\0')) {
            return Err(io::Error::other("an argument holds a zero byte"));
        }
        let words: Vec<u8> = args.iter().flat_map(|arg| arg.bytes().chain([0])).collect();
        self.socket.write_all(&[&(words.len() as u32).to_ne_bytes()[..], &words].concat()).await?;
        let mut report = [0; 2 * size_of::<i32>()];
        if let Err(error) = self.socket.read_exact(&mut report).await {
            self.goes_on = false;
            // When memory runs out, the kernel kills all that share the copy's. Before Linux 5.16, so does a crash.
            let status = self.process.wait().await?;
            return if status.signal().is_some() { Ok(status) } else { Err(error) };
        }
        let [a, b, c, d, goes_on @ ..] = report;
        self.goes_on = i32::from_ne_bytes(goes_on) != 0;
        Ok(ExitStatus::from_raw(i32::from_ne_bytes([a, b, c, d])))
    }
}
