//! What one command sets does not hold for the next, and whose settings count.

use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::{MetadataExt, chown, lchown, symlink};

use kiln_harness::{Line, Sandbox, program, sandbox, stderr, stdout, wait_until};

use crate::hook::Gate;
use crate::rig::{Farm, Program, command_for, device_link, files, llvm, source, wait_until_gone};
use crate::scene::{STRANGER, daemon_by, need_root, stats_by};

fn link(sandbox: &Sandbox, seed: u32) -> Line {
    let input = format!("{seed}.ll");
    sandbox.write(&input, source(seed, 3, 0));
    device_link(sandbox, &input, "out")
}

/// Its CPUs, its priority, its policy and its limit on memory.
fn circumstances(pid: u32) -> [String; 4] {
    let read = |file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    let line = |file, start| read(file).lines().find(|line| line.starts_with(start)).unwrap().to_owned();
    let field = |n| read("stat").rsplit(") ").next().unwrap().split(' ').nth(n).unwrap().to_owned();
    [line("status", "Cpus_allowed_list"), field(16), field(38), line("limits", "Max address space")]
}

#[test]
fn a_job_has_the_cpus_priority_and_limits_of_its_own_command() {
    let sandbox = sandbox!();
    let gate = Gate::closed(&sandbox);
    let own = circumstances(std::process::id());
    let first_cpu = own[0].split(['\t', '-', ',']).nth(1).unwrap();
    let launchers = [
        &["env"][..],
        &["taskset", "-c", first_cpu],
        &["nice", "-n", "1"],
        &["chrt", "--batch", "0"],
        &["prlimit", "--as=64000000000"],
    ];
    let mut clients = Vec::new();
    // The plain command comes last, while the others' daemons are all busy.
    for (seed, launcher) in launchers.iter().enumerate().rev() {
        let line =
            command_for(&sandbox, &Program::small(&sandbox, &gate.bin, seed as u32), &format!("out{seed}"));
        let line = line.after(Line::new(program(launcher[0])).args(&launcher[1..])).env("KILN_EXACT", "1");
        let before = gate.waiting();
        clients.push(sandbox.command(&line).spawn().unwrap());
        let job = gate.wait_for(clients.len()).into_iter().find(|job| !before.contains(job)).unwrap();
        assert_eq!(circumstances(job), circumstances(clients.last().unwrap().id()), "{launcher:?}");
    }
    gate.open();
    assert!(clients.into_iter().all(|mut client| client.wait().unwrap().success()));
    assert_eq!(stdout(&sandbox.run(&sandbox.kiln().arg("stop"))).matches("stopped the daemon").count(), 5);
}

#[test]
fn a_link_with_other_terms_replaces_an_idle_daemon_and_a_question_does_not() {
    let sandbox = sandbox!();
    let other_terms = |line: &Line| line.clone().env("KILN_MEMORY", "3GiB");
    sandbox.run(&link(&sandbox, 0));
    let first = daemon_by(&sandbox, Line::clone);
    assert_eq!(daemon_by(&sandbox, other_terms), first);
    sandbox.reported(&other_terms(&link(&sandbox, 0))).assert_route("split").assert_lowered(0);
    wait_until_gone(first);
}

#[test]
fn only_a_command_that_adds_to_the_cache_holds_it_to_its_size() {
    let sandbox = sandbox!();
    let tiny = |line: &Line| line.clone().env("KILN_CACHE_SIZE", "1KB");
    sandbox.run(&link(&sandbox, 0));
    sandbox.stop_daemon();
    for words in [&["stats"][..], &["explain"], &["cache", "verify"], &["cache", "export", "file"], &["stop"]]
    {
        sandbox.run(&tiny(&sandbox.kiln().args(words)));
    }
    sandbox.reported(&link(&sandbox, 0)).assert_route("split").assert_lowered(0);

    let daemon = daemon_by(&sandbox, Line::clone);
    sandbox.run(&tiny(&link(&sandbox, 1)));
    wait_until("the cache to shrink", || {
        stats_by(&sandbox, Line::clone)["cache_bytes"].as_u64() <= Some(1000)
    });
    assert_eq!(daemon_by(&sandbox, Line::clone), daemon);
}

#[test]
fn a_read_only_link_writes_nothing_while_another_may() {
    let mut sandbox = sandbox!();
    sandbox.set_env("KILN_REMOTE", sandbox.path("remote"));
    fs::create_dir(sandbox.path("remote")).unwrap();
    let gate = Gate::closed(&sandbox);
    let writing =
        command_for(&sandbox, &Program::small(&sandbox, &gate.bin, 0), "gated").env("KILN_EXACT", "1");
    let mut writing = sandbox.command(&writing.env("KILN_JOBS", "2")).spawn().unwrap();
    gate.wait_for(1);
    let read_only = link(&sandbox, 1).env("KILN_REMOTE_READ_ONLY", "1").env("KILN_JOBS", "2");
    let lowered = sandbox.reported(&read_only).assert_route("split").lowered;
    gate.open();
    assert!(writing.wait().unwrap().success());
    sandbox.stop_daemon();
    assert!(!files(&sandbox.path("remote")).is_empty());

    let fresh = sandbox!();
    fresh.reported(&link(&fresh, 1).env("KILN_REMOTE", sandbox.path("remote"))).assert_lowered(lowered);
}

#[test]
fn a_daemon_that_was_started_by_hand_serves_all_but_a_command_with_a_store_of_its_own() {
    let farm = Farm::start(&[]);
    let sandbox = &farm.sandbox;
    sandbox.run(&link(sandbox, 0).env("KILN_CACHE_SIZE", "1").after(Line::new("nice")));
    assert!(farm.daemon.log().contains("linked"));
    sandbox.reported(&link(sandbox, 0).env("KILN_REMOTE", sandbox.path("remote"))).assert_lowered(0);
    wait_until("an upload", || !files(&sandbox.path("remote")).is_empty());
    assert_eq!(farm.stats().pid, farm.daemon.pid());
}

#[test]
fn another_users_project_file_names_no_server_until_its_folder_is_trusted() {
    need_root();
    let (farm, mut sandbox) = (Farm::start(&[]), sandbox!());
    let _worker = farm.worker(&llvm(), &[]);
    sandbox.unset_env("KILN_STRICT");
    let settings =
        format!("server = '{}'\nstrict = true\n[[budget]]\nkernel = 'k0'\nno_spills = true", farm.url());
    let (file, real) = (sandbox.path("../kiln.toml"), sandbox.write("real", &settings));
    symlink(real, &file).unwrap();
    lchown(&file, Some(STRANGER), None).unwrap();
    assert!(stderr(&sandbox.run(&sandbox.kiln().arg("config"))).contains("is ignored"));
    fs::remove_file(&file).unwrap();
    chown(sandbox.write(&file, settings), Some(STRANGER), None).unwrap();

    let said = sandbox.reported(&link(&sandbox, 0)).assert_route("split").stderr.clone();
    assert_eq!((said.lines().count(), farm.counters().bytes_received), (1, 0), "{said}");
    let shown = stdout(&sandbox.run(&sandbox.kiln().arg("config")));
    assert!(
        ["strict = true", "budget for `k0`", "server = (not set)"].iter().all(|text| shown.contains(text))
    );

    let advice = said.split('`').find(|piece| piece.starts_with("trusted_folders")).unwrap();
    sandbox.write(sandbox.config_dir().join("kiln/config.toml"), advice);
    assert_eq!(sandbox.reported(&link(&sandbox, 1)).assert_route("split").stderr, "");
    assert!(farm.counters().bytes_received > 0);
}

#[test]
fn strict_holds_however_it_is_spelt_when_a_file_has_a_mistake() {
    let mut sandbox = sandbox!();
    sandbox.unset_env("KILN_STRICT");
    let line = command_for(&sandbox, &Program::small(&sandbox, &llvm(), 0), "out");
    for (file, variable, is_strict) in [
        ("job = 2", "true", true),
        ("job = 2", " ON ", true),
        ("job = 2", "", false),
        ("\u{feff}strict = true # for CI\r\njobs = ", "", true),
        ("strict = true\njob = 2", "no", false),
    ] {
        sandbox.write("kiln.toml", file);
        let output = sandbox.try_run(&line.clone().env("KILN_STRICT", variable));
        assert_eq!(output.status.success(), !is_strict, "{file} {variable}: {}", stderr(&output));
    }
}

#[test]
fn no_output_or_log_shows_a_password() {
    let sandbox = sandbox!();
    let link = link(&sandbox, 0).env("KILN_STRICT", "0").env("KILN_REPORT", "report");
    let commands = [
        link,
        sandbox.kiln().arg("config"),
        sandbox.kiln().args(["doctor", "none"]),
        sandbox.kiln().arg("stats"),
    ];
    let mut said = String::new();
    for (variable, address) in [
        ("KILN_REMOTE", "https://ci:hunter2@127.0.0.1:1/kiln"),
        ("KILN_SERVER", "htps://ci:hunter2@127.0.0.1:1"),
        ("KILN_SERVER", "http://ci:hunter2@127.0.0.1:1"),
        ("KILN_REAPI", "grpc://ci:hunter2@127.0.0.1:1"),
    ] {
        for line in &commands {
            let output = sandbox.try_run(&line.clone().env(variable, address));
            said += &(stdout(&output) + &stderr(&output));
        }
    }
    for file in [sandbox.path("report"), sandbox.kiln_dir().join("kilnd.log")] {
        said += &fs::read_to_string(file).unwrap();
    }
    assert!(said.contains("(hidden)@127.0.0.1:1") && !said.contains("hunter2"), "{said}");
}

#[test]
fn a_certificate_that_cannot_serve_comes_with_the_command_for_one_that_can() {
    let make = |sandbox: &Sandbox, options: &[&str]| {
        let usual = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=farm";
        sandbox.run(&Line::new(program("openssl")).args(usual.split(' ')).args(options));
    };
    let ask = |options: &[&str]| {
        let sandbox = sandbox!();
        make(&sandbox, options);
        let farm = Farm::start_in(sandbox, &["--tls-cert", "cert", "--tls-key", "key"]);
        farm.sandbox.try_run(
            &farm.sandbox.kiln().arg("stats").env("KILN_SERVER", &farm.address).env("KILN_CA", "cert"),
        )
    };
    let refusal = stderr(&ask(&[]));
    let advice = refusal.split_once("`openssl req -x509 ").and_then(|(_, rest)| rest.split_once(" ...`"));
    let options: Vec<_> = advice.expect(&refusal).0.split(' ').collect();
    assert!(ask(&options).status.success());
    assert!(stderr(&ask(&options[..2])).contains("subjectAltName"));
}

#[test]
fn a_shared_folder_is_written_with_the_links_own_umask() {
    let mut sandbox = sandbox!();
    sandbox.set_env("KILN_REMOTE", sandbox.path("remote"));
    let with_umask =
        |mask: &str, line: Line| line.after(Line::new("sh").args(["-c", "umask $0 && exec \"$@\"", mask]));
    sandbox.run(&with_umask("077", sandbox.kiln().arg("stats")));
    sandbox.run(&with_umask("002", link(&sandbox, 0)));
    sandbox.stop_daemon();
    let modes: HashSet<_> =
        files(&sandbox.path("remote")).iter().map(|file| file.metadata().unwrap().mode() & 0o777).collect();
    assert_eq!(modes, [0o664].into());
}
