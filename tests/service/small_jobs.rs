//! What spares a small job its start: forkers, and units that small kernels share.

use kiln_harness::{Sandbox, compare, sandbox};
use rustix::process::Signal;

use crate::hook::Hooked;
use crate::rig::{Program, command_for, llvm, processes, send, source, wait_until_gone};

const KERNELS: u32 = 4;

fn link_by_programs(sandbox: &Sandbox, hooked: &Hooked, seed: u32) -> Vec<u8> {
    let line = command_for(sandbox, &Program::new(sandbox, &hooked.bin, &source(seed, KERNELS, 0)), "out");
    let report = sandbox.reported(&line.env("KILN_METHOD", "programs").env("KILN_JOBS", "1"));
    assert!(report.assert_route("split").lowered >= KERNELS && report.reason.is_empty(), "{}", report.reason);
    sandbox.read("out")
}

/// Each with the copy that waits for its next job.
fn forkers(hooked: &Hooked) -> Vec<u32> {
    processes(|command| command == format!("{}/ld.lld\0--kiln-forker\0", hooked.bin.display()))
}

#[test]
fn a_program_is_loaded_once_and_gives_what_it_does_when_started_for_each_job() {
    let (forking, starting) = (sandbox!(), sandbox!());
    let [one, other] = [&forking, &starting].map(|sandbox| Hooked::new(sandbox, &["ld.lld", "opt"]));
    other.order("decline-ld.lld");
    other.order("decline-opt");
    let expected = [0, 1, 2].map(|seed| link_by_programs(&starting, &other, seed));
    assert!(forkers(&other).is_empty());

    assert!(link_by_programs(&forking, &one, 0) == expected[0]);
    let first = forkers(&one);
    assert!(link_by_programs(&forking, &one, 1) == expected[1]);
    let second = forkers(&one);
    assert_eq!(first.iter().filter(|pid| second.contains(pid)).count(), 1);

    // A copy that is killed while it waits costs no job.
    for &copy in second.iter().filter(|pid| !first.contains(pid)) {
        send(copy, Signal::KILL);
    }
    assert!(link_by_programs(&forking, &one, 2) == expected[2]);
    let last = forkers(&one);
    forking.stop_daemon();
    second.into_iter().chain(last).for_each(wait_until_gone);
}

#[test]
fn a_crowd_of_small_kernels_has_stocks_instructions_and_an_edit_lowers_one_unit() {
    let (sandbox, text) = (sandbox!(), source(0, 1000, 0));
    let cold = sandbox.reported(&command_for(&sandbox, &Program::new(&sandbox, &llvm(), &text), "out"));
    assert!((40..100).contains(&cold.assert_route("split").units), "{}", cold.units);

    let edited = Program::new(&sandbox, &llvm(), &text.replace("i32 1500,", "i32 7,"));
    sandbox.reported(&command_for(&sandbox, &edited, "out")).assert_route("split").assert_lowered(1);
    let comparison = compare(&sandbox.write("stock", edited.stock(&sandbox)), &sandbox.path("out"));
    assert_eq!(comparison.kernels().filter(|kernel| kernel.identical_instructions).count(), 1000);
}
