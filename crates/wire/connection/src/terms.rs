//! A daemon's terms: all that it takes from the command that starts it, and can't change afterwards.
//!
//! No process can raise its own priority or leave its control group, so a daemon can't take on the
//! terms of a later command. That command starts a successor.

use std::path::Path;
use std::{env, fs};

use kiln_config::Config;
use kiln_digest::{Digest, KeyBuilder};
use rustix::process::{Resource, getrlimit};

/// The variables that clients of stores read, by their first letters, in either case.
const OF_STORES: [&str; 7] =
    ["AWS_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "HOME"];
/// Those that tell a burst command where to ask, who pays, and how to log in.
const OF_LAUNCHERS: [&str; 5] = ["SLURM_", "SRUN_", "FLUX_", "SSH_AUTH_SOCK", "KRB5"];
const LIMITS: [Resource; 5] = [Resource::As, Resource::Data, Resource::Cpu, Resource::Fsize, Resource::Nproc];
/// Build tools raise these for themselves, so only their ceilings count.
const CEILINGS: [Resource; 2] = [Resource::Stack, Resource::Nofile];
/// In `/proc/self/stat`, counted from the field after the program's name.
const SCHEDULING_POLICY: usize = 38;

pub fn digest(config: &Config) -> Digest {
    let mut key = KeyBuilder::new("terms");
    key.digest(config.daemon_digest());
    if config.remote_url.is_some() || config.reapi_url.is_some() {
        // They decide who else can read what is written to a shared folder.
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let rights = status
            .lines()
            .filter(|line| ["Umask:", "Gid:", "Groups:"].iter().any(|name| line.starts_with(name)));
        key.texts(&variables(&OF_STORES)).texts(&rights.collect::<Vec<_>>());
    }
    if config.burst.is_some() {
        key.texts(&variables(&OF_LAUNCHERS));
    }
    let limits =
        (LIMITS.map(|limit| getrlimit(limit).current), CEILINGS.map(|limit| getrlimit(limit).maximum));
    let (cpus, nice) = (rustix::thread::sched_getaffinity(None), rustix::process::getpriority_process(None));
    let status = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let policy = status.rsplit_once(") ").and_then(|(_, fields)| fields.split(' ').nth(SCHEDULING_POLICY));
    key.text(&format!("{limits:?} {cpus:?} {nice:?} {policy:?}"));
    key.texts(&limited_groups()).texts(&["net", "pid", "user"].map(namespace)).finish()
}

fn variables(starts: &[&str]) -> Vec<String> {
    let all = env::vars_os().map(|(name, value)| format!("{}={}", name.display(), value.display()));
    let mut chosen: Vec<_> =
        all.filter(|pair| starts.iter().any(|start| pair.to_uppercase().starts_with(start))).collect();
    chosen.sort();
    chosen
}

pub fn namespace(kind: &str) -> String {
    fs::read_link(format!("/proc/self/ns/{kind}")).unwrap_or_default().to_string_lossy().into_owned()
}

/// The control groups whose limits this process shares. Each terminal has a group too, but no limit on it.
fn limited_groups() -> Vec<String> {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let mut limited = Vec::new();
    for (controllers, group) in groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(":/")) {
        let files: &[&str] = match controllers {
            "" => &["memory.max", "cpu.max"],
            "memory" => &["memory.limit_in_bytes"],
            "cpu,cpuacct" => &["cpu.cfs_quota_us"],
            _ => continue,
        };
        let has_limit = |group: &&Path| {
            let folder = Path::new("/sys/fs/cgroup").join(controllers).join(group);
            files.iter().any(|file| fs::read_to_string(folder.join(file)).is_ok_and(|text| is_limit(&text)))
        };
        limited.extend(Path::new(group).ancestors().find(has_limit).map(|group| group.display().to_string()));
    }
    limited
}

/// No limit is `max`, -1, or a number near 2^63.
fn is_limit(text: &str) -> bool {
    text.split_whitespace()
        .next()
        .and_then(|number| number.parse::<u64>().ok())
        .is_some_and(|limit| limit < 1 << 62)
}
