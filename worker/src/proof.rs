//! Whether a toolchain on the daemon's host is also on this one: at the same paths, with the same bytes.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use kiln_job::{Tool, ToolchainId};
use kiln_proto::{encode_digest, v1};
use kiln_toolchain::{Installation, Toolchain};
use tokio::task::{JoinSet, spawn_blocking};

use crate::child::Role;
use crate::launcher::Launcher;
use crate::runner::Runner;

/// Enough to read an LLVM from a busy file server.
const LONGEST_PROOF: Duration = Duration::from_secs(180);

/// The toolchains that the daemon has told of, and what came of each.
pub struct Proofs<'a> {
    runner: &'a Runner,
    first_hello: v1::Hello,
    under_way: JoinSet<(ToolchainId, Result<Toolchain>)>,
    /// An error says why the worker lacks it.
    verdicts: BTreeMap<ToolchainId, Result<(), String>>,
}

impl<'a> Proofs<'a> {
    pub fn new(runner: &'a Runner, first_hello: v1::Hello) -> Self {
        Self { runner, first_hello, under_way: JoinSet::new(), verdicts: BTreeMap::new() }
    }

    pub fn start(&mut self, described: Toolchain) {
        let described = Arc::new(described);
        self.under_way.spawn(async move {
            let proof = tokio::time::timeout(LONGEST_PROOF, identify_here(&described)).await;
            let proof = proof.context("its files can't be read in time").flatten();
            let linker = described.program(Tool::NvlinkWrapper).or(described.program(Tool::Lld));
            let linker = linker.unwrap_or(Path::new("a linker")).display();
            (described.id(), proof.with_context(|| format!("cannot use {linker}")))
        });
    }

    /// What to tell the daemon when a proof ends. `None` if none is under way.
    pub async fn next_hello(&mut self) -> Option<v1::Hello> {
        let (id, proof) = self.under_way.join_next().await?.ok()?;
        let verdict = proof.map(|toolchain| self.runner.add_toolchain(toolchain));
        self.verdicts.insert(id, verdict.map_err(|error| format!("{error:#}")));
        Some(self.hello())
    }

    /// What to tell the daemon if some toolchain's files have changed since its proof.
    pub fn withdraw_stale(&mut self) -> Option<v1::Hello> {
        let mut proven = self.verdicts.iter_mut().filter(|(_, verdict)| verdict.is_ok());
        let (_, stale) = proven.find(|(id, _)| !self.runner.has_toolchain(**id))?;
        *stale = Err("no longer has a toolchain, since its files changed".into());
        Some(self.hello())
    }

    fn hello(&self) -> v1::Hello {
        let mut hello = self.first_hello.clone();
        for (id, verdict) in &self.verdicts {
            let toolchain = encode_digest(id.0);
            match verdict {
                Ok(()) => hello.toolchains.push(toolchain),
                Err(cause) => hello.lacking.push(v1::LackingToolchain { toolchain, cause: cause.clone() }),
            }
        }
        hello
    }
}

/// The files are read by a child, which has the client's search path for libraries and can be killed.
async fn identify_here(described: &Arc<Toolchain>) -> Result<Toolchain> {
    let toolchain = described.clone();
    let installations = spawn_blocking(move || installations(&toolchain)).await??;
    let role = Role::Proof { installations, expected: described.id() };
    let command = Launcher { toolchain: described, memory_limit: None }.beside_toolchain(role);
    let mut command = command.context("it has no programs")?;
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "reading its files ended with {}: {}", output.status, said.trim());
    postcard::from_bytes::<Result<Toolchain, String>>(&output.stdout)?.map_err(anyhow::Error::msg)
}

/// The ways in which a client may have come by these paths.
fn installations(described: &Toolchain) -> Result<Vec<Installation>> {
    let above = |tool, levels| described.program(tool)?.ancestors().nth(levels);
    if let Some(bin) = above(Tool::NvlinkWrapper, 1) {
        return Ok(vec![Installation::in_folder(bin, above(Tool::Ptxas, 2))?]);
    }
    let (lld, bin) = above(Tool::Lld, 0).zip(above(Tool::Lld, 1)).context("it has no linker")?;
    let mut ways = vec![Installation::of_lld(lld)?];
    ways.extend(Installation::in_folder(bin, None).ok());
    ways.dedup();
    Ok(ways)
}
