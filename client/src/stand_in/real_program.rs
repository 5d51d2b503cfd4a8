//! Finds the program that a stand-in stands for.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::{CommandExt, parent_id};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result};
use kiln_config::Config;
use kiln_toolchain::Memory;

use kiln_command::{CommandLine, Outer, file_name, folders_in, programs_named};

use super::role::Role;

pub fn is_kiln(program: &Path) -> bool {
    fs::canonicalize(program).is_ok_and(|real| env::current_exe().is_ok_and(|kiln| kiln == real))
}

/// What the driver that started this process would have run; else the one in `KILN_LLVM`, or on `PATH`.
pub fn find(name: &str) -> Result<PathBuf> {
    let config = Config::load().ok();
    let memory = config.as_ref().map_or(Memory::none(), kiln_connection::memory);
    let configured = config.and_then(|config| config.llvm).map(|bin| bin.join(name));
    let from_driver = || Driver::that_chose_us().and_then(|driver| driver.program(name, &memory).ok());
    let preferred =
        if Outer::get().is_some() { from_driver().or(configured) } else { configured.or_else(from_driver) };
    let mut candidates = preferred.into_iter().chain(programs_named(name.as_ref()));
    candidates.find(|program| program.is_file() && !is_kiln(program)).with_context(|| {
        format!("cannot find the real {name}: put it on PATH, or set KILN_LLVM to its folder")
    })
}

/// Whether the driver's last step will drop the device code from its inputs, and leave none of its
/// temporary files for the user to look at.
pub fn driver_ends_in_a_final_link() -> bool {
    let keeps = |line: &CommandLine| {
        line.links_partially()
            || line.has("--emit-static-lib")
            || line.has_prefix("-save-temps")
            || line.has_prefix("--save-temps")
    };
    Driver::parent().is_some_and(|driver| driver.line.with_linker_words().is_ok_and(|line| !keeps(&line)))
}

struct Driver {
    executable: PathBuf,
    line: CommandLine,
}

impl Driver {
    fn parent() -> Option<Self> {
        Self::with_id(parent_id())
    }

    /// The driver that named this program. A linker wrapper starts its host linker by the driver's
    /// `--linker-path`, which is a stand-in if the "host" is itself a GPU.
    fn that_chose_us() -> Option<Self> {
        Self::parent().or_else(|| {
            let process = PathBuf::from(format!("/proc/{}", parent_id()));
            let executable = fs::read_link(process.join("exe")).ok()?;
            let is_wrapper = Role::named(file_name(&executable)) == Some(Role::LinkerWrapper);
            let status = fs::read(process.join("status")).ok().filter(|_| is_wrapper)?;
            let status = String::from_utf8_lossy(&status);
            Self::with_id(status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()?)
        })
    }

    fn with_id(id: u32) -> Option<Self> {
        let process = PathBuf::from(format!("/proc/{id}"));
        let executable = fs::read_link(process.join("exe")).ok()?;
        let name = file_name(&executable);
        let is_driver =
            ["clang", "flang", "llvm"].iter().any(|part| name.contains(part)) && !name.contains("wrapper");
        let words = fs::read(process.join("cmdline")).ok().filter(|_| is_driver)?;
        let mut words = words.split(|&byte| byte == 0).map(|word| OsString::from(OsStr::from_bytes(word)));
        Some(Self { executable, line: CommandLine::new(words.next()?, words.collect()).expanded().ok()? })
    }

    /// Asks it where it would find the program if kiln were not in the way.
    fn program(&self, name: &str, memory: &Memory) -> Result<PathBuf> {
        let prefixes = [self.line.values("-B", "-B"), self.line.values("--prefix", "--prefix=")].concat();
        let mut folders = folders_in("COMPILER_PATH");
        folders.extend(prefixes.into_iter().map(PathBuf::from));
        folders.retain(|folder| folder.join(name).exists() && !is_kiln(&folder.join(name)));

        if file_name(&self.executable).contains("flang") {
            // It has no option to ask by, and looks where clang does: there, beside itself, and on `PATH`.
            let mut places =
                folders.iter().map(|folder| folder.join(name)).chain([self.executable.with_file_name(name)]);
            let on_path = || programs_named(name.as_ref()).find(|program| !is_kiln(program));
            return places
                .find(|place| place.is_file())
                .or_else(on_path)
                .context("flang has no such program");
        }

        let mut question = vec![format!("-print-prog-name={name}").into()];
        let prefixed = |prefix: &str, value: &OsStr| OsString::from_iter([prefix.as_ref(), value]);
        question.extend(folders.iter().map(|folder| prefixed("-B", folder.as_os_str())));
        question.extend(
            self.line.values("-target", "--target=").iter().map(|triple| prefixed("--target=", triple)),
        );

        let key = kiln_driver::key("driver's program", &self.executable, &question)
            .bytes(self.line.program.as_bytes())
            .finish();
        let answer: OsString = memory.recall_or(key, |watched| {
            for path in self.executable.ancestors().take(2).map(Into::into).chain(folders_in("PATH")) {
                watched.add(&path);
            }
            let mut command = Command::new(&self.executable);
            command.arg0(&self.line.program).args(&question).env_remove("COMPILER_PATH").stdin(Stdio::null());
            let answer = command.output()?;
            anyhow::ensure!(answer.status.success(), "the driver does not say where {name} is");
            Ok(OsStr::from_bytes(answer.stdout.trim_ascii_end()).into())
        })?;
        programs_named(&answer).next().context("the driver names no program")
    }
}
