//! Other hosts, users and views of the file system, on this machine. All of it needs root.

use std::process::Child;

use kiln_harness::{Line, Sandbox, program, stdout};

pub const STRANGER: u32 = 65534;

#[track_caller]
pub fn need_root() {
    assert!(rustix::process::geteuid().is_root(), "this test needs root, for namespaces and other users");
}

/// `line` on a host of that name, which shares every folder with this one.
pub fn on_host(name: &str, line: &Line) -> Line {
    need_root();
    line.after(Line::new(program("unshare")).args([
        "--uts",
        "sh",
        "-c",
        "hostname \"$0\" && exec \"$@\"",
        name,
    ]))
}

/// Namespaces that last until this is dropped.
pub struct Container(Child);

impl Container {
    /// `kinds` are options of `unshare`.
    pub fn new(sandbox: &Sandbox, kinds: &[&str]) -> Self {
        need_root();
        let holder = Line::new(program("unshare")).args(kinds).args(["sleep", "infinity"]);
        let container = Self(sandbox.command(&holder).spawn().unwrap());
        let name = || std::fs::read_to_string(format!("/proc/{}/comm", container.0.id())).unwrap();
        kiln_harness::wait_until("the namespaces to be made", || name() == "sleep\n");
        container
    }

    pub fn inside(&self, line: &Line) -> Line {
        let enter = ["--mount", "--net", "--wd", "--target", &self.0.id().to_string()];
        line.after(Line::new(program("nsenter")).args(enter))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Runs `kiln stats --json` by way of `launch`.
pub fn stats_by(sandbox: &Sandbox, launch: impl Fn(&Line) -> Line) -> serde_json::Value {
    stdout(&sandbox.run(&launch(&sandbox.kiln().args(["stats", "--json"])))).parse().unwrap()
}

pub fn daemon_by(sandbox: &Sandbox, launch: impl Fn(&Line) -> Line) -> u32 {
    stats_by(sandbox, launch)["pid"].as_u64().unwrap() as u32
}
