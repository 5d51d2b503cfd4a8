//! Runs a command line in a fresh folder, and records all that it did.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use kiln_harness::{Line, Report, Sandbox, program};
use landlock::{ABI, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, path_beneath_rules};
use rustix::process::{Resource, Rlimit, Signal};

use crate::draw::CommandLine;
use crate::shapes::Files;

const STOCK_SECONDS: &str = "20";
/// Longer, so that a slow machine can't make a difference of a slow link.
const KILN_SECONDS: &str = "120";

#[derive(Clone, Debug)]
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// Those that are new or changed.
    pub written: Files,
    /// One line for each file that was written, removed, or left among the temporary files.
    pub listing: Vec<String>,
}

impl Outcome {
    /// Whether the command died of a signal, or says that one of its programs did.
    pub fn crashed(&self) -> bool {
        let said = String::from_utf8_lossy(&self.stderr);
        self.status.signal().is_some()
            || !self.status.success()
                && ["PLEASE submit a bug report", "failed due to signal"]
                    .iter()
                    .any(|sign| said.contains(sign))
    }

    pub fn ran_out_of_time(&self) -> bool {
        self.status.signal() == Some(Signal::KILL.as_raw())
    }
}

/// Where one thread runs its lines. Both links get the same path, since outputs may hold it.
pub struct Bench<'a> {
    sandbox: &'a Sandbox,
    root: PathBuf,
}

impl<'a> Bench<'a> {
    pub fn new(sandbox: &'a Sandbox, number: usize) -> Self {
        Self { sandbox, root: sandbox.path(format!("bench{number}")) }
    }

    pub fn temporary_folder(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn stock(&self, inputs: &Files, line: &CommandLine) -> Outcome {
        self.run(time_limit(STOCK_SECONDS), inputs, line)
    }

    /// There is no report if kiln gave its place to the command.
    pub fn kiln(&self, inputs: &Files, line: &CommandLine) -> (Outcome, Option<Report>) {
        let report = self.root.join("report.json");
        let launcher = self.sandbox.kiln().after(time_limit(KILN_SECONDS)).env("KILN_REPORT", &report);
        (self.run(launcher, inputs, line), report.exists().then(|| Report::read(&report)))
    }

    fn run(&self, launcher: Line, inputs: &Files, line: &CommandLine) -> Outcome {
        let (folder, temporary) = (self.root.join("work"), self.temporary_folder());
        if self.root.exists() {
            fs::remove_dir_all(&self.root).unwrap();
        }
        fs::create_dir_all(&temporary).unwrap();
        let given = lay_out(&folder, inputs, line);
        let line = launcher.args(&line.words).env("TMPDIR", &temporary);
        let output = self.sandbox.command(&line).current_dir(&folder).output().unwrap();

        let (mut written, mut listing) = (Files::new(), Vec::new());
        for name in files_in(&folder) {
            let path = folder.join(&name);
            let contents = fs::read(&path).unwrap_or_default();
            if given.get(&name) != Some(&contents) {
                let is_executable = fs::metadata(&path).is_ok_and(|file| file.permissions().mode() & 1 == 1);
                listing.push(format!(
                    "wrote {}{}",
                    name.display(),
                    if is_executable { " (executable)" } else { "" }
                ));
                written.insert(name, contents);
            }
        }
        let removed = given.keys().filter(|name| !folder.join(name).exists());
        listing.extend(removed.map(|name| format!("removed {}", name.display())));
        listing.extend(
            files_in(&temporary).iter().map(|name| format!("left {}", temporary.join(name).display())),
        );
        Outcome { status: output.status, stdout: output.stdout, stderr: output.stderr, written, listing }
    }
}

fn time_limit(seconds: &str) -> Line {
    Line::new(program("timeout")).args(["--signal=KILL", seconds])
}

/// Writes all that `line` may read, and returns it.
pub fn lay_out(folder: &Path, inputs: &Files, line: &CommandLine) -> Files {
    let mut given = inputs.clone();
    given.extend(line.response_files.clone());
    fs::create_dir_all(folder.join("lib")).unwrap();
    given.iter().for_each(|(name, contents)| fs::write(folder.join(name), contents).unwrap());
    given
}

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = PathBuf::from(entry.file_name());
        if entry.path().is_dir() {
            names.extend(files_in(&entry.path()).iter().map(|inner| name.join(inner)));
        } else {
            names.push(name);
        }
    }
    names
}

/// Where the kernel can, keeps this thread and all that it starts from writing anywhere else. Random
/// options make tools crash too, which must not leave cores.
pub fn confine_writes_to(folders: &[&Path]) {
    rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) }).unwrap();
    let writing = AccessFs::from_write(ABI::V3);
    let allowed = path_beneath_rules(folders.iter().copied().chain([Path::new("/dev/null")]), writing);
    let ruleset = Ruleset::default().handle_access(writing).unwrap().create().unwrap();
    ruleset.add_rules(allowed).unwrap().restrict_self().unwrap();
}
