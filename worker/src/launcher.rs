//! Starts a job's process, and ends it.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{self, ExitStatus, Stdio};
use std::sync::Arc;
use std::{fs, io};

use kiln_job::Tool;
use kiln_toolchain::Toolchain;
use rustix::process::{Pid, Signal};
use tokio::net::UnixStream;
use tokio::process::Command;

use crate::child::{ChildSetup, FLAG, Role, SETUP_VARIABLE, Sandbox};
use crate::scratch::Workplace;

/// For a process that runs job after job. Freed pages are kept, which saves faulting them in again, and huge pages
/// save misses in the TLB. The thread's cache stays small: blocks in it are never merged, so a larger one scatters
/// later jobs over the heap.
pub const ALLOCATOR_TUNING: &str = "glibc.malloc.trim_threshold=0x4000000:glibc.malloc.mmap_threshold=0x2000000:\
    glibc.malloc.hugetlb=1:glibc.malloc.top_pad=0x400000";

/// A process with restartable sequences can have no snapshot.
pub fn forkers_tuning() -> String {
    format!("{ALLOCATOR_TUNING}:glibc.pthread.rseq=0")
}

pub struct Launcher<'a> {
    pub toolchain: &'a Arc<Toolchain>,
    /// On a farm, which also has the sandbox.
    pub memory_limit: Option<u64>,
}

impl Launcher<'_> {
    pub fn program(&self, tool: Tool) -> Option<Command> {
        self.tool(tool, false)
    }

    /// A program that ignores the forker's library refuses the option, and ends.
    pub fn forker(&self, tool: Tool) -> Option<Command> {
        let mut command = self.tool(tool, true)?;
        // Or each copy would look up the same symbols again.
        command.arg("--kiln-forker").env("LD_BIND_NOW", "1");
        command.env("GLIBC_TUNABLES", forkers_tuning());
        Some(command)
    }

    fn tool(&self, tool: Tool, forks: bool) -> Option<Command> {
        let model = self.toolchain.command(tool)?;
        let path = Path::new(model.get_program());
        let name = path.with_file_name(tool.program_name()).into();
        let mut command = self.command(Role::Program { path: path.into(), name, forks }, &model)?;
        command.args(model.get_args()).stdin(Stdio::null());
        Some(command)
    }

    pub fn resident(&self) -> Option<Command> {
        let mut command =
            self.beside_toolchain(Role::Resident { library: self.toolchain.library()?.into() })?;
        command.env("GLIBC_TUNABLES", ALLOCATOR_TUNING);
        Some(command)
    }

    /// A process that finds libraries as the toolchain's programs do.
    pub fn beside_toolchain(&self, role: Role) -> Option<Command> {
        self.command(role, &Tool::ALL.into_iter().find_map(|tool| self.toolchain.command(tool))?)
    }

    /// Of the environment, only what the toolchain asks for reaches a job.
    fn command(&self, role: Role, model: &process::Command) -> Option<Command> {
        let readable = || self.toolchain.files().map(Into::into).collect();
        let sandbox = self.memory_limit.map(|memory| Sandbox { readable: readable(), memory });
        let setup = serde_json::to_string(&ChildSetup { parent: process::id(), sandbox, role }).ok()?;
        let mut command = Command::new("/proc/self/exe");
        command
            .arg0("kiln-worker")
            .arg(FLAG)
            .env_clear()
            .env(SETUP_VARIABLE, setup)
            .env("PATH", "/usr/bin:/bin");
        command.envs(model.get_envs().filter_map(|(name, value)| Some((name, value?))));
        Some(command)
    }
}

/// Dropping it kills the process, and any that it has started.
pub struct Child(tokio::process::Child);

impl Child {
    pub fn spawn(mut command: Command, Workplace { folder, log }: &Workplace) -> io::Result<Self> {
        let folder = folder.path();
        command.current_dir(folder).env("TMPDIR", folder).stdout(log.try_clone()?).stderr(log.try_clone()?);
        command.process_group(0).spawn().map(Self)
    }

    /// The socket's other end is its standard input.
    pub fn spawn_with_socket(mut command: Command, place: &Workplace) -> io::Result<(Self, UnixStream)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        command.stdin(OwnedFd::from(theirs));
        Ok((Self::spawn(command, place)?, UnixStream::from_std(ours)?))
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.0.wait().await
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.0.try_wait(), Ok(None))
    }

    /// The files whose code it has mapped, other than its program's. The kernel names the files that
    /// were really opened, and marks one that has been replaced since.
    pub fn mapped_libraries(&self) -> io::Result<Vec<PathBuf>> {
        let folder = PathBuf::from(format!("/proc/{}", self.0.id().ok_or(io::ErrorKind::NotFound)?));
        let (maps, program) = (fs::read(folder.join("maps"))?, fs::read_link(folder.join("exe"))?);
        // "7f00-7f80 r-xp 00000000 08:01 1234    /lib/libz.so.1"
        let file_with_code = |line: &[u8]| {
            line.split(|&byte| byte == b' ').nth(1).filter(|permissions| permissions.contains(&b'x'))?;
            Some(PathBuf::from(OsStr::from_bytes(&line[line.iter().position(|&byte| byte == b'/')?..])))
        };
        let files: BTreeSet<_> = maps.split(|&byte| byte == b'\n').filter_map(file_with_code).collect();
        Ok(files.into_iter().filter(|file| *file != program).collect())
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
