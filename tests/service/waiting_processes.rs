//! The processes that a worker keeps between jobs.

use std::fs;

use kiln_connection::Connection;
use kiln_harness::{Sandbox, llvm_tool, sandbox, wait_until};

use crate::rig::{config, device_link, source};

/// Two kernels, and the function unit that they call.
const CALLS: &str = "
    define hidden i32 @square(i32 %x) noinline nounwind {
      %y = mul i32 %x, %x
      ret i32 %y
    }
    define protected amdgpu_kernel void @first(ptr addrspace(1) %p, i32 %x) {
      %y = call i32 @square(i32 %x)
      store i32 %y, ptr addrspace(1) %p
      ret void
    }
    define protected amdgpu_kernel void @second(ptr addrspace(1) %p, i32 %x) {
      %y = call i32 @square(i32 %x)
      store volatile i32 %y, ptr addrspace(1) %p
      ret void
    }
";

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
        sandbox.write("a.ll", source(0, 1, 0) + CALLS);
        let llvm = llvm_tool(release, "ld.lld");
        let link = device_link(&sandbox, "a.ll", "out").env("KILN_LLVM", llvm.parent().unwrap());
        let report = sandbox.reported(&link);
        report.assert_route("split").assert_lowered(4);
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
