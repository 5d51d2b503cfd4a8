//! kiln in the place of one of the driver's own programs.
//!
//! clang looks for its programs in `COMPILER_PATH` first. kiln puts a folder there whose `lld`,
//! `clang-linker-wrapper` and so on are links to itself. That reaches the driver through any
//! wrapper script, which runs once and as it always does. Each stand-in asks the driver that started
//! it for the real program, does that program's job, and leaves its account for the outer kiln.
//!
//! A user can make such a link too, and name it as the device linker. There is then no outer kiln.

pub mod linker_wrapper;
mod real_program;
mod wrapper_lto;

use std::env;
use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::{Context, Result};
use tempfile::TempDir;

pub use real_program::is_kiln;

use crate::command::{CommandLine, Word, folders_in};
use crate::dependency_file::DependencyFile;
use crate::linker::{self, Flavor, Input, Reading};
use crate::process::{self, Exit};
use crate::session::{self, Session};
use crate::{cli, driver};

/// The folder of the stand-ins, where they also leave their accounts.
const FOLDER: &str = "KILN_STAND_INS";
/// What the outer command builds.
const OUTPUT: &str = "KILN_STAND_INS_OUTPUT";
/// A file in that folder, whose lock is the right to run the stock linker.
const TURN: &str = "turn";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Under the name `lld` or `ld.lld`.
    Lld,
    NvlinkWrapper,
    LinkerWrapper,
    Bundler,
    ClampLink,
}

impl Role {
    /// The programs to stand in for. `ld.lld` is not among these, since it may be the host's linker.
    pub const OF_OFFLOADING: &[&str] = &["lld", "clang-linker-wrapper", "clang-offload-bundler"];
    pub const OF_DIRECT_LINKS: &[&str] = &["ld.lld", "clang-nvlink-wrapper"];

    pub fn named(name: &str) -> Option<Self> {
        match name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '-') {
            "lld" | "ld.lld" => Some(Self::Lld),
            "clang-nvlink-wrapper" => Some(Self::NvlinkWrapper),
            "clang-linker-wrapper" => Some(Self::LinkerWrapper),
            "clang-offload-bundler" => Some(Self::Bundler),
            "clamp-link" => Some(Self::ClampLink),
            _ => None,
        }
    }

    /// The role in which this process was started, if not as `kiln`.
    pub fn of(own: &CommandLine) -> Option<Self> {
        // `--ld-path=kiln` starts it under its own name, with a linker's options.
        let first = own.arguments.first();
        let as_linker =
            first.is_some_and(|word| word.starts_with("@") || word.starts_with("-") && own.has("-o"));
        Self::named(own.name()).or(as_linker.then_some(Self::Lld))
    }
}

pub struct StandIns(TempDir);

impl StandIns {
    pub fn new(names: &[&str]) -> Result<Self> {
        let (folder, kiln) = (process::temporary_folder()?, env::current_exe()?);
        for name in names {
            symlink(&kiln, folder.path().join(name)).context("cannot make a stand-in")?;
        }
        Ok(Self(folder))
    }

    /// For stand-ins that kiln has made run at once: their stock links would have run one by one.
    pub fn make_stock_links_take_turns(&self) -> Result<()> {
        fs::write(self.0.path().join(TURN), "").context("cannot write a temporary file")
    }

    /// The turn lasts until the file is dropped. `None` if there is no need to wait.
    pub fn wait_for_turn() -> Option<fs::File> {
        let turn = fs::File::options().write(true).open(Self::outer()?.0.join(TURN)).ok()?;
        turn.lock().ok().map(|()| turn)
    }

    pub fn are_in_place() -> bool {
        Self::outer().is_some()
    }

    /// The outer kiln's folder, and what it builds.
    pub fn outer() -> Option<(PathBuf, PathBuf)> {
        Some((env::var_os(FOLDER)?.into(), env::var_os(OUTPUT)?.into()))
    }

    /// Runs the command. If a device link is `certain`, it is a fault that no stand-in saw one.
    pub fn run(self, session: &Session, command: &mut Command, certain: bool) -> Result<Exit> {
        let folders = [self.0.path().to_owned()].into_iter().chain(folders_in("COMPILER_PATH"));
        command.env("COMPILER_PATH", env::join_paths(folders).context("cannot set COMPILER_PATH")?);
        session.show_held();
        let exit = process::run(command.env(FOLDER, self.0.path()).env(OUTPUT, session.output()))?;
        if session.collect_accounts(self.0.path()) || exit.failed() {
            return Ok(exit);
        }
        let reason = "kiln's stand-in for the device linker never ran";
        Ok(if certain { session.missed(reason) } else { session.passed_through(reason) })
    }
}

/// Does the job of the program under whose name this process was started.
pub fn serve(role: Role, own: &CommandLine) -> ExitCode {
    if role == Role::ClampLink {
        return cli::clamp_link(&own.arguments, Some(own.program.as_ref()));
    }
    if role == Role::Bundler
        && real_program::driver_ends_in_a_final_link()
        && driver::unbundle_to_files(own).unwrap_or(false)
    {
        return ExitCode::SUCCESS;
    }
    match real_program::find(if Role::named(own.name()).is_some() { own.name() } else { "ld.lld" }) {
        Ok(real) => serve_for(role, &CommandLine::new(real, own.arguments.clone())),
        Err(error) => {
            process::say(format_args!("error: {error:#}"));
            ExitCode::from(127)
        }
    }
}

/// Does the job of `real`.
pub fn serve_for(role: Role, real: &CommandLine) -> ExitCode {
    let mut original = real.command();
    let flavor = match role {
        Role::Lld => Some(Flavor::Lld),
        Role::NvlinkWrapper => Some(Flavor::NvlinkWrapper),
        Role::LinkerWrapper => None,
        Role::Bundler if StandIns::are_in_place() => return process::exec(&mut original),
        Role::Bundler | Role::ClampLink => {
            return session::pass_through(&mut original, "the command has no device link");
        }
    };
    let line = match real.expanded() {
        Ok(line) => line,
        Err(error) => return Session::attempt(Path::new("a.out"), &mut original, |_| Err(error.into())),
    };
    if role == Role::Lld && !linker::is_for_amd_gpu(&line) {
        return session::pass_through(&mut original, "the link is for the host");
    }
    Session::attempt(line.output().unwrap_or(Path::new("a.out")), &mut original, |session| match flavor {
        Some(flavor) => link(session, flavor, &line),
        None => linker_wrapper::run(session, &line),
    })
}

fn link(session: &Session, flavor: Flavor, line: &CommandLine) -> Result<Exit> {
    let link = match linker::read(flavor, line, &|path| Input::read(path).map(name_after_source))? {
        Reading::Portable(link) => link,
        Reading::Local(local) => return session.link_locally(&local, &mut line.command()),
    };
    let answer =
        session.link(&[link.request(&session.memory)?])?.pop().context("the daemon did not answer")?;
    session.deliver(answer, line.name(), |code_object| {
        write_executable(&link.output, &code_object)
            .with_context(|| format!("cannot write {}", link.output.display()))?;
        DependencyFile::of(line).map_or(Ok(()), |file| file.write(&link.output, link.paths.iter().cloned()))
    })
}

/// The driver calls the device code of `physics.o` something like `/tmp/physics-gfx90a-1f3a9c.o`.
/// Explanations read better with the user's name.
fn name_after_source(mut input: Input) -> Input {
    if let Input::File(module) = &mut input
        && StandIns::are_in_place()
        && Path::new(&module.name).starts_with(env::temp_dir())
    {
        let name = crate::command::file_name(module.name.as_ref());
        if let Some(end) = ["-amdgcn-", "-nvptx64-", "-gfx"].iter().find_map(|mark| name.rfind(mark)) {
            module.name = format!("{}.o", &name[..end]);
        }
    }
    input
}

/// Replaces the file at once, as lld does, so that a running program keeps the old one.
fn write_executable(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    if path.exists() && !path.is_file() {
        return fs::write(path, bytes);
    }
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let file = tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o777)).tempfile_in(folder)?;
    fs::write(file.path(), bytes)?;
    Ok(file.into_temp_path().persist(path)?)
}
