//! Starting a job's process, and the first moments of that process.
//!
//! A process can only confine itself, so the worker starts a copy of its own program. The copy
//! arranges to die with the thread that started it, takes on its limits and its sandbox, and then
//! becomes the toolchain's program, or a resident.

use std::convert::Infallible;
use std::ffi::OsString;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitCode, ExitStatus, Stdio};
use std::{env, fs, io};

use anyhow::{Context, Result, ensure};
use kiln_job::Tool;
use kiln_toolchain::Toolchain;
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};
use rustix::process::{Pid, Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::resident;

/// Begins what a child says when it could not get as far as the toolchain.
pub const FAULT: &str = "kiln-worker could not start a job:";

const FLAG: &str = "--child";
const PLAN_VARIABLE: &str = "KILN_CHILD_PLAN";
const LANDLOCK: ABI = ABI::V6;
/// What any program needs to load and to size its threads.
const SYSTEM: [&str; 7] =
    ["/usr", "/bin", "/lib", "/lib64", "/etc/ld.so.cache", "/proc/self", "/sys/devices/system/cpu"];

#[derive(Serialize, Deserialize)]
struct Plan {
    parent: u32,
    sandbox: Option<Sandbox>,
    role: Role,
}

#[derive(Serialize, Deserialize)]
struct Sandbox {
    readable: Vec<OsString>,
    memory: u64,
}

#[derive(Serialize, Deserialize)]
enum Role {
    /// lld learns its flavour from the name that it is started under.
    Program {
        path: OsString,
        name: OsString,
    },
    Resident {
        library: OsString,
    },
}

pub struct Launcher<'a> {
    pub toolchain: &'a Toolchain,
    /// On a farm, which also has the sandbox.
    pub memory_limit: Option<u64>,
}

impl Launcher<'_> {
    pub fn program(&self, tool: Tool) -> Option<Command> {
        let model = self.toolchain.command(tool)?;
        let path = Path::new(model.get_program());
        let role = Role::Program { path: path.into(), name: path.with_file_name(tool.program_name()).into() };
        let mut command = self.command(role, &model)?;
        command.args(model.get_args()).stdin(Stdio::null());
        Some(command)
    }

    pub fn resident(&self) -> Option<Command> {
        let model = Tool::ALL.into_iter().find_map(|tool| self.toolchain.command(tool))?;
        self.command(Role::Resident { library: self.toolchain.library()?.into() }, &model)
    }

    /// Of the environment, only what the toolchain asks for reaches a job.
    fn command(&self, role: Role, model: &process::Command) -> Option<Command> {
        let readable = || self.toolchain.files().map(Into::into).collect();
        let sandbox = self.memory_limit.map(|memory| Sandbox { readable: readable(), memory });
        let plan = serde_json::to_string(&Plan { parent: process::id(), sandbox, role }).ok()?;
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("kiln-worker")
            .arg(FLAG)
            .env_clear()
            .env(PLAN_VARIABLE, plan)
            .env("PATH", "/usr/bin:/bin");
        command.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Some(command)
    }
}

/// Dropping it kills the process, and any that it has started.
pub struct Child(tokio::process::Child);

impl Child {
    pub fn spawn(mut command: Command, folder: &Path, log: &File) -> io::Result<Self> {
        command.current_dir(folder).env("TMPDIR", folder).stdout(log.try_clone()?).stderr(log.try_clone()?);
        command.process_group(0).spawn().map(Self)
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait().await
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    pub fn resident_memory(&self) -> Option<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()?)).ok()?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"))?;
        kibibytes.trim().parse().ok().map(|kibibytes: u64| kibibytes << 10)
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        // A child that has been waited for has no ID, so this can't reach a stranger that reuses it.
        if let Some(group) = self.0.id().and_then(|id| Pid::from_raw(id as i32)) {
            rustix::process::kill_process_group(group, Signal::KILL).ok();
        }
    }
}

pub fn has_landlock() -> bool {
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    ruleset.handle_access(AccessFs::from_all(ABI::V1)).and_then(Ruleset::create).is_ok()
}

/// `None` unless this process is a worker's child.
pub fn main() -> Option<ExitCode> {
    env::args_os().nth(1).filter(|flag| flag == FLAG)?;
    let Err(error) = begin();
    eprintln!("{FAULT} {error:#}");
    Some(ExitCode::FAILURE)
}

fn begin() -> Result<Infallible> {
    let plan: Plan = serde_json::from_str(&env::var(PLAN_VARIABLE)?)?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    ensure!(std::os::unix::process::parent_id() == plan.parent, "the worker is gone");
    // It would show as "exe" in a list of processes.
    fs::write("/proc/self/comm", "kiln-worker").ok();
    limit(Resource::Core, 0)?;
    if let Some(sandbox) = plan.sandbox {
        limit(Resource::Data, sandbox.memory)?;
        confine(&sandbox.readable)?;
    }
    match plan.role {
        Role::Resident { library } => resident::serve(Path::new(&library)),
        Role::Program { path, name } => {
            let mut program = process::Command::new(&path);
            let error = program.arg0(name).args(env::args_os().skip(2)).env_remove(PLAN_VARIABLE).exec();
            Err(error).with_context(|| path.to_string_lossy().into_owned())
        }
    }
}

fn limit(resource: Resource, most: u64) -> io::Result<()> {
    let most = Some(rustix::process::getrlimit(resource).maximum.map_or(most, |hard| hard.min(most)));
    Ok(rustix::process::setrlimit(resource, Rlimit { current: most, maximum: most })?)
}

/// Leaves the toolchain to read, the working folder to write, and no TCP, as far as the kernel can.
fn confine(readable: &[OsString]) -> Result<()> {
    let readable = readable.iter().map(Path::new).chain(SYSTEM.map(Path::new));
    let writable = AccessFs::from_all(LANDLOCK) & !(AccessFs::Execute | AccessFs::MakeSym);
    let ruleset = Ruleset::default().handle_access(AccessFs::from_all(LANDLOCK))?;
    let ruleset = ruleset.handle_access(AccessNet::from_all(LANDLOCK))?.scope(Scope::from_all(LANDLOCK))?;
    ruleset
        .create()?
        .add_rules(path_beneath_rules(readable, AccessFs::from_read(LANDLOCK)))?
        .add_rules(path_beneath_rules([".", "/dev/null"], writable))?
        .restrict_self()?;
    Ok(())
}
