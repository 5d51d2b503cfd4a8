//! A worker whose scratch folder is deleted.

use std::fs;

use kiln_harness::sandbox;

use crate::hook::Gate;
use crate::rig::{Farm, Program, Service, command_for, worker_line};

#[test]
fn a_worker_makes_its_folder_again_or_exits_with_a_failure() {
    let (farm, home, node) = (Farm::start(&["--lease", "5s"]), sandbox!(), sandbox!());
    let gate = Gate::closed(&home);
    let mut worker = Service::start(&node, &worker_line(&farm.url(), &gate.bin));
    worker.logged("connected");
    let program = Program::small(&home, &gate.bin, 0);
    let link = program.link_in_background(&farm.remote(&home));
    gate.wait_for(1);
    fs::remove_dir_all(node.kiln_dir()).unwrap();
    gate.open();
    assert_eq!(link.join().unwrap(), program.stock(&home));
    assert_eq!(farm.counters().jobs_retried, 1);

    fs::remove_dir_all(node.kiln_dir()).unwrap();
    fs::write(node.kiln_dir(), "").unwrap();
    let link = command_for(&home, &Program::small(&home, &gate.bin, 1), "out").env("KILN_EXACT", "1");
    let _client = Service::start(&home, &link.env("KILN_SERVER", farm.url()));
    assert_eq!(worker.exit().code(), Some(1));
    assert!(worker.log().contains("kiln-worker: cannot make a folder for jobs"));
}
