//! A login node with one slot, which a test can keep busy so that all other work waits for workers.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::{Child, Stdio};

use kiln_harness::{Line, Report, Sandbox, stdout, wait_for, wait_until};
use serde_json::Value;

use crate::hook::Gate;
use crate::rig::{Program, command_for, device_link, llvm, source};

pub struct Login {
    /// Its linker waits, on any worker, until the test lets it go on.
    pub gate: Gate,
    pub sandbox: Sandbox,
}

/// A link in the background. Dropping it kills it.
pub struct Running {
    client: Child,
    report: std::path::PathBuf,
}

impl Login {
    pub fn new(mut sandbox: Sandbox, burst: &str) -> Self {
        for (name, value) in [
            ("KILN_BURST", burst),
            ("KILN_BURST_WORKERS", "1"),
            ("KILN_BURST_AFTER", "0"),
            ("KILN_JOBS", "1"),
        ] {
            sandbox.set_env(name, value);
        }
        let gate = Gate::closed(&sandbox);
        for tool in ["llvm-as", "llvm-dis", "llvm-link", "opt", "llc", "clang"] {
            symlink(llvm().join(tool), gate.bin.join(tool)).unwrap();
        }
        Self { gate, sandbox }
    }

    /// Also returns the process that holds the slot. It is the link's one job, and does not wait in the queue.
    pub fn occupy(&self) -> (Running, u32) {
        let link = self.start(&self.whole_link(0));
        (link, self.gate.wait_for(1)[0])
    }

    /// One job, which waits at the gate.
    pub fn whole_link(&self, seed: u32) -> Line {
        let program = Program::small(&self.sandbox, &self.gate.bin, seed);
        command_for(&self.sandbox, &program, &format!("whole{seed}")).env("KILN_EXACT", "1")
    }

    /// A link of `NAME.ll` into `NAME`, by the system's LLVM.
    pub fn split_link(&self, name: &str, kernels: u32) -> Line {
        let input = format!("{name}.ll");
        self.sandbox.write(&input, source(name.bytes().map(u32::from).sum(), kernels, 0));
        device_link(&self.sandbox, &input, name)
    }

    pub fn start(&self, line: &Line) -> Running {
        let report = self.sandbox.path(format!("{}.json", fastrand::u64(..)));
        let client = self.sandbox.command(line).env("KILN_REPORT", &report).stdout(Stdio::null()).spawn();
        Running { client: client.unwrap(), report }
    }

    /// Runs `line` again, with an empty cache and no burst command. It must write the same `output`.
    #[track_caller]
    pub fn assert_same_as_local(&self, line: &Line, output: &str) {
        let (remote, home) = (self.sandbox.read(output), self.sandbox.sibling());
        fs::remove_file(self.sandbox.path(output)).unwrap();
        let at_home = |line: &Line| line.clone().env("KILN_DIR", home.kiln_dir()).env("KILN_BURST", "");
        let report = self.sandbox.reported(&at_home(line));
        self.sandbox.run(&at_home(&self.sandbox.kiln().arg("stop")));
        assert_eq!(workers(&report), ["local"]);
        assert!(self.sandbox.read(output) == remote, "{output} differs from a local link's");
    }

    pub fn stats(&self) -> Value {
        serde_json::from_str(&stdout(&self.sandbox.run(&self.sandbox.kiln().args(["stats", "--json"]))))
            .unwrap()
    }

    pub fn daemon(&self) -> u32 {
        self.stats()["pid"].as_u64().unwrap() as u32
    }

    /// The workers other than the local one, as `kiln stats` lists them.
    pub fn guests(&self) -> Vec<Value> {
        let workers = self.stats()["workers"].as_array().unwrap().clone();
        workers.into_iter().filter(|worker| worker["name"] != "local").collect()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.sandbox.kiln_dir().join("kilnd.log")).unwrap()
    }

    /// Waits for the first line of the daemon's log that has `text`.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        wait_for(&format!("{text:?} in the log"), || {
            self.log().lines().find(|line| line.contains(text)).map(Into::into)
        })
    }
}

impl Drop for Login {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!(
                "{}",
                fs::read_to_string(self.sandbox.kiln_dir().join("kilnd.log")).unwrap_or_default()
            );
        }
    }
}

impl Running {
    #[track_caller]
    pub fn finish(mut self) -> Report {
        wait_until("a link to end", || self.client.try_wait().unwrap().is_some());
        assert!(self.client.wait().unwrap().success());
        Report::read(&self.report)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.client.kill().unwrap();
        self.client.wait().unwrap();
    }
}

/// Those that lowered the link's units.
pub fn workers(report: &Report) -> Vec<String> {
    serde_json::from_value(report.rest["targets"][0]["workers"].clone()).unwrap()
}
