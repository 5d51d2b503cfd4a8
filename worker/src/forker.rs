//! One of LLVM's programs, loaded once, that runs each command in a fresh copy of itself: see `forker.c`.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use kiln_job::Tool;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use crate::launcher::{Child, Launcher};
use crate::scratch::Workplace;

pub struct Forker {
    socket: UnixStream,
    _process: Child,
}

impl Forker {
    /// `None` if the program has to be started for each command, as one that is linked with a static C library does.
    /// What it printed is then in the log.
    pub async fn start(tool: Tool, launcher: &Launcher<'_>, place: &Workplace) -> io::Result<Option<Self>> {
        let is_known =
            matches!(tool, Tool::Lld | Tool::LlvmAs | Tool::LlvmDis | Tool::Opt | Tool::NvlinkWrapper);
        let Some(command) = launcher.forker(tool).filter(|_| is_known) else { return Ok(None) };
        let (mut process, mut socket) = Child::spawn_with_socket(command, place)?;
        match socket.read_u8().await {
            Ok(_) => Ok(Some(Self { socket, _process: process })),
            Err(_) => process.wait().await.map(|_| None),
        }
    }

    /// It has something to say only if it, or the copy that waits for a command, has been killed.
    pub fn is_waiting(&self) -> bool {
        self.socket.try_read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }

    /// A failure is its last command.
    pub async fn run(&mut self, args: &[String]) -> io::Result<ExitStatus> {
        if args.iter().any(|arg| arg.contains('\0')) {
            return Err(io::Error::other("an argument holds a zero byte"));
        }
        let words: Vec<u8> = args.iter().flat_map(|arg| arg.bytes().chain([0])).collect();
        self.socket.write_all(&[&(words.len() as u32).to_ne_bytes()[..], &words].concat()).await?;
        let mut status = [0; size_of::<i32>()];
        self.socket.read_exact(&mut status).await?;
        Ok(ExitStatus::from_raw(i32::from_ne_bytes(status)))
    }
}
