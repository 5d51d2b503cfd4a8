//! The daemon that `kiln` starts by itself.

use std::fs;
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::process::{Child, Stdio};

use kiln_connection::{Connection, StatsReply};
use kiln_harness::{Line, Sandbox, program, sandbox, stderr, wait_until};
use rustix::process::Signal;

use crate::hook::Gate;
use crate::rig::{Program, command_for, config, device_link, files, llvm, send, source, wait_until_gone};

fn stats(sandbox: &Sandbox) -> StatsReply {
    Connection::open_to_ask(&config(sandbox, &[])).unwrap().stats().unwrap()
}

fn start(sandbox: &Sandbox, program: &Program, output: &str) -> Child {
    sandbox.command(&command_for(sandbox, program, output)).env("KILN_EXACT", "1").spawn().unwrap()
}

#[test]
fn twenty_clients_get_one_daemon_that_keeps_nothing_of_theirs() {
    let sandbox = sandbox!();
    let small = Program::small(&sandbox, &llvm(), 0);
    let holding_a_file = Line::new("sh").args(["-c", "exec \"$@\" 7>held", "sh"]).env("KILN_EXACT", "1");
    let link = |n| command_for(&sandbox, &small, &format!("out{n}")).after(holding_a_file.clone());
    let clients: Vec<_> = (0..20).map(|n| sandbox.command(&link(n)).spawn().unwrap()).collect();
    assert!(clients.into_iter().all(|mut client| client.wait().unwrap().success()));

    let log = fs::read_to_string(sandbox.kiln_dir().join("kilnd.log")).unwrap();
    assert_eq!(log.matches(" ready ").count(), 1, "{log}");
    let StatsReply { pid, counters, .. } = stats(&sandbox);
    assert_eq!(counters.map(|counters| (counters.links, counters.jobs_run)), Some((20, 1)));
    let open = fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten().map(|entry| entry.path());
    let mut open = open.chain([format!("/proc/{pid}/cwd").into()]).flat_map(fs::read_link);
    assert_eq!(open.find(|path| path.starts_with(sandbox.folder())), None);
    assert_eq!(fs::metadata(sandbox.kiln_dir().join("run")).unwrap().mode() & 0o777, 0o700);
}

#[test]
fn it_serves_a_very_long_folder_and_exits_when_idle() {
    let mut sandbox = sandbox!();
    let folder = sandbox.path("long name ".repeat(20)).join("x".repeat(200));
    sandbox.set_env("KILN_DIR", &folder);
    sandbox.set_env("KILN_IDLE_TIME", "1");
    let small = Program::small(&sandbox, &llvm(), 0);
    sandbox.reported(&command_for(&sandbox, &small, "out").env("KILN_EXACT", "1")).assert_route("whole");
    wait_until("the daemon to exit", || {
        fs::read_to_string(folder.join("kilnd.log")).unwrap().contains("no work")
    });
}

#[test]
fn it_takes_each_links_cache_size_and_exits_when_its_folder_is_deleted() {
    let sandbox = sandbox!();
    let link = command_for(&sandbox, &Program::small(&sandbox, &llvm(), 0), "out").env("KILN_EXACT", "1");
    sandbox.run(&link);
    sandbox.run(&link.env("KILN_CACHE_SIZE", "1GB"));
    let StatsReply { pid, cache_limit, .. } = stats(&sandbox);
    assert_eq!(cache_limit, 1_000_000_000);
    wait_until("the folder to go", || fs::remove_dir_all(sandbox.kiln_dir()).is_ok());
    wait_until_gone(pid);
}

#[test]
fn a_link_outlives_its_daemon() {
    let sandbox = sandbox!();
    let gate = Gate::closed(&sandbox);
    let small = Program::small(&sandbox, &gate.bin, 0);
    let mut client = start(&sandbox, &small, "out");
    let job = gate.wait_for(1)[0];
    send(stats(&sandbox).pid, Signal::KILL);
    wait_until_gone(job);
    gate.open();
    assert!(client.wait().unwrap().success());
    assert_eq!(sandbox.read("out"), small.stock(&sandbox));
}

#[test]
fn a_job_is_killed_when_the_last_client_that_wants_it_goes() {
    let sandbox = sandbox!();
    let gate = Gate::closed(&sandbox);
    let small = Program::small(&sandbox, &gate.bin, 0);
    let mut first = start(&sandbox, &small, "first");
    let job = gate.wait_for(1)[0];
    let mut second = start(&sandbox, &small, "second");
    wait_until("the jobs to merge", || stats(&sandbox).counters.unwrap().jobs_merged == 1);

    // A test runner that was started in the background ignores SIGINT, and so would kiln.
    send(first.id(), Signal::TERM);
    assert!(!first.wait().unwrap().success());
    let log = || fs::read_to_string(sandbox.kiln_dir().join("kilnd.log")).unwrap();
    wait_until("the daemon to notice", || log().contains("a link ended early"));
    assert_eq!((gate.waiting(), stats(&sandbox).jobs_running), (vec![job], 1));

    send(second.id(), Signal::TERM);
    assert!(!second.wait().unwrap().success());
    wait_until_gone(job);
    assert!(!sandbox.path("first").exists() && !sandbox.path("second").exists());
}

#[test]
fn no_damage_to_its_folder_changes_a_link() {
    let sandbox = sandbox!();
    sandbox.write("a.ll", source(0, 3, 0));
    let link = || {
        sandbox.reported(&device_link(&sandbox, "a.ll", "out")).assert_route("split");
        sandbox.read("out")
    };
    let first = link();
    type Damage = fn(&[u8]) -> Vec<u8>;
    let damages: [Damage; 3] = [
        |bytes| bytes[..bytes.len() / 2].into(),
        |bytes| bytes.iter().map(|byte| byte.wrapping_mul(31) ^ 0xa5).collect(),
        |bytes| bytes.iter().enumerate().map(|(at, byte)| byte ^ u8::from(at % 200 == 100)).collect(),
    ];
    for (damage, while_running) in damages.iter().flat_map(|damage| [(damage, true), (damage, false)]) {
        if !while_running {
            sandbox.stop_daemon();
        }
        for file in files(&sandbox.kiln_dir()) {
            // The socket can't be read, and a running daemon may remove a file at any time.
            fs::read(&file).and_then(|bytes| fs::write(&file, damage(&bytes))).ok();
        }
        assert!(link() == first);
    }
}

#[test]
fn a_full_disk_is_named_and_the_link_still_succeeds() {
    let mut sandbox = sandbox!();
    sandbox.unset_env("KILN_STRICT");
    let small = Program::small(&sandbox, &llvm(), 0);
    let folder = sandbox.path("tiny");
    fs::create_dir(&folder).unwrap();
    for size in ["4096", "12288", "20480"] {
        // The daemon ends with the private mount, since it is in the same namespace of processes.
        let on_tiny_disk =
            Line::new(program("bwrap")).args(["--dev-bind", "/", "/", "--unshare-pid", "--proc", "/proc"]);
        let on_tiny_disk = on_tiny_disk.args(["--die-with-parent", "--size", size, "--tmpfs"]).arg(&folder);
        let link = command_for(&sandbox, &small, size).env("KILN_EXACT", "1").env("KILN_DIR", &folder);
        let said = stderr(&sandbox.run(&link.after(on_tiny_disk)));
        assert!(said.contains("No space left on device"), "{size}: {said}");
        assert_eq!(sandbox.read(size), small.stock(&sandbox));
    }
}

/// Four whole links, one for each target, under a jobserver with two slots.
#[test]
fn a_link_runs_as_many_jobs_as_make_allows() {
    for (style, is_interrupted) in [("pipe", false), ("fifo", false), ("fifo", true)] {
        let mut sandbox = sandbox!();
        let gate = Gate::closed(&sandbox);
        for tool in ["llvm-as", "llvm-dis", "llvm-link", "opt", "llc", "clang"] {
            std::os::unix::fs::symlink(llvm().join(tool), gate.bin.join(tool)).unwrap();
        }
        for (name, value) in [("KILN_EXACT", "1"), ("KILN_JOBS", "4")] {
            sandbox.set_env(name, value);
        }
        sandbox.set_env("KILN_LLVM", &gate.bin);
        sandbox.write("a.ll", source(0, 1, 0));
        let link = ["device-link", "a.ll", "--arch", "gfx900,gfx906,gfx908,gfx90a", "-o", "out"];

        let mut fifo = None;
        let line = if style == "pipe" {
            sandbox.write("Makefile", format!("out:\n\t+\"$$PROGRAM\" {}\n", link.join(" ")));
            Line::new(program("make")).args(["-s", "-j2"]).env("PROGRAM", &sandbox.kiln().words[0])
        } else {
            sandbox.run(&Line::new("mkfifo").arg("tokens"));
            let fifo =
                fifo.insert(fs::File::options().read(true).write(true).open(sandbox.path("tokens")).unwrap());
            fifo.write_all(b"+").unwrap();
            let flags = format!("-j2 --jobserver-auth=fifo:{}", sandbox.path("tokens").display());
            sandbox.kiln().args(link).env("MAKEFLAGS", flags)
        };
        let build = sandbox.command(&line).stderr(Stdio::piped()).spawn().unwrap();
        let running = gate.wait_for(2);
        gate.open_for(running[0]);
        wait_until("one job to end", || stats(&sandbox).counters.unwrap().jobs_run == 1);
        gate.wait_for(2);
        assert_eq!(stats(&sandbox).workers[0].slots, 2);
        if is_interrupted {
            send(build.id(), Signal::TERM);
        } else {
            gate.open();
        }

        // make complains of tokens that it does not get back.
        let output = build.wait_with_output().unwrap();
        assert_eq!((output.status.success(), stderr(&output)), (!is_interrupted, String::new()));
        assert!(fifo.is_none_or(|fifo| rustix::io::ioctl_fionread(fifo) == Ok(1)));
    }
}
