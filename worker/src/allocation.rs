//! How much of its host a worker may use.

use std::num::NonZeroUsize;
use std::path::Path;
use std::{env, fs, thread};

/// What a scheduler has given to this process.
#[derive(Debug, PartialEq, Eq)]
pub struct Allocation {
    pub name: String,
    pub slots: usize,
    pub memory: u64,
}

impl Allocation {
    pub fn of_this_process() -> Self {
        let slots = thread::available_parallelism().map_or(1, NonZeroUsize::get);
        Self { name: host_name(), slots, memory: default_memory() }.within_slurms(|name| env::var(name).ok())
    }

    /// Slurm enforces what it grants only where it is set up to.
    fn within_slurms(self, variable: impl Fn(&str) -> Option<String>) -> Self {
        let number = |name| variable(name)?.parse().ok().filter(|&number: &usize| number > 0);
        let cores = number("SLURM_CPUS_PER_TASK").or_else(|| number("SLURM_CPUS_ON_NODE"));
        let by_core = || number("SLURM_MEM_PER_CPU")?.checked_mul(cores?);
        let granted = number("SLURM_MEM_PER_NODE").or_else(by_core);
        let granted = granted.map(|mebibytes| share_for_jobs((mebibytes as u64).saturating_mul(1 << 20)));
        Self {
            slots: self.slots.min(cores.unwrap_or(usize::MAX)),
            memory: self.memory.min(granted.unwrap_or(u64::MAX)),
            name: match number("SLURM_JOB_ID") {
                Some(job) => format!("{} (job {job})", self.name),
                None => self.name,
            },
        }
    }
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into()
}

/// Three quarters of the machine's memory, or of the tightest control group round this process.
pub fn default_memory() -> u64 {
    let system = rustix::system::sysinfo();
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits = groups.lines().filter_map(|line| group_limit(Path::new("/sys/fs/cgroup"), line));
    share_for_jobs(limits.fold(system.totalram * u64::from(system.mem_unit), u64::min))
}

fn share_for_jobs(memory: u64) -> u64 {
    memory / 4 * 3
}

/// `line` is "0::/GROUP" for version 2 of control groups, and "4:memory:/GROUP" for version 1.
fn group_limit(root: &Path, line: &str) -> Option<u64> {
    let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
    let file = match controllers {
        "" => "memory.max",
        "memory" => "memory.limit_in_bytes",
        _ => return None,
    };
    let read = |group| fs::read_to_string(root.join(controllers).join(group).join(file)).ok();
    Path::new(group).ancestors().filter_map(|group| read(group)?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slurms_grant_narrows_what_the_kernel_allows() {
        let host = || Allocation { name: "node".into(), slots: 64, memory: 100 << 30 };
        let granted = [("SLURM_JOB_ID", "7"), ("SLURM_CPUS_PER_TASK", "4"), ("SLURM_MEM_PER_CPU", "1024")];
        let variable = |name: &str| granted.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
        let expected = Allocation { name: "node (job 7)".into(), slots: 4, memory: 3 << 30 };
        assert_eq!(host().within_slurms(variable), expected);
        assert_eq!(host().within_slurms(|_| Some("0".into())), host());
    }

    #[test]
    fn the_tightest_group_counts_in_either_version() {
        let root = tempfile::tempdir().unwrap();
        for (file, limit) in [
            ("job/memory.max", "500\n"),
            ("job/step/memory.max", "max\n"),
            ("memory/job/memory.limit_in_bytes", "300\n"),
            ("memory/job/step/memory.limit_in_bytes", "900\n"),
        ] {
            fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            fs::write(root.path().join(file), limit).unwrap();
        }
        let limits =
            ["0::/job/step", "4:memory:/job/step", "1:cpu:/job"].map(|l| group_limit(root.path(), l));
        assert_eq!(limits, [Some(500), Some(300), None]);
    }
}
