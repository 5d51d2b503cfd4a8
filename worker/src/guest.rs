//! A worker on demand, which a daemon has started on another host through its user's burst command.
//!
//! It reads none of the user's settings, which describe the daemon's host. It makes one call, and
//! exits when that ends or its input closes.
//!
//! A launcher may start several tasks, and end them all if one fails. So one that finds no invitation,
//! or finds it taken, says so and exits with success. The daemon notices if none has come.

use std::sync::Arc;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Result, bail};
use kiln_config::{Config, Secret};
use kiln_connection::{ConnectionError, Server, Transport};
use kiln_proto::v1;

use crate::allocation::Allocation;
use crate::blobs;
use crate::invitation::{Input, Invitation};
use crate::runner::Runner;
use crate::scratch::Scratch;
use crate::service::drain_signal;
use crate::session::{self, Standing};

const INVITATION_WAIT: Duration = Duration::from_secs(30);
/// A busy daemon may miss the first try at its address.
const ROUNDS: usize = 2;

pub async fn serve() -> Result<()> {
    let mut input = Input::open()?;
    let Ok(Some(line)) = tokio::time::timeout(INVITATION_WAIT, input.first_line()).await else {
        eprintln!("kiln-worker: it got no input; the burst command must pass its standard input on");
        return Ok(());
    };
    let invitation = Invitation::from_line(&line)?;
    tokio::select! {
        end = work(&invitation) => end,
        () = input.closed() => {
            tracing::info!("leaving, since the standard input has closed");
            Ok(())
        }
    }
}

async fn work(invitation: &Invitation) -> Result<()> {
    // The daemon passes on no TMPDIR, so this one is the node's or the allocation's.
    let own_folder = Some(env::temp_dir()).filter(|folder| folder.is_absolute() && folder.is_dir());
    let scratch = Scratch::on_local_storage(own_folder)?;
    let transport = call(invitation, &scratch).await?;

    let Allocation { name, slots, memory } = Allocation::of_this_process();
    let blob_cache = blobs::default_size(memory);
    let hello = v1::Hello { name, slots: slots.try_into()?, memory, blob_cache, ..Default::default() };
    let runner = Arc::new(Runner::new(scratch, slots, memory, None));
    match session::serve(transport, hello, Standing::Guest, &runner, drain_signal()?).await {
        Ok(()) => {}
        Err(error @ ConnectionError::Denied(_)) => eprintln!("kiln-worker: this task is not needed: {error}"),
        Err(error) => return Err(error.into()),
    }
    Ok(runner.check_scratch()?)
}

/// Whoever else answers at one of the addresses lacks the certificate's key, and never sees the token.
async fn call(invitation: &Invitation, scratch: &Scratch) -> Result<Transport> {
    let folder = scratch.path()?;
    let certificate = folder.join("daemon.pem");
    fs::write(&certificate, &invitation.certificate)?;
    let only_folders = |name: &str| ["HOME", "KILN_DIR"].contains(&name).then(|| folder.clone().into());
    let mut config = Config::from_sources(&only_folders, &folder, None)?;
    (config.ca, config.token) = (Some(certificate), Some(Secret::new(&invitation.token)));

    let mut problems = Vec::new();
    for _ in 0..ROUNDS {
        problems.clear();
        for url in &invitation.urls {
            match async { Server::new(url, &config)?.connect().await }.await {
                Ok(transport) => return Ok(transport),
                Err(problem) => problems.push(problem.to_string()),
            }
        }
    }
    bail!("the daemon is out of reach, so set KILN_BURST_ADDRESS: {}", problems.join("; "))
}
