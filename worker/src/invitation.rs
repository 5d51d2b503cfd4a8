//! What a daemon tells a worker that it starts on another host.
//!
//! It is one line on the worker's standard input, which launchers pass on and `ps` does not show. The
//! input then stays open for as long as the daemon wants the worker.

use std::io::{self, BufRead, Read};
use std::thread;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

const RELEASE: &str = env!("CARGO_PKG_VERSION");
const LONGEST_LINE: u64 = 1 << 20;

/// It has no `Debug`, so that no log can show its token.
#[derive(Serialize, Deserialize)]
pub struct Invitation {
    pub token: String,
    /// To be tried in turn.
    pub urls: Vec<String>,
    /// The only one to trust, as PEM.
    pub certificate: String,
    release: String,
}

impl Invitation {
    pub fn new(token: String, urls: Vec<String>, certificate: String) -> Self {
        Self { token, urls, certificate, release: RELEASE.into() }
    }

    pub fn to_line(&self) -> io::Result<String> {
        Ok(serde_json::to_string(self)? + "\n")
    }

    pub(crate) fn from_line(line: &[u8]) -> Result<Self> {
        // The parser's error might quote the token.
        let invitation: Self = serde_json::from_slice(line).ok().context("its input is no invitation")?;
        let theirs = &invitation.release;
        ensure!(theirs == RELEASE, "it is of release {RELEASE}, and the daemon of {theirs}; run `kiln stop`");
        Ok(invitation)
    }
}

/// This process's standard input. A thread of its own reads it, which nothing waits for at the exit.
pub struct Input(mpsc::Receiver<Vec<u8>>);

impl Input {
    pub fn open() -> io::Result<Self> {
        let (sender, receiver) = mpsc::channel(1);
        thread::Builder::new().spawn(move || {
            let (mut input, mut line) = (io::stdin().lock(), Vec::new());
            if (&mut input).take(LONGEST_LINE).read_until(b'\n', &mut line).is_ok_and(|length| length > 0) {
                sender.blocking_send(line).ok();
                io::copy(&mut input, &mut io::sink()).ok();
            }
        })?;
        Ok(Self(receiver))
    }

    pub async fn first_line(&mut self) -> Option<Vec<u8>> {
        self.0.recv().await
    }

    pub async fn closed(&mut self) {
        while self.0.recv().await.is_some() {}
    }
}
