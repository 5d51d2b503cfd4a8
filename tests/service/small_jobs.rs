//! What spares a small job its start: forkers, and units that small kernels share.

use std::fs;

use kiln_harness::{Sandbox, compare, sandbox, wait_for};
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

fn forkers(hooked: &Hooked) -> Vec<u32> {
    processes(|command| command == format!("{}/ld.lld\0--kiln-forker\0", hooked.bin.display()))
}

/// The one forker, and its copy that waits for the next job.
fn waiting(hooked: &Hooked) -> (u32, u32) {
    let with_copy = |pid| {
        Some((pid, fs::read_to_string(format!("/proc/{pid}/task/{pid}/children")).ok()?.trim().parse().ok()?))
    };
    wait_for("one forker", || {
        Some(forkers(hooked)).filter(|all| all.len() == 2)?.into_iter().find_map(with_copy)
    })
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
    let (forker, first_copy) = waiting(&one);
    assert!(link_by_programs(&forking, &one, 1) == expected[1]);
    let (same_forker, copy) = waiting(&one);
    assert!(same_forker == forker && copy != first_copy);

    // A copy that is killed while it waits costs no job.
    send(copy, Signal::KILL);
    assert!(link_by_programs(&forking, &one, 2) == expected[2]);

    // Nor does one outlive its forker.
    let (forker, copy) = waiting(&one);
    send(forker, Signal::KILL);
    wait_until_gone(copy);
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
