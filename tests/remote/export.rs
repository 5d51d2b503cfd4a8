//! One file carries what a build used from one CI run to the next.

use std::path::{Path, PathBuf};

use kiln_harness::stderr;

use crate::project::Machine;

impl Machine {
    fn export(&self) -> PathBuf {
        self.run(&self.kiln().args(["cache", "export", "saved/kiln cache"]));
        self.path("saved/kiln cache")
    }

    fn importing(file: &Path) -> Self {
        let machine = Self::new(&[]);
        machine.run(&machine.kiln().args(["cache", "import"]).arg(file));
        machine
    }
}

#[test]
fn each_run_passes_on_what_it_used_and_no_more() {
    let first = Machine::new(&[]);
    first.build_from_nothing();
    first.stop_daemon();
    let file = first.export();
    let bytes = first.read(&file);
    assert_eq!(first.read(first.export()), bytes);

    let linked_nothing = Machine::importing(&file);
    assert_eq!(linked_nothing.read(linked_nothing.export()), bytes);

    let unchanged = Machine::importing(&file);
    unchanged.build().assert_lowered(0);
    assert_eq!(unchanged.code(), first.code());

    // The run before knew its whole link, and still passes on the units.
    let edited = Machine::importing(&unchanged.export());
    edited.edit("3");
    edited.build().assert_lowered(1);

    // The first form of the kernel was imported there but not used.
    Machine::importing(&edited.export()).build().assert_lowered(1);
}

#[test]
fn a_bad_file_is_refused_with_its_cause() {
    let first = Machine::new(&[]);
    first.build_from_nothing();
    let good = first.read(first.export());
    let changed = |at: usize| [&good[..at], &[good[at] ^ 0x40], &good[at + 1..]].concat();

    let second = Machine::new(&[]);
    for (bytes, cause) in [
        (b"PK".to_vec(), "not written by"),
        (changed(12), "format 65"),
        (changed(23), "larger than"),
        (changed(100), "checksum"),
        (good[..good.len() / 2].to_vec(), "truncated"),
    ] {
        second.write("bad", bytes);
        let output = second.try_run(&second.kiln().args(["cache", "import", "bad"]));
        let message = stderr(&output);
        assert!(!output.status.success() && message.contains("bad") && message.contains(cause), "{message}");
    }
    second.build();
    assert_eq!(second.code(), first.code());
}
