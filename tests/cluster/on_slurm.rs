//! Workers from a real Slurm.

use kiln_harness::{Line, sandbox, wait_for, wait_until};
use rustix::process::Signal;

use crate::login::{Login, workers};
use crate::rig::send;
use crate::slurm::{HOST, Slurm, client};

fn login(slurm: &Slurm, options: &str) -> Login {
    let mut login = Login::new(sandbox!(), &format!("'{}' {options}", client("srun").display()));
    login.sandbox.set_launcher(slurm.entrance());
    login
}

/// Also with the variables of a batch job, and a launcher that starts two tasks.
#[test]
fn a_link_runs_on_a_node_which_is_then_given_back() {
    let slurm = Slurm::start();
    let mut login = login(&slurm, "-p build -n 2 -c 1 --kill-on-bad-exit");
    login.sandbox.set_env("KILN_BURST_IDLE_TIME", "2s");
    let script = login.sandbox.write("job", "#!/bin/sh\nenv | grep ^SLURM >variables\n");
    login.sandbox.run(&Line::new(client("sbatch")).arg(script));
    slurm.wait_for_queue(&[]);
    let variables = String::from_utf8(login.sandbox.read("variables")).unwrap();
    assert!(variables.contains("SLURM_JOB_ID=1\n"));
    variables
        .lines()
        .filter_map(|line| line.split_once('='))
        .for_each(|(name, value)| login.sandbox.set_env(name, value));

    let (_busy, _) = login.occupy();
    let link = login.split_link("app", 12);
    let report = login.start(&link).finish();
    let name = format!("{HOST} (job 2)");
    assert!(report.assert_route("split").lowered >= 12);
    assert_eq!(workers(&report), [&*name]);
    login.logged("this task is not needed");

    slurm.wait_for_queue(&[]);
    assert_eq!(slurm.jobs("all"), ["1 COMPLETED", "2 COMPLETED"]);
    login.logged("dismissing an idle worker");
    login.logged("no longer listening");
    assert!(login.guests().is_empty());
    login.assert_same_as_local(&link, "app");
}

#[test]
fn a_job_that_is_cancelled_midway_costs_only_its_running_units() {
    let slurm = Slurm::start();
    let login = login(&slurm, "-c 1");
    let (busy, local_job) = login.occupy();
    let link = login.split_link("app", 6).env("KILN_LLVM", &login.gate.bin).env("KILN_METHOD", "programs");
    let running = login.start(&link);

    let mut seen = vec![local_job];
    let mut next_unit = || {
        let unit = wait_for("a unit", || login.gate.waiting().into_iter().find(|pid| !seen.contains(pid)));
        seen.push(unit);
        unit
    };
    (0..2).for_each(|_| login.gate.open_for(next_unit()));
    next_unit();
    let guest = &login.guests()[0];
    assert_eq!((&guest["name"], &guest["slots"]), (&format!("{HOST} (job 1)").into(), &1.into()));
    slurm.run(&Line::new(client("scancel")).arg("1"));
    slurm.wait_for_queue(&["2 RUNNING"]);
    login.gate.open_for(next_unit());
    next_unit();
    login.gate.open();

    let report = running.finish();
    assert!(report.assert_route("split").lowered >= 6 && report.reason.is_empty(), "{}", report.reason);
    assert!([1, 2].iter().all(|job| workers(&report).contains(&format!("{HOST} (job {job})"))));
    // Its one slot may have begun its next unit as the first was killed.
    assert!(matches!(login.stats()["jobs_retried"].as_u64(), Some(1 | 2)));
    busy.finish();
    login.assert_same_as_local(&link, "app");

    assert_eq!(slurm.queue(), ["2 RUNNING"]);
    login.sandbox.stop_daemon();
    slurm.wait_for_queue(&[]);
}

#[test]
fn no_request_outlives_its_work_or_a_killed_daemon() {
    let slurm = Slurm::start();
    let mut login = login(&slurm, "-c 1 --exclusive");
    login.sandbox.set_env("KILN_BURST_WORKERS", "2");
    let (busy, _) = login.occupy();
    let on_the_node = login.start(&login.whole_link(1));
    login.gate.wait_for(2);

    let waiting = login.start(&login.whole_link(2));
    slurm.wait_for_queue(&["1 RUNNING", "2 PENDING"]);
    drop(waiting);
    slurm.wait_for_queue(&["1 RUNNING"]);
    login.logged("withdrawing");

    let waiting = login.start(&login.whole_link(3));
    slurm.wait_for_queue(&["1 RUNNING", "3 PENDING"]);
    // Or the request would be granted, and end only because its worker finds no daemon.
    slurm.run(&Line::new(client("scontrol")).args(["hold", "3"]));
    // Its clients would start another daemon, and it must not see them go.
    let daemon = login.daemon();
    send(daemon, Signal::STOP);
    drop((busy, on_the_node, waiting));
    send(daemon, Signal::KILL);
    slurm.wait_for_queue(&[]);
    wait_until("the jobs to end", || login.gate.waiting().is_empty());
}
