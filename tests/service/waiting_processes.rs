//! The processes that a worker keeps between jobs.

use std::fs;

use kiln_connection::Connection;
use kiln_harness::{Sandbox, llvm_tool, sandbox, wait_until};

use crate::rig::{config, device_link, source};

/// A function that is large enough for a unit of its own, and two kernels that call it.
fn calls() -> String {
    let body = "  store volatile i32 %x, ptr addrspace(1) inttoptr (i64 8 to ptr addrspace(1))\n".repeat(70);
    let kernel = |(name, operation)| {
        format!(
            "define protected amdgpu_kernel void @{name}(i32 %x) {{\n  %y = {operation} i32 %x, %x\n  \
             call void @large(i32 %y)\n  ret void\n}}\n"
        )
    };
    let kernels = [("first", "add"), ("second", "mul")].map(kernel).concat();
    format!("define hidden void @large(i32 %x) noinline nounwind {{\n{body}  ret void\n}}\n{kernels}")
}

fn with_one_slot() -> Sandbox {
    let mut sandbox = sandbox!();
    sandbox.set_env("KILN_JOBS", "1");
    sandbox
}

/// How many children of the daemon's worker have `word` in their command.
fn count(sandbox: &Sandbox, word: &str) -> usize {
    let children = |pid: &str| -> String {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
        threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join("children")).ok()).collect()
    };
    let daemon = Connection::open_to_ask(&config(sandbox, &[])).unwrap().stats().unwrap().pid;
    let has_word = |pid: &&str| {
        fs::read_to_string(format!("/proc/{pid}/cmdline")).is_ok_and(|words| words.contains(word))
    };
    children(children(&daemon.to_string()).trim()).split_whitespace().filter(has_word).count()
}

#[test]
fn a_process_that_has_libllvm_stays_for_the_next_job_unless_it_has_grown() {
    for (memory, kept) in [("4GiB", 1), ("1MiB", 0)] {
        let mut sandbox = with_one_slot();
        sandbox.set_env("KILN_MEMORY", memory);
        sandbox.write("a.ll", source(0, 3, 0));
        let report = sandbox.reported(&device_link(&sandbox, "a.ll", "out"));
        assert!(report.assert_route("split").lowered >= 3 && report.reason.is_empty());
        wait_until("the right number of processes", || count(&sandbox, "--child") == kept);
    }
}

#[test]
fn one_process_lowers_function_units_and_their_callers() {
    for release in 19..=22 {
        let sandbox = with_one_slot();
        sandbox.write("a.ll", source(0, 1, 0) + &calls());
        let llvm = llvm_tool(release, "ld.lld");
        let link = device_link(&sandbox, "a.ll", "out").env("KILN_LLVM", llvm.parent().unwrap());
        let report = sandbox.reported(&link);
        report.assert_route("split");
        assert!(report.rest["targets"][0]["lowered_units"].as_array().unwrap().contains(&"large".into()));
        assert_eq!((&*report.reason, &*report.stderr), ("", ""), "LLVM {release}");
        assert_eq!(count(&sandbox, "--child"), 1, "LLVM {release}");
    }
}

#[test]
fn the_linker_is_loaded_once_a_link_reads_its_modules() {
    let sandbox = with_one_slot();
    let unused = "define hidden void @unused() {\n  ret void\n}\n";
    sandbox.write("a.ll", source(0, 1, 0));
    sandbox.reported(&device_link(&sandbox, "a.ll", "out")).assert_route("split");
    sandbox.stop_daemon();

    // This link has a new module, and no other job to run: not even the join.
    sandbox.write("a.ll", source(0, 1, 0) + unused);
    sandbox.reported(&device_link(&sandbox, "a.ll", "out")).assert_route("split").assert_lowered(0);
    wait_until("the linker", || count(&sandbox, "--kiln-forker") == 1);
}
