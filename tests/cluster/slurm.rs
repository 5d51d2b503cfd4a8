//! A real Slurm with one node. Its servers listen on every address, so it has a network of its own, with
//! only loopback. That needs root.

use std::fs;
use std::path::PathBuf;
use std::process::{Child, Stdio};

use kiln_harness::{Line, Sandbox, program, stdout, tool, wait_until};

use crate::rig::Service;

/// No name server knows it, so a worker must go on to the daemon's addresses.
pub const HOST: &str = "node1";

pub struct Slurm {
    servers: Vec<Service>,
    /// Keeps the namespaces for as long as its input is open.
    holder: Child,
    sandbox: Sandbox,
}

impl Slurm {
    pub fn start() -> Self {
        assert!(rustix::process::geteuid().is_root(), "this test needs root, for Slurm and its namespaces");
        let sandbox = kiln_harness::sandbox!();
        let holder = Line::new(program("unshare")).args(["--net", "--uts", "cat"]);
        let holder = sandbox.command(&holder).stdin(Stdio::piped()).spawn().unwrap();
        let mut slurm = Self { servers: Vec::new(), holder, sandbox };
        wait_until("the namespaces", || {
            assert!(slurm.holder.try_wait().unwrap().is_none(), "this test needs network and UTS namespaces");
            fs::read_to_string(format!("/proc/{}/comm", slurm.holder.id())).unwrap() == "cat\n"
        });
        slurm.run(&Line::new("hostname").arg(HOST));
        slurm.run(&Line::new(program("ip")).args(["link", "set", "lo", "up"]));
        // With only 127.0.0.1, the C library resolves no name for Slurm.
        slurm.run(&Line::new(program("ip")).args(["address", "add", "127.0.0.2/8", "dev", "lo"]));

        slurm.sandbox.write("slurm.conf", configuration(&slurm.sandbox.folder().display().to_string()));
        slurm.run(&server("mungekey").args(["--create", "--keyfile=key"]));
        let files = ["--key-file=key", "--socket=munge", "--pid-file=munge.pid", "--seed-file=seed"];
        slurm.serve(&server("munged").args(["--force", "--foreground"]).args(files));
        wait_until("munged", || slurm.sandbox.path("munge").exists());
        slurm.serve(&server("slurmctld-wlm").arg("-D"));
        slurm.serve(&server("slurmd-wlm").args(["-D", "-d"]).arg(tool("slurm/usr/sbin/slurmstepd-wlm")));
        wait_until("the node", || {
            let ask = Line::new(client("sinfo")).args(["--noheader", "--format=%T"]);
            stdout(&slurm.sandbox.try_run(&slurm.inside(&ask))).trim() == "idle"
        });
        slurm
    }

    /// `line`, on the cluster's host.
    pub fn inside(&self, line: &Line) -> Line {
        line.after(self.entrance())
    }

    /// Runs the command after it on the cluster's network.
    pub fn entrance(&self) -> Line {
        Line::new(program("nsenter"))
            .args(["--net", "--uts", "--target", &self.holder.id().to_string()])
            .env("SLURM_CONF", self.sandbox.path("slurm.conf"))
    }

    #[track_caller]
    pub fn run(&self, line: &Line) -> String {
        stdout(&self.sandbox.run(&self.inside(line)))
    }

    /// The ID and the state of each job that waits for an allocation or has one.
    pub fn queue(&self) -> Vec<String> {
        self.jobs("PENDING,CONFIGURING,RUNNING,COMPLETING")
    }

    pub fn jobs(&self, states: &str) -> Vec<String> {
        let list = Line::new(client("squeue")).args([
            "--noheader",
            "--format=%i %T",
            "--sort=i",
            "--states",
            states,
        ]);
        self.run(&list).lines().map(Into::into).collect()
    }

    #[track_caller]
    pub fn wait_for_queue(&self, expected: &[&str]) {
        wait_until(&format!("the queue to be {expected:?}"), || self.queue() == expected);
    }

    fn serve(&mut self, line: &Line) {
        self.servers.push(Service::start(&self.sandbox, &self.inside(line)));
    }
}

impl Drop for Slurm {
    fn drop(&mut self) {
        if self.servers.len() > 1 {
            self.sandbox.try_run(&self.inside(&Line::new(client("scancel")).arg("--partition=build")));
        }
        self.servers.clear();
        self.holder.wait().unwrap();
    }
}

pub fn client(name: &str) -> PathBuf {
    tool(&format!("slurm/usr/bin/{name}"))
}

fn server(name: &str) -> Line {
    Line::new(tool(&format!("slurm/usr/sbin/{name}")))
}

fn configuration(folder: &str) -> String {
    format!(
        "ClusterName=test
SlurmctldHost={HOST}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/node.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
KillWait=1
SelectType=select/cons_tres
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
NodeName={HOST} NodeAddr=127.0.0.1 CPUs=4 RealMemory=2000
PartitionName=build Nodes=ALL Default=YES State=UP
"
    )
}
