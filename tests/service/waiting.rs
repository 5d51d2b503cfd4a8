//! A peer that is frozen or dead is given up, and one that is slow is not.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::UnixListener;
use std::process::Stdio;
use std::time::Duration;
use std::{fs, io, thread};

use kiln_harness::{Line, sandbox, stderr, stdout, succeed};
use rustix::process::Signal;

use crate::hook::Gate;
use crate::rig::{
    Farm, KILND, Program, Service, command_for, config, device_link, llvm, send, source, wait_until_gone,
    worker_line,
};
use crate::scene::{Container, daemon_by};

#[test]
fn a_frozen_daemon_is_replaced_with_one_line_and_stop_kills_it() {
    let sandbox = sandbox!();
    sandbox.write("a.ll", source(0, 2, 0));
    let link = || sandbox.reported(&device_link(&sandbox, "a.ll", "out"));
    link();
    let frozen = daemon_by(&sandbox, Line::clone);
    send(frozen, Signal::STOP);

    let said = link().assert_route("split").assert_lowered(0).stderr.clone();
    assert!(said.lines().count() == 1 && said.contains("did not answer"), "{said}");
    assert_eq!(link().assert_route("split").stderr, "");

    let stop = || stdout(&sandbox.run(&sandbox.kiln().arg("stop")));
    let said = stop();
    assert!(
        said.contains(&format!("killed the daemon (process {frozen})")) && said.contains("stopped the"),
        "{said}"
    );
    wait_until_gone(frozen);
    assert_eq!(stop(), "no daemon was running\n");
}

#[test]
fn a_link_outlives_a_daemon_that_freezes_under_it_which_leaves_when_it_thaws() {
    let sandbox = sandbox!();
    let gate = Gate::closed(&sandbox);
    let small = Program::small(&sandbox, &gate.bin, 0);
    let mut client =
        sandbox.command(&command_for(&sandbox, &small, "out").env("KILN_EXACT", "1")).spawn().unwrap();
    gate.wait_for(1);
    let frozen = daemon_by(&sandbox, Line::clone);
    send(frozen, Signal::STOP);
    gate.open();
    assert!(client.wait().unwrap().success());
    assert_eq!(sandbox.read("out"), small.stock(&sandbox));

    let successor = daemon_by(&sandbox, Line::clone);
    send(frozen, Signal::CONT);
    wait_until_gone(frozen);
    assert_eq!(daemon_by(&sandbox, Line::clone), successor);
}

#[test]
fn only_the_first_link_tells_of_a_dead_farm_and_it_is_used_again_once_it_answers() {
    let (farm, mut home) = (Farm::start(&[]), sandbox!());
    let _worker = farm.worker(&llvm(), &[]);
    home.set_env("KILN_SERVER", farm.url());
    home.write("a.ll", source(0, 2, 0));
    let strict = device_link(&home, "a.ll", "out");
    let link = || home.reported(&strict.clone().env("KILN_STRICT", "0"));

    farm.daemon.signal(Signal::STOP);
    assert!(stderr(&home.try_run(&strict)).contains("cannot reach"));
    assert_eq!(link().assert_route("fallback").stderr.lines().count(), 1);
    let later = link();
    assert!(later.assert_route("fallback").reason.contains("cannot reach") && later.stderr.is_empty());
    assert!(stderr(&home.try_run(&strict)).contains("cannot reach"));

    farm.daemon.signal(Signal::CONT);
    kiln_harness::wait_until("a link on the farm", || link().route == "split");
}

/// Passes bytes on to `address` at `rate` a second, and its answers at once.
fn slow_line_to(address: String, rate: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut near in listener.incoming().flatten() {
            let Ok(mut far) = TcpStream::connect(&address) else { continue };
            let (mut answers, mut back) = (far.try_clone().unwrap(), near.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut answers, &mut back));
            thread::spawn(move || {
                let mut piece = [0; 4096];
                while let Ok(size @ 1..) = near.read(&mut piece)
                    && far.write_all(&piece[..size]).is_ok()
                {
                    thread::sleep(Duration::from_secs(1) * size as u32 / rate as u32);
                }
            });
        }
    });
    url
}

/// The upload takes longer than a client waits for a silent farm, and the result longer than a lease.
#[test]
fn a_slow_line_carries_a_client_and_a_worker() {
    let (farm, home) = (Farm::start(&["--lease", "3s"]), sandbox!());
    let mut worker =
        Service::start(&farm.sandbox, &worker_line(&slow_line_to(farm.address.clone(), 40_000), &llvm()));
    worker.logged("connected");
    let mut random = fastrand::Rng::with_seed(1);
    let table: String = (0..400_000).map(|_| random.alphanumeric()).collect();
    let text =
        format!("{}@table = addrspace(4) constant [{} x i8] c\"{table}\"", source(0, 1, 0), table.len());
    let program = Program::new(&home, &llvm(), &text);

    let url = slow_line_to(farm.address.clone(), 18_000);
    assert!(program.link(&config(&home, &[("KILN_SERVER", &url)])) == program.stock(&home));
    let log = farm.daemon.log();
    assert!(!log.contains("ended early") && !log.contains("a worker left"), "{log}");
}

#[test]
fn links_wait_together_for_a_daemon_that_is_slow_to_start() {
    let sandbox = sandbox!();
    fs::copy(&sandbox.kiln().words[0], sandbox.path("kiln")).unwrap();
    let slow = sandbox.write("slow", "#!/bin/sh\necho >>starts && sleep 4 && exec \"$REAL\" \"$@\"\n");
    sandbox.run(&Line::new("install").arg(slow).arg("kilnd"));
    let ask = Line::new("./kiln").arg("stats").env("REAL", KILND);
    thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(|| sandbox.run(&ask)))));
    assert_eq!(sandbox.read("starts"), b"\n");
}

#[test]
fn stop_reaches_a_daemon_that_does_not_listen_yet_and_one_in_another_view() {
    let sandbox = sandbox!();
    // The daemon waits there for release 0.1's, which does not answer.
    sandbox.write(sandbox.kiln_dir().join("store/v1/index/db"), "");
    fs::create_dir(sandbox.kiln_dir().join("run")).unwrap();
    let released = UnixListener::bind(sandbox.kiln_dir().join("run/socket")).unwrap();
    let container = Container::new(&sandbox, &["--mount"]);
    let mut starting = sandbox
        .command(&container.inside(&sandbox.kiln().arg("stats")))
        .stdout(Stdio::null())
        .spawn()
        .unwrap();
    let _waiting = released.accept().unwrap();
    fs::remove_file(sandbox.kiln_dir().join("run/socket")).unwrap();
    assert!(stdout(&sandbox.run(&sandbox.kiln().arg("stop"))).starts_with("stopped the daemon"));
    starting.wait().unwrap();
}

#[test]
fn a_kiln_dir_whose_server_hangs_costs_one_line() {
    let mut sandbox = sandbox!();
    let (small, container) = (Program::small(&sandbox, &llvm(), 0), Container::new(&sandbox, &["--mount"]));
    fs::create_dir(sandbox.path("hung")).unwrap();
    // A FUSE mount that nobody serves.
    let device = fs::File::options().read(true).write(true).open("/dev/fuse").unwrap();
    let mount = Line::new("mount")
        .args("-i -t fuse -o fd=0,rootmode=40000,user_id=0,group_id=0 none hung".split(' '));
    succeed(sandbox.command(&container.inside(&mount)).stdin(device.try_clone().unwrap()));
    sandbox.set_env("KILN_STRICT", "0");

    let link =
        container.inside(&command_for(&sandbox, &small, "out")).env("KILN_DIR", sandbox.path("hung/kiln"));
    let reports = [(); 2].map(|()| sandbox.reported(&link));
    assert!(reports[0].assert_route("fallback").stderr.contains("its file system does not answer"));
    assert_eq!(reports[1].assert_route("fallback").stderr, "");
    assert_eq!(sandbox.read("out"), small.stock(&sandbox));
}
