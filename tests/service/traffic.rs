//! What crosses the network, counted by a relay: a client's round trips, and the bytes that a worker gets.

#[path = "../../bench/farm/relay.rs"]
mod relay;

use std::time::Duration;

use bytes::Bytes;
use clap::Parser;
use futures::future::join_all;
use kiln_daemon::{DaemonOptions, EmbeddedDaemon};
use kiln_digest::Digest;
use kiln_harness::{Compiler, Line, Sandbox, llvm_tool, sandbox};
use kiln_job::{Action, Content, Input, Job, Outcome};
use kiln_toolchain::{Memory, Toolchain};

use self::relay::Relay;
use crate::rig::{Farm, Program, Service, config, llvm, source, worker_line};

/// The empty call that finds the server, the link, and its record.
const UNCHANGED: u64 = 3;
/// The files that the daemon lacks take one more.
const CHANGED: u64 = 4;

fn relay_to(address: &str) -> Relay {
    Relay::to(address, Duration::ZERO).unwrap()
}

fn round_trips(relay: &Relay) -> Vec<u64> {
    // The last frames of an earlier command may come late.
    relay.take().iter().map(|traffic| traffic.round_trips).filter(|&count| count > 0).collect()
}

fn bytes_received(relay: &Relay) -> usize {
    relay.take().iter().map(|traffic| traffic.from_daemon as usize).sum()
}

fn worker_behind(relay: &Relay, sandbox: &Sandbox, flags: &[&str]) -> Service {
    let mut worker = Service::start(sandbox, &worker_line(&relay.url, &llvm()).args(flags));
    worker.logged("connected");
    worker
}

/// Compression leaves three quarters of it.
fn noise(seed: u64, size: usize) -> String {
    let mut random = fastrand::Rng::with_seed(seed);
    (0..size).map(|_| random.alphanumeric()).collect()
}

fn with_table(sandbox: &Sandbox, size: usize) -> Program {
    let table = format!("@table = addrspace(4) constant [{size} x i8] c\"{}\"", noise(0, size));
    Program::new(sandbox, &llvm(), &(source(0, 1, 0) + &table))
}

#[test]
fn round_trips_do_not_grow_with_files_targets_or_units() {
    let (farm, home) = (Farm::start(&[]), sandbox!());
    let (_worker, relay) = (farm.worker(&llvm(), &[]), relay_to(&farm.address));
    for (files, targets) in [(1, "gfx90a"), (8, "gfx942,gfx1100")] {
        let write = |file: u32, seed| {
            let name = format!("{file}.ll");
            home.write(&name, source(seed + file, 2, 0).replace("@k", &format!("@file{file}_k")));
            name
        };
        let names: Vec<_> = (0..files).map(|file| write(file, 0)).collect();
        let line = home.kiln().arg("device-link").args(names).args(["--arch", targets, "-o", "out"]);
        let line = line.env("KILN_LLVM", llvm()).env("KILN_SERVER", &relay.url);
        let link = |line: &Line, route| {
            let report = home.reported(line);
            assert_eq!(report.assert_route(route).stderr, "");
            (round_trips(&relay), report.lowered > 0)
        };
        assert_eq!(link(&line, "split"), (vec![CHANGED], true));
        assert_eq!(link(&line, "split"), (vec![UNCHANGED], false));
        (0..files.div_ceil(2)).for_each(|file| drop(write(file, 100)));
        assert_eq!(link(&line, "split"), (vec![CHANGED], true));
        // Only a result shows that its target must be linked again, whole.
        assert_eq!(link(&line.env("KILN_EXACT_KERNELS", "file0_k0"), "whole"), (vec![UNCHANGED + 1], true));
    }
}

#[test]
fn a_large_link_does_not_wait_for_flow_control() {
    let (farm, home) = (Farm::start(&[]), sandbox!());
    let (_worker, relay) = (farm.worker(&llvm(), &[]), relay_to(&farm.address));
    with_table(&home, 6 << 20).link(&config(&home, &[("KILN_SERVER", &relay.url)]));
    let traffic = relay.take()[0];
    assert!(traffic.to_daemon.min(traffic.from_daemon) > 4 << 20, "{traffic:?}");
    assert_eq!(traffic.round_trips, CHANGED - 1, "it has no record");
}

/// Each target has a stand-in, and they run at once. The outer kiln only records the command.
#[test]
fn the_new_driver_takes_no_more_round_trips() {
    let (farm, home) = (Farm::start(&[]), sandbox!());
    let _worker = farm.worker(&llvm_tool(22, "ld.lld").with_file_name(""), &[]);
    let (relay, hip) = (relay_to(&farm.address), Compiler::hip_new_driver().targets(&["gfx90a", "gfx942"]));
    home.write("a.hip", "__global__ void a(int* p) { *p = 1; } int main() {}");
    let line = hip.link(&home.compile(&hip, &["a.hip"]), "app").env("KILN_SERVER", &relay.url);
    for (most, links) in [(CHANGED, 1), (UNCHANGED, 2)] {
        home.link(&line).assert_route("split");
        assert_eq!((round_trips(&relay), farm.counters().links_split), (vec![most - 1, most - 1, 1], links));
    }
}

#[test]
fn a_worker_is_sent_a_links_file_once_unless_it_keeps_none() {
    const SIZE: usize = 200_000;
    for (flags, copies) in [(&[][..], 1), (&["--blob-cache", "0"], 2)] {
        let (farm, home) = (Farm::start(&[]), sandbox!());
        let relay = relay_to(&farm.address);
        let _worker = worker_behind(&relay, &farm.sandbox, flags);
        let program = with_table(&home, SIZE);
        for program in [program.clone(), program.with_words(&["--no-undefined"])] {
            assert_eq!(program.link(&farm.remote(&home)), program.stock(&home));
        }
        assert_eq!((farm.counters().jobs_run, bytes_received(&relay) / (SIZE * 7 / 10)), (2, copies));
    }
}

/// Its jobs start no program, and give their one input back.
#[tokio::test(flavor = "multi_thread")]
async fn a_worker_fetches_an_input_once_while_its_cache_has_room() {
    let toolchain = Toolchain::discover(&llvm(), None, &Memory::none()).unwrap().identity().clone();
    // The small ones travel with their job, and the large ones don't.
    for size in [100_000, 2_200_000] {
        let sandbox = sandbox!();
        let options = DaemonOptions::try_parse_from(["kilnd", "--listen", "127.0.0.1:0"]).unwrap();
        let daemon = EmbeddedDaemon::start(config(&sandbox, &[]), options).await.unwrap();
        let (relay, room_for_two) = (relay_to(&daemon.address.to_string()), (size * 5 / 2).to_string());
        let _worker = worker_behind(&relay, &sandbox, &["--slots", "2", "--blob-cache", &room_for_two]);
        let blobs = [0, 1, 2].map(|seed| Bytes::from(noise(seed, size)));

        let run = async |&blob: &usize| {
            let name = format!("file{}", fastrand::u64(..));
            let input = Input { name: name.clone(), content: Content::in_memory(blobs[blob].clone()) };
            let action = Action::Programs(Vec::new());
            let job = Job { toolchain: toolchain.clone(), action, inputs: vec![input], outputs: vec![name] };
            let Ok(Outcome::Success(success)) = daemon.execute(job).await else { panic!("a job failed") };
            assert_eq!(success.outputs, [Digest::of(&blobs[blob])]);
        };
        for (at_once, fetched) in [(&[0, 0, 0][..], 1), (&[1], 1), (&[0], 0), (&[2], 1), (&[0], 0), (&[1], 1)]
        {
            join_all(at_once.iter().map(&run)).await;
            assert_eq!(bytes_received(&relay) / (size * 7 / 10), fetched, "{at_once:?} of {size} bytes");
        }
    }
}
