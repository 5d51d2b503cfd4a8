//! The burst command's words, folder and variables.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::{env, io};

use kiln_config::{DEFINITIONS, Words};
use tokio::process::Command;

/// Inside a job, Slurm describes that job in variables that `srun` also takes for options.
const OF_SLURM_JOB: [&str; 3] = ["SLURM_", "SLURMD_", "SRUN_"];
/// These say where the cluster is and who pays, so they stay.
const OF_SLURM_SITE: [&str; 8] = [
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTERS",
    "SLURM_JWT",
    "SLURM_ACCOUNT",
    "SLURM_PARTITION",
    "SLURM_QOS",
    "SLURM_RESERVATION",
];

pub struct BurstCommand {
    words: Words,
    worker: PathBuf,
    /// The ways to write the worker's path, of which the first is in use. `srun` takes a word as it is,
    /// and `ssh` gives it to a shell. Only trying tells which kind a launcher is.
    spellings: Vec<OsString>,
    untried_spellings: usize,
}

impl BurstCommand {
    pub fn new(words: Words) -> io::Result<Self> {
        let worker = kiln_connection::sibling_program("kiln-worker")?;
        // The quoted one goes first: where it is wrong it names no file, so nothing else is run.
        let quoted = worker.to_str().map(|path| shell_words::quote(path).into_owned().into());
        let mut spellings: Vec<OsString> = quoted.into_iter().chain([worker.clone().into()]).collect();
        spellings.dedup();
        Ok(Self { words, worker, untried_spellings: spellings.len() - 1, spellings })
    }

    pub fn spelling(&self) -> &OsStr {
        &self.spellings[0]
    }

    pub fn note_worker_came(&mut self, spelling: &OsStr) {
        self.spellings = vec![spelling.into()];
        self.untried_spellings = 0;
    }

    /// A command with this spelling brought no worker. Says whether another is worth trying at once.
    pub fn respell(&mut self, failed: &OsStr) -> bool {
        if failed != self.spelling() {
            return true;
        }
        self.spellings.rotate_left(1);
        self.untried_spellings.checked_sub(1).map(|left| self.untried_spellings = left).is_some()
    }

    /// The launcher runs under a keeper, which ends it when its standard input closes.
    pub fn build(&self) -> Command {
        let mut command = Command::new(&self.worker);
        command.arg("--keep").args(&self.words.0).arg(self.spelling()).arg("--burst");
        // Launchers write files in their folder, and enter it on the node.
        let folder = env::home_dir().filter(|home| home.is_dir()).unwrap_or_else(|| "/".into());
        command.env("PWD", &folder).current_dir(folder);
        let is_in_job = env::var_os("SLURM_JOB_ID").is_some();
        for (name, _) in env::vars_os() {
            if name.to_str().is_some_and(|name| is_withheld(name, is_in_job)) {
                command.env_remove(name);
            }
        }
        command
    }
}

/// The daemon has the variables of whichever command started it, and may outlive that command's job.
fn is_withheld(name: &str, is_in_job: bool) -> bool {
    let is_of_job =
        OF_SLURM_JOB.iter().any(|prefix| name.starts_with(prefix)) && !OF_SLURM_SITE.contains(&name);
    name == "TMPDIR" || is_in_job && is_of_job || DEFINITIONS.iter().any(|setting| setting.variable == name)
}
