//! Starting a daemon that owes nothing to the client that asked for it.
//!
//! A daemon that kept one of the client's descriptors would keep a pipe of the build open, and make
//! or the CI runner would wait on it for as long as the daemon lived. So the client runs
//! `kilnd --detach`, which sheds them, starts the real daemon, passes on its one line of news, and
//! exits.

use std::env;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use kiln_config::Config;

pub const READY: &str = "ready";

/// A log that has grown past this is set aside, in place of the one before it.
const LOG_SIZE: u64 = 4 << 20;

pub fn start(config: &Config) -> Result<()> {
    close_fds::set_fds_cloexec(3, &[]);
    let path = config.log_file();
    if fs::metadata(&path).is_ok_and(|log| log.len() > LOG_SIZE) {
        fs::rename(&path, path.with_extension("log.old"))?;
    }
    let log = File::options().append(true).create(true).open(&path);
    let log = log.with_context(|| format!("cannot write {}", path.display()))?;

    let mut command = Command::new(env::current_exe()?);
    let mut daemon =
        command.arg("--on-demand").stdin(Stdio::null()).stdout(Stdio::piped()).stderr(log).spawn()?;
    let mut news = String::new();
    BufReader::new(daemon.stdout.take().context("no pipe to the daemon")?).read_line(&mut news)?;
    match news.trim() {
        READY => Ok(()),
        "" => bail!("it ended with {}; see {}", daemon.wait()?, path.display()),
        problem => bail!("{problem}"),
    }
}

/// The starter may be gone, as after Ctrl-C, and the daemon is still of use.
pub fn report(news: &str) {
    writeln!(io::stdout(), "{news}").ok();
}
