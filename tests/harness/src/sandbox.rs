//! A place where one test runs kiln, apart from the user's cache and from other tests.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, thread};

use tempfile::TempDir;

use crate::{Compiler, Line, Report, stderr, succeed};

/// A working folder with its own `KILN_DIR`, config folder and `TMPDIR`, and `KILN_STRICT=1`.
/// Dropping it stops its daemon. A failed test keeps the files if `KEEP_SANDBOX` is set.
pub struct Sandbox {
    kiln: PathBuf,
    root: TempDir,
    variables: Vec<(OsString, OsString)>,
    launcher: Option<Line>,
    reports: AtomicU32,
}

impl Sandbox {
    /// Tests of the root package call [`sandbox!`](crate::sandbox) instead.
    pub fn new(kiln: impl Into<PathBuf>) -> Self {
        let root = TempDir::with_prefix("kiln-").expect("a temporary folder");
        let mut sandbox = Self {
            kiln: kiln.into(),
            root,
            variables: Vec::new(),
            launcher: None,
            reports: AtomicU32::new(0),
        };
        fs::create_dir(sandbox.folder()).expect("a working folder");
        for (name, folder) in [("XDG_CONFIG_HOME", "config"), ("XDG_CACHE_HOME", "cache"), ("TMPDIR", "tmp")]
        {
            let path = sandbox.root.path().join(folder);
            fs::create_dir(&path).expect("a folder in the sandbox");
            sandbox.set_env(name, path);
        }
        sandbox.set_env("KILN_DIR", sandbox.kiln_dir());
        sandbox.set_env("KILN_STRICT", "1");
        sandbox.set_env("AWS_EC2_METADATA_DISABLED", "true");
        sandbox
    }

    /// Another sandbox for the same programs, with nothing in it.
    pub fn sibling(&self) -> Self {
        Self::new(&self.kiln)
    }

    /// Sets a variable for every later command.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<OsStr>) {
        self.variables.push((name.into(), value.as_ref().into()));
    }

    /// Puts `launcher` before every later command.
    pub fn set_launcher(&mut self, launcher: Line) {
        self.launcher = Some(launcher);
    }

    pub fn unset_env(&mut self, name: &str) {
        self.variables.retain(|(known, _)| known != name);
    }

    /// The working folder of every command.
    pub fn folder(&self) -> PathBuf {
        self.root.path().join("work")
    }

    pub fn kiln_dir(&self) -> PathBuf {
        self.root.path().join("kiln")
    }

    /// `XDG_CONFIG_HOME`.
    pub fn config_dir(&self) -> PathBuf {
        self.root.path().join("config")
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder().join(name)
    }

    /// Writes a file, and any folders above it.
    #[track_caller]
    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        let written =
            path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, contents));
        written.unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
        path
    }

    #[track_caller]
    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(name);
        fs::read(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    /// The `kiln` program, to be given arguments.
    pub fn kiln(&self) -> Line {
        Line::new(&self.kiln)
    }

    /// `line`, ready to start in the sandbox.
    pub fn command(&self, line: &Line) -> Command {
        let line = &self.launcher.clone().map_or_else(|| line.clone(), |launcher| line.after(launcher));
        let mut command = Command::new(&line.words[0]);
        command.args(&line.words[1..]).current_dir(self.folder()).stdin(Stdio::null());
        for (name, _) in env::vars_os() {
            if ["KILN_", "AWS_", "MAKEFLAGS"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix))
            {
                command.env_remove(name);
            }
        }
        command.envs(self.variables.iter().chain(&line.variables).cloned());
        command
    }

    /// Runs `line` as it is, and fails the test unless it succeeds.
    #[track_caller]
    pub fn run(&self, line: &Line) -> Output {
        succeed(&mut self.command(line))
    }

    /// Runs `line` as it is, whatever its exit status.
    #[track_caller]
    pub fn try_run(&self, line: &Line) -> Output {
        self.command(line).output().unwrap_or_else(|error| panic!("cannot start {line:?}: {error}"))
    }

    /// Compiles each source to a `.o` beside it, and returns the objects' names.
    #[track_caller]
    pub fn compile(&self, compiler: &Compiler, sources: &[impl AsRef<Path>]) -> Vec<PathBuf> {
        let mut objects = Vec::new();
        for source in sources {
            let object = source.as_ref().with_extension("o");
            self.run(&compiler.compile(source, &object));
            objects.push(object);
        }
        objects
    }

    /// Runs `kiln LINE`, which must succeed, and returns its report.
    #[track_caller]
    pub fn link(&self, line: &Line) -> Report {
        self.reported(&line.after(self.kiln()))
    }

    /// Runs `line`, which must succeed and start kiln somewhere, and returns kiln's last report.
    #[track_caller]
    pub fn reported(&self, line: &Line) -> Report {
        let path =
            self.root.path().join(format!("report{}.json", self.reports.fetch_add(1, Ordering::Relaxed)));
        let output = succeed(self.command(line).env("KILN_REPORT", &path));
        Report { stderr: stderr(&output), ..Report::read(&path) }
    }

    /// Stops the daemon. The next link starts another.
    #[track_caller]
    pub fn stop_daemon(&self) {
        succeed(&mut self.stop_command());
    }

    fn stop_command(&self) -> Command {
        let mut command = self.command(&self.kiln().arg("stop"));
        command.env_remove("KILN_SERVER").current_dir(self.root.path());
        command
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        if self.kiln_dir().exists() {
            // The test may have ended or broken the daemon on purpose.
            let _ = self.stop_command().output();
        }
        if thread::panicking() && env::var_os("KEEP_SANDBOX").is_some() {
            self.root.disable_cleanup(true);
            eprintln!("kept {}", self.root.path().display());
        }
    }
}
