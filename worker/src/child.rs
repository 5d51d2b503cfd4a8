//! The first moments of a job's process.
//!
//! A process can only confine itself, so the worker starts a copy of its own program. The copy
//! arranges to die with the thread that started it, takes on its limits and its sandbox, and then
//! becomes the toolchain's program, a resident, or the reader of a toolchain's files.

use std::convert::Infallible;
use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, ExitCode};

use anyhow::{Context, Result, ensure};
use kiln_job::ToolchainId;
use kiln_toolchain::Installation;
use landlock::{
    ABI, Access, AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr,
    Scope, path_beneath_rules,
};
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Resource, Rlimit, Signal};
use serde::{Deserialize, Serialize};

use crate::{proof_process, resident_process};

/// Begins what a child says when it could not get as far as the toolchain.
pub const FAULT: &str = "kiln-worker could not start a job:";

pub const FLAG: &str = "--child";
pub const SETUP_VARIABLE: &str = "KILN_CHILD_SETUP";
const LANDLOCK: ABI = ABI::V6;
/// What any program needs to load, and to size its threads and its pages.
const SYSTEM: [&str; 8] = [
    "/usr",
    "/bin",
    "/lib",
    "/lib64",
    "/etc/ld.so.cache",
    "/proc/self",
    "/sys/devices/system/cpu",
    "/sys/kernel/mm/transparent_hugepage",
];

#[derive(Serialize, Deserialize)]
pub struct ChildSetup {
    pub parent: u32,
    pub sandbox: Option<Sandbox>,
    pub role: Role,
}

#[derive(Serialize, Deserialize)]
pub struct Sandbox {
    pub readable: Vec<OsString>,
    pub memory: u64,
}

#[derive(Serialize, Deserialize)]
pub enum Role {
    /// lld learns its flavour from the name that it is started under.
    Program {
        path: OsString,
        name: OsString,
        forks: bool,
    },
    Resident {
        library: OsString,
    },
    /// Finds the identity of whichever of these installations has the one expected.
    Proof {
        installations: Vec<Installation>,
        expected: ToolchainId,
    },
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
    let setup: ChildSetup = serde_json::from_str(&env::var(SETUP_VARIABLE)?)?;
    rustix::process::set_parent_process_death_signal(Some(Signal::KILL))?;
    ensure!(std::os::unix::process::parent_id() == setup.parent, "the worker is gone");
    // It would show as "exe" in a list of processes.
    fs::write("/proc/self/comm", "kiln-worker").ok();
    limit(Resource::Core, 0)?;
    if let Some(sandbox) = setup.sandbox {
        limit(Resource::Data, sandbox.memory)?;
        confine(&sandbox.readable)?;
    }
    match setup.role {
        Role::Resident { library } => resident_process::serve(Path::new(&library)),
        Role::Proof { installations, expected } => proof_process::serve(installations, expected),
        Role::Program { path, name, forks } => {
            let mut program = process::Command::new(&path);
            // Without it, the program is started for each command.
            let library = forks.then(forkers_library).and_then(Result::ok);
            program.envs(
                library.iter().map(|file| ("LD_PRELOAD", format!("/proc/self/fd/{}", file.as_raw_fd()))),
            );
            let error = program.arg0(name).args(env::args_os().skip(2)).env_remove(SETUP_VARIABLE).exec();
            Err(error).with_context(|| path.to_string_lossy().into_owned())
        }
    }
}

/// In memory, where neither a sandbox nor a `noexec` mount keeps it from the loader.
fn forkers_library() -> io::Result<File> {
    let mut file = File::from(memfd_create("kiln-forker", MemfdFlags::empty())?);
    file.write_all(include_bytes!(concat!(env!("OUT_DIR"), "/forker.so")))?;
    Ok(file)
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

#[cfg(test)]
mod tests {
    use std::{fs, thread};

    use super::*;

    #[test]
    fn a_confined_allocator_can_tell_whether_there_are_huge_pages() {
        let read = || fs::read("/sys/kernel/mm/transparent_hugepage/enabled").ok();
        // Landlock confines only the thread that asks.
        let confined = thread::spawn(move || {
            confine(&[]).unwrap();
            (read(), fs::read("/etc/passwd").is_err())
        });
        assert_eq!(confined.join().unwrap(), (read(), has_landlock()));
    }
}
