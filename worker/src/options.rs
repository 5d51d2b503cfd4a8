//! The worker's command line.

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use kiln_config::Size;
use kiln_toolchain::{Installation, Memory, Toolchain, ToolchainError};

use crate::service::Logging;

/// Runs jobs for a kiln farm. SIGTERM makes it finish those that it has, and exit.
///
/// Its token and the certificates to trust are settings (KILN_TOKEN, KILN_CA), read from variables
/// or from KILN_CONFIG. Jobs run in folders under KILN_DIR.
#[derive(clap::Parser)]
#[command(name = "kiln-worker", version)]
pub struct WorkerFlags {
    /// The daemon to work for [default: KILN_SERVER]
    #[arg(long, value_name = "URL")]
    pub server: Option<String>,
    #[command(flatten)]
    pub toolchains: Toolchains,
    /// How many jobs run at once [default: KILN_JOBS, or one for each core]
    #[arg(long, value_name = "N")]
    pub slots: Option<NonZeroUsize>,
    /// The memory that its jobs may take together [default: KILN_MEMORY, or three quarters of it]
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Size>,
    /// The memory that one job may take [default: the same]
    #[arg(long, value_name = "SIZE")]
    pub job_memory: Option<Size>,
    /// The memory for inputs that later jobs may need [default: a sixteenth of --memory, up to 2GiB]
    #[arg(long, value_name = "SIZE")]
    pub blob_cache: Option<Size>,
    /// How long one job may run
    #[arg(long, value_name = "TIME", default_value = "6h", value_parser = humantime::parse_duration)]
    pub job_time: Duration,
    /// Its name in logs and timelines [default: the host's]
    #[arg(long)]
    pub name: Option<String>,
    #[command(flatten)]
    pub logging: Logging,
    /// Work for the daemon that listens in this folder, and starts this
    #[arg(long, hide = true, exclusive = true)]
    pub local: Option<PathBuf>,
    /// Work for the daemon whose invitation is on the standard input
    #[arg(long, hide = true, exclusive = true)]
    pub burst: bool,
    /// Run this command for as long as the standard input is open, and pass it the first line
    #[arg(long, hide = true, exclusive = true, num_args = 1.., allow_hyphen_values = true)]
    pub keep: Option<Vec<OsString>>,
}

#[derive(clap::Args)]
pub struct Toolchains {
    /// The bin folder of an LLVM to offer, such as /usr/lib/llvm-19/bin; may be repeated
    #[arg(long = "toolchain", value_name = "BIN")]
    bins: Vec<PathBuf>,
    /// A CUDA installation to offer with each LLVM that can use it; may be repeated
    #[arg(long, value_name = "FOLDER", requires = "bins")]
    cuda: Vec<PathBuf>,
}

impl Toolchains {
    pub fn discover(&self) -> Result<Vec<Toolchain>, ToolchainError> {
        let mut toolchains = Vec::new();
        for bin in &self.bins {
            let has_wrapper = bin.join(kiln_job::Tool::NvlinkWrapper.program_name()).exists();
            let with_cuda = self.cuda.iter().filter(|_| has_wrapper).map(|cuda| Some(cuda.as_path()));
            for cuda in [None].into_iter().chain(with_cuda) {
                let toolchain = Toolchain::identify(Installation::in_folder(bin, cuda)?, &Memory::none())?;
                tracing::info!(id = %toolchain.id(), bin = %bin.display(), cuda = cuda.and_then(Path::to_str), "offering a toolchain");
                toolchains.push(toolchain);
            }
        }
        Ok(toolchains)
    }
}
