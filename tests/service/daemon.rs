//! One machine: the cache, merging, cancelling, and processes that die.

use std::fs;
use std::time::{Duration, SystemTime};

use kiln_connection::{Administration, Connection, Ending, LinkRecord};
use kiln_harness::wait_until;
use kiln_link::{LinkOutcome, Route};
use kiln_reason::{Detours, GivenUp, Reason};
use rustix::process::Signal;

use crate::hook::Gate;
use crate::rig::{Farm, Program, config, files, llvm, send, source, wait_until_gone};

#[test]
fn a_link_is_made_once_and_outlives_the_daemon() {
    let mut farm = Farm::start(&[]);
    let program = Program::small(&farm.sandbox, &llvm(), 0);
    let stock = program.stock(&farm.sandbox);
    assert_eq!(program.link(&farm.local()), stock);
    assert_eq!(program.link(&farm.local()), stock);
    program.clone().with_words(&["--gc-sections"]).link(&farm.local());
    let sent = program.contents.values().map(|bytes| bytes.len() as u64).sum();
    let counters = farm.counters();
    assert_eq!((counters.jobs_run, counters.links_known, counters.bytes_received), (2, 1, sent));

    assert_eq!(Connection::stop_local(&farm.local(), &|| ()).unwrap()[0].how, Ending::Exited);
    farm.restart(&[]);
    assert_eq!(program.link(&farm.local()), stock);
    assert_eq!((farm.counters().jobs_run, farm.counters().links_known), (2, 2));
}

#[test]
fn a_link_error_is_the_toolchains_and_is_not_cached() {
    let farm = Farm::start(&[]);
    let text =
        source(0, 1, 0).replace("ret void", "call void @absent()\n  ret void") + "declare void @absent()";
    let program = Program::new(&farm.sandbox, &llvm(), &text);
    for attempt in 1..=2 {
        let outcome = program.try_link(&farm.local()).unwrap().results.remove(0).outcome;
        let LinkOutcome::Failed(failure) = outcome else { panic!("it linked") };
        assert!(
            String::from_utf8_lossy(&failure.diagnostics)
                .starts_with("ld.lld: error: undefined symbol: absent")
        );
        assert_eq!((failure.exit_code, farm.counters().jobs_failed), (Some(1), attempt));
    }
}

#[test]
fn damaged_files_are_made_again() {
    let farm = Farm::start(&[]);
    let program = Program::small(&farm.sandbox, &llvm(), 0);
    let first = program.link(&farm.local());
    let damages: [fn(Vec<u8>) -> Vec<u8>; 2] = [|bytes| bytes[..9].into(), |bytes| vec![7; bytes.len()]];
    for (runs, damage) in (2..).zip(damages) {
        for blob in files(&farm.sandbox.kiln_dir().join("store/v1/blobs")) {
            fs::write(&blob, damage(fs::read(&blob).unwrap())).unwrap();
        }
        assert_eq!(program.link(&farm.local()), first);
        assert_eq!(farm.counters().jobs_run, runs);
    }
}

#[test]
fn a_cache_smaller_than_the_link_serves_it_and_then_shrinks() {
    let mut sandbox = kiln_harness::sandbox!();
    sandbox.set_env("KILN_CACHE_SIZE", "1");
    let farm = Farm::start_in(sandbox, &[]);
    let program = Program::small(&farm.sandbox, &llvm(), 0);
    assert_eq!(program.link(&farm.local()), program.stock(&farm.sandbox));
    wait_until("the cache to shrink", || files(&farm.sandbox.kiln_dir().join("store/v1/blobs")).is_empty());
}

#[test]
fn large_blobs_and_long_commands_arrive_whole() {
    let farm = Farm::start(&[]);
    let mut random = fastrand::Rng::with_seed(1);
    let table: String = (0..3 << 20).map(|_| random.alphanumeric()).collect();
    let text =
        format!("{}@table = addrspace(4) constant [{} x i8] c\"{table}\"", source(0, 1, 0), table.len());
    let program = Program::new(&farm.sandbox, &llvm(), &text).with_words(&["--no-undefined"; 10_000]);
    let stock = program.stock(&farm.sandbox);
    assert!(program.link(&farm.local()) == stock && stock.len() > 3 << 20);
}

#[test]
fn equal_jobs_of_two_links_run_once() {
    let farm = Farm::start(&[]);
    let gate = Gate::closed(&farm.sandbox);
    let program = Program::small(&farm.sandbox, &gate.bin, 0);
    let links = [(); 2].map(|()| program.link_in_background(&farm.local()));
    wait_until("the jobs to merge", || farm.counters().jobs_merged == 1);
    gate.open();
    assert_eq!(links.map(|link| link.join().unwrap()), [(); 2].map(|()| program.stock(&farm.sandbox)));
    assert_eq!(farm.counters().jobs_run, 1);
}

#[test]
fn a_clients_jobs_setting_resizes_a_running_daemon() {
    let farm = Farm::start(&[]);
    let gate = Gate::closed(&farm.sandbox);
    let link = |seed, jobs| {
        let config = config(&farm.sandbox, &[("KILN_JOBS", jobs)]);
        Program::small(&farm.sandbox, &gate.bin, seed).link_in_background(&config)
    };
    let mut links = vec![link(0, "1"), link(1, "1")];
    wait_until("both jobs to arrive", || farm.counters().bytes_received > 0 && gate.waiting().len() == 1);
    assert_eq!(farm.stats().workers[0].slots, 1);
    links.push(link(2, "3"));
    gate.wait_for(3);
    gate.open();
    links.into_iter().for_each(|link| drop(link.join().unwrap()));
}

#[test]
fn a_killed_worker_takes_its_processes_and_costs_one_retry() {
    let farm = Farm::start(&[]);
    let gate = Gate::closed(&farm.sandbox);
    let program = Program::small(&farm.sandbox, &gate.bin, 0);
    let link = program.link_in_background(&farm.local());
    let job = gate.wait_for(1)[0];
    let parent = |pid: u32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
        status.lines().find_map(|line| line.strip_prefix("PPid:")?.trim().parse().ok()).unwrap()
    };
    let forker = parent(job);
    send(parent(forker), Signal::KILL);
    wait_until_gone(forker);
    wait_until_gone(job);
    gate.open();
    assert_eq!(link.join().unwrap(), program.stock(&farm.sandbox));
    assert_eq!(farm.counters().jobs_retried, 1);
}

#[test]
fn a_job_that_is_killed_as_if_for_memory_runs_again_alone() {
    let farm = Farm::start(&[]);
    let gate = Gate::closed(&farm.sandbox);
    let config = config(&farm.sandbox, &[("KILN_JOBS", "2")]);
    let links = [0, 1].map(|seed| Program::small(&farm.sandbox, &gate.bin, seed).link_in_background(&config));
    let jobs = gate.wait_for(2);
    send(jobs[0], Signal::KILL);
    wait_until("the worker to notice", || farm.daemon.log().contains("running it again alone"));
    assert_eq!(gate.waiting(), [jobs[1]]);
    gate.open();
    links.into_iter().for_each(|link| drop(link.join().unwrap()));
}

#[test]
fn history_and_counters_survive_a_restart() {
    let mut farm = Farm::start(&[]);
    let record = |output: &str, route, reason: &str| LinkRecord {
        only_compiles: false,
        verification: None,
        output: output.into(),
        route,
        detours: Detours::one(GivenUp::Kiln, Reason::KilnFailed { error: reason.into() }),
        started: SystemTime::UNIX_EPOCH,
        duration: Duration::from_millis(5),
        failed: false,
        targets: Vec::new(),
    };
    let records = [record("/a", Route::Whole, "asm"), record("/b", Route::Fallback, "disk")];
    records.iter().for_each(|record| Connection::open(&farm.local()).unwrap().record_link(record).unwrap());
    Connection::stop_local(&farm.local(), &|| ()).unwrap();
    farm.restart(&[]);

    let connection = Connection::open(&farm.local()).unwrap();
    assert_eq!(connection.history(None).unwrap().as_ref(), Some(&records[1]));
    assert_eq!(connection.history(Some("/a")).unwrap().as_ref(), Some(&records[0]));
    assert_eq!(connection.history(Some("/c")).unwrap(), None);
    let counters = farm.counters();
    assert_eq!((counters.links, counters.whole_reasons["asm"], counters.fallback_reasons["disk"]), (2, 1, 1));
    connection.administer(Administration::ZeroStats).unwrap();
    assert_eq!(farm.counters().links, 0);
}
