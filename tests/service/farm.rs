//! A daemon on the network, with workers that come and go.

#[path = "../../bench/farm/throughput.rs"]
mod throughput;

use std::net::TcpListener;

use clap::Parser;
use kiln_connection::Connection;
use kiln_daemon::{DaemonOptions, EmbeddedDaemon};
use kiln_harness::{Compiler, Sandbox, cuda_path, llvm_tool, sandbox, stderr, stdout, tool, wait_until};
use kiln_job::{Action, Content, Job, Method, Step, Tool};
use kiln_link::{LinkOutcome, Route, Split};
use rustix::process::Signal;

use crate::hook::Gate;
use crate::rig::{Farm, Program, Service, command_for, config, llvm, source, wait_until_gone, worker_line};

/// Links through `kiln`, whose own machine must do the work. Returns what it says about that.
fn declined(farm: &Farm, home: &Sandbox, program: &Program, extra: &[&str]) -> String {
    let line = command_for(home, program, "out").args(extra).env("KILN_SERVER", farm.url());
    let said = stderr(&home.run(&line.env("KILN_EXACT", "1")));
    assert!(said.contains("so this machine did the work"), "{said}");
    assert_eq!(farm.counters().jobs_run, 0);
    said
}

#[test]
fn a_farm_gives_the_bytes_that_one_machine_does() {
    let (farm, alone, home) = (Farm::start(&[]), Farm::start(&[]), sandbox!());
    let _workers = ["one", "two"].map(|name| farm.worker(&llvm(), &["--name", name]));
    let mut program = Program::new(&home, &llvm(), &source(0, 6, 0));
    assert_eq!(program.link(&farm.remote(&home)), program.stock(&home));

    program.link.split = Split::Kernels;
    for method in [Method::Programs, Method::Library] {
        program.link.method = method;
        let result = program.try_link(&farm.remote(&home)).unwrap().results.remove(0);
        let LinkOutcome::Linked(linked) = result.outcome else { panic!("{:?}", result.outcome) };
        assert_eq!(linked.report.route, Route::Split, "{}", linked.report.detours);
        let by = |name| linked.report.unit_reports.iter().filter(|unit| unit.timing.worker == name).count();
        assert!(by("one") + by("two") >= 6);
        assert_eq!(result.code_object, program.link(&alone.local()));
    }
}

#[test]
fn a_farm_runs_the_compiles_of_every_driver() {
    let (farm, mut home) = (Farm::start(&[]), sandbox!());
    home.set_env("KILN_SERVER", farm.url());
    home.set_env("KILN_COMPILES", "1");
    let (newest, cuda) = (llvm_tool(22, "ld.lld").with_file_name(""), cuda_path());
    let _worker =
        farm.worker(&llvm(), &["--toolchain", newest.to_str().unwrap(), "--cuda", cuda.to_str().unwrap()]);
    home.write("a.cu", "__global__ void a(float* p) { *p *= p[1]; } __global__ void b(int* p) { *p = 2; }");
    let (hip, cuda) = (Compiler::hip(22).compile_flags(&["-xhip"]), Compiler::cuda());
    let old_cuda = cuda.clone().without_rdc().release(19).flags(&["-w"]);
    for compiler in [hip.clone().without_rdc(), hip, cuda.clone().without_rdc(), cuda, old_cuda] {
        for method in ["library", "programs"] {
            let report = home.link(&compiler.compile("a.cu", "a.o").env("KILN_METHOD", method));
            assert_eq!(report.assert_route("split").stderr, "", "{compiler:?}");
        }
    }
    assert!(farm.counters().jobs_run > 20 && !Connection::is_running(&config(&home, &[])));
}

/// The options that the real drivers pass are allowed, and their tools work in the sandbox.
#[test]
fn a_farm_runs_the_links_of_every_driver() {
    let (farm, mut home) = (Farm::start(&[]), sandbox!());
    home.set_env("KILN_SERVER", farm.url());
    let (newest, cuda) = (llvm_tool(22, "ld.lld").with_file_name(""), cuda_path());
    let _worker =
        farm.worker(&llvm(), &["--toolchain", newest.to_str().unwrap(), "--cuda", cuda.to_str().unwrap()]);
    let kernels = "__global__ void a(int* p) { *p = 1; } __global__ void b(int* p) { *p = 2; } int main() {}";
    let region = "int main() { int x = 0;\n#pragma omp target map(x)\nx = 1;\nreturn x; }";
    for (compiler, name, text) in [
        (Compiler::hip(19), "old.hip", kernels),
        (Compiler::hip_new_driver(), "new.hip", kernels),
        (Compiler::cuda(), "cuda.cu", kernels),
        (Compiler::openmp("gfx90a"), "openmp.cpp", region),
    ] {
        home.write(name, text);
        let link = compiler.link(&home.compile(&compiler, &[name]), "app");
        // The exact bytes of clang 19's OpenMP link come only from its own wrapper, on the client.
        let routes = if name == "openmp.cpp" { 1 } else { 2 };
        for (exact, route) in [("0", "split"), ("1", "whole")].into_iter().take(routes) {
            let before = farm.counters().jobs_run;
            let report = home.link(&link.clone().env("KILN_EXACT", exact));
            assert!(!report.assert_route(route).stderr.contains("this machine"), "{name}: {}", report.stderr);
            assert!(farm.counters().jobs_run > before, "{name}, {route}");
        }
    }
}

#[test]
fn without_the_toolchain_the_client_does_the_work_and_says_why() {
    let (farm, home) = (Farm::start(&[]), sandbox!());
    let _other_toolchain = farm.worker(&Gate::closed(&farm.sandbox).bin, &[]);
    let program = Program::small(&home, &llvm(), 0);
    assert!(declined(&farm, &home, &program, &[]).contains("no worker has this toolchain"));
    assert_eq!(home.read("out"), program.stock(&home));
}

#[test]
fn a_forbidden_option_is_named_and_the_build_goes_on() {
    let (farm, home) = (Farm::start(&[]), sandbox!());
    let _worker = farm.worker(&llvm(), &[]);
    let said = declined(&farm, &home, &Program::small(&home, &llvm(), 0), &["--sort-section=name"]);
    assert!(said.contains("workers do not allow `--sort-section=name`"), "{said}");
}

/// No link has such a job, so it is handed to the daemon's executor itself.
#[tokio::test(flavor = "multi_thread")]
async fn a_job_cannot_read_the_workers_files() {
    let sandbox = sandbox!();
    let options = DaemonOptions::try_parse_from(["kilnd", "--listen", "127.0.0.1:0"]).unwrap();
    let daemon = EmbeddedDaemon::start(config(&sandbox, &[]), options).await.unwrap();
    let mut worker = Service::start(&sandbox, &worker_line(&format!("http://{}", daemon.address), &llvm()));
    worker.logged("connected");
    wait_until("the worker to join", || daemon.has_workers());

    let file = sandbox.write("private", "only this machine has this text.");
    let text = source(0, 1, 0) + &format!("module asm \".incbin \\22{}\\22\"", file.display());
    let program = Program::new(&sandbox, &llvm(), &text);
    let bitcode = Content::in_memory(program.contents.into_values().next().unwrap());
    let link = Step::new(Tool::Lld, ["-shared", "-plugin-opt=mcpu=gfx90a", "a.o", "-o", "out"]);
    let job = Job::single(&program.link.toolchain, Action::Programs(vec![link]), "a.o", bitcode, "out");
    match daemon.execute(job).await {
        Ok(outcome) => assert!(worker.log().contains("no Landlock"), "{outcome:?}"),
        Err(error) => assert!(error.to_string().contains("Could not find incbin file"), "{error}"),
    }
}

#[test]
fn each_limit_is_named_when_it_is_passed() {
    for (daemon_flags, worker_flags, expected) in [
        (&["--max-blob-size", "100"][..], &[][..], "an input is larger than the limit of 100 B"),
        (&["--max-link-size", "100"], &[], "the link is larger than the limit of 100 B"),
        (&["--max-queue", "0"], &[], "the queue is full"),
        (&["--max-links", "0"], &[], "limit of 0 links at once"),
        (&[], &["--job-time", "1ms"], "ran past the limit of 1ms"),
        (&[], &["--job-memory", "4MiB"], "more memory than the limit of 4.0 MiB"),
    ] {
        let (farm, home) = (Farm::start(daemon_flags), sandbox!());
        let _worker = farm.worker(&llvm(), worker_flags);
        let said = declined(&farm, &home, &Program::small(&home, &llvm(), 0), &[]);
        assert!(said.contains(expected), "{said}");
    }
}

#[test]
fn a_silent_workers_job_goes_elsewhere_and_its_late_reply_is_harmless() {
    let (farm, home) = (Farm::start(&["--lease", "2s"]), sandbox!());
    let gate = Gate::closed(&home);
    let silent = farm.worker(&gate.bin, &[]);
    let program = Program::small(&home, &gate.bin, 0);
    let link = program.link_in_background(&farm.remote(&home));
    gate.wait_for(1);
    let _second = farm.worker(&gate.bin, &[]);
    silent.signal(Signal::STOP);
    gate.open();
    assert_eq!(link.join().unwrap(), program.stock(&home));

    silent.signal(Signal::CONT);
    wait_until("the worker to come back", || farm.stats().workers.len() == 2);
    let counters = farm.counters();
    assert!(counters.jobs_run == 1 && counters.jobs_retried >= 1, "{counters:?}");
}

#[test]
fn a_worker_finishes_its_job_before_it_obeys_sigterm() {
    let (farm, home) = (Farm::start(&[]), sandbox!());
    let gate = Gate::closed(&home);
    let mut worker = farm.worker(&gate.bin, &[]);
    let program = Program::small(&home, &gate.bin, 0);
    let link = program.link_in_background(&farm.remote(&home));
    gate.wait_for(1);
    worker.signal(Signal::TERM);
    wait_until("the worker to drain", || farm.stats().workers[0].draining);
    gate.open();
    assert_eq!(link.join().unwrap(), program.stock(&home));
    assert!(worker.exit().success());
    assert_eq!(farm.counters().jobs_retried, 0);
}

#[test]
fn workers_and_clients_come_back_to_a_restarted_daemon() {
    let (mut farm, home) = (Farm::start(&[]), sandbox!());
    let gate = Gate::closed(&home);
    let _worker = farm.worker(&gate.bin, &[]);
    let program = Program::small(&home, &gate.bin, 0);
    let link = program.link_in_background(&farm.remote(&home));
    let first = gate.wait_for(1)[0];
    farm.restart(&[]);
    wait_until_gone(first);
    gate.open();
    assert_eq!(link.join().unwrap(), program.stock(&home));
}

#[test]
fn a_dead_or_mute_server_is_an_error_that_names_it() {
    let home = sandbox!();
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", mute.local_addr().unwrap());
    let open = || Connection::open(&config(&home, &[("KILN_SERVER", &url)])).err().unwrap();
    assert_eq!(open().to_string(), format!("cannot reach {url}: no answer"));
    drop(mute);
    assert!(open().to_string().starts_with(&format!("cannot reach {url}: Connection refused")));
}

#[test]
fn thousands_of_jobs_at_once_all_run() {
    let rate =
        throughput::jobs_per_second(env!("CARGO_BIN_EXE_kiln-worker").as_ref(), &llvm(), 2000).unwrap();
    println!("{rate:.0} jobs a second");
}

#[test]
fn amds_layout_runs_on_a_farm_and_the_doctor_proves_it() {
    let (farm, home) = (Farm::start(&[]), sandbox!());
    let doctor = home.kiln().arg("doctor").arg(tool("rocm-19/bin/amdclang++")).env("KILN_SERVER", farm.url());
    let _other = farm.worker(&llvm(), &["--name", "debian"]);
    let without = home.try_run(&doctor);
    assert!(!without.status.success() && stdout(&without).contains("FAIL  server"), "{}", stdout(&without));

    let _worker = farm.worker(&tool("rocm-19/llvm/bin"), &["--name", "rocm"]);
    // The second time, too, a worker must do the work.
    for _ in 0..2 {
        let shown = stdout(&home.run(&doctor));
        for part in
            ["HIP: route split, lowers with its programs", "HIP: lowered by rocm", "OpenMP: lowered by rocm"]
        {
            assert!(shown.contains(part), "{shown}");
        }
    }
}
