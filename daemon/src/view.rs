//! Whether any process still sees the file system as this one does.
//!
//! Each run of a container has a view of its own. A daemon that is left alone in one can get no more
//! clients, and only keeps the image mounted.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

pub struct View {
    first_mount: Option<String>,
    /// The process that shared it when last asked.
    witness: Option<String>,
}

impl View {
    pub fn own() -> Self {
        Self { first_mount: first_mount("self"), witness: None }
    }

    /// The daemon's own session doesn't count.
    pub fn is_deserted(&mut self) -> bool {
        let own = session("self");
        let shares_it =
            |process: &String| first_mount(process) == self.first_mount && session(process) != own;
        let processes = || {
            let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
            entries.filter_map(|entry| entry.file_name().into_string().ok())
        };
        self.witness = self.witness.take().filter(shares_it).or_else(|| processes().find(shares_it));
        self.first_mount.is_some() && self.witness.is_none()
    }
}

fn session(process: &str) -> Option<String> {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    status.rsplit_once(") ")?.1.split(' ').nth(3).map(Into::into)
}

/// No two namespaces have a mount with one number. Unlike a namespace's name, anyone may read it.
fn first_mount(process: &str) -> Option<String> {
    BufReader::new(File::open(format!("/proc/{process}/mountinfo")).ok()?).lines().next()?.ok()
}
