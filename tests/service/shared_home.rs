//! One `KILN_DIR` for several hosts, containers and users.

use std::fs::{self, File};
use std::os::unix::fs::{FileTypeExt, PermissionsExt, chown};
use std::os::unix::net::UnixListener;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::thread;

use kiln_harness::{Line, program, sandbox, stderr, wait_until};
use rustix::process::{Pid, Signal, kill_process};

use crate::rig::{Farm, Program, device_link, files, llvm, source, wait_until_gone};
use crate::scene::{Container, STRANGER, daemon_by, need_root, on_host, stats_by};

const HOSTS: [&str; 2] = ["login1", "login2"];

#[test]
fn hosts_share_results_and_counters_but_not_a_daemon() {
    let sandbox = sandbox!();
    sandbox.write("a.ll", source(0, 4, 0));
    let link = |host| sandbox.reported(&on_host(host, &device_link(&sandbox, "a.ll", "out")));
    assert!(link(HOSTS[0]).assert_route("split").lowered >= 4);
    link(HOSTS[1]).assert_route("split").assert_lowered(0);

    let daemons = || HOSTS.map(|host| daemon_by(&sandbox, |line| on_host(host, line)));
    let [first, second] = daemons();
    assert_ne!(first, second);
    for host in HOSTS {
        wait_until("both links to be counted", || {
            stats_by(&sandbox, |line| on_host(host, line))["links"] == 2
        });
    }
    let is_socket = |path: &_| fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
    assert_eq!(files(&sandbox.kiln_dir()).into_iter().find(is_socket), None);

    sandbox.run(&on_host(HOSTS[0], &sandbox.kiln().arg("stop")));
    wait_until_gone(first);
    assert_eq!(daemons()[1], second);
}

#[test]
fn a_released_daemon_on_another_host_holds_nobody_up() {
    let sandbox = sandbox!();
    let run = sandbox.kiln_dir().join("run");
    fs::create_dir_all(&run).unwrap();
    let lock = File::create(run.join("daemon.lock")).unwrap();
    lock.lock().unwrap();
    drop(UnixListener::bind(run.join("socket")).unwrap());
    sandbox.write("a.ll", source(0, 2, 0));
    sandbox.reported(&device_link(&sandbox, "a.ll", "out")).assert_route("split");
    assert!(fs::symlink_metadata(run.join("socket")).unwrap().file_type().is_socket());
}

/// Each host evicts what the other has just made, and has its daemon killed now and then.
#[test]
fn every_link_is_right_while_two_hosts_fight_over_a_small_cache() {
    const LINKS: u32 = 48;
    const PROGRAMS: u32 = 12;
    const CACHE_SIZE: u64 = 60_000;
    let (mut sandbox, reference) = (sandbox!(), sandbox!());
    sandbox.set_env("KILN_CACHE_SIZE", CACHE_SIZE.to_string());
    for program in 0..PROGRAMS {
        let input = sandbox.write(format!("{program}.ll"), source(program, 6, 2));
        reference.run(&device_link(&reference, input.to_str().unwrap(), &program.to_string()));
    }

    let next = AtomicU32::new(0);
    let client = |host| {
        while let number = next.fetch_add(1, Relaxed)
            && number < LINKS
        {
            let (program, output) = (number * 7 % PROGRAMS, format!("{number}.out"));
            let line = device_link(&sandbox, &format!("{program}.ll"), &output);
            sandbox.reported(&on_host(host, &line)).assert_route("split");
            assert!(sandbox.read(&output) == reference.read(program.to_string()), "{output} differs");
            if number % 9 == 4 {
                let daemon = daemon_by(&sandbox, |line| on_host(host, line));
                kill_process(Pid::from_raw(daemon as i32).unwrap(), Signal::KILL).ok();
            }
        }
    };
    thread::scope(|scope| {
        HOSTS.repeat(3).into_iter().for_each(|host| drop(scope.spawn(move || client(host))))
    });

    // A host clears the holds of its own killed daemons.
    daemon_by(&sandbox, |line| on_host(HOSTS[0], line));
    sandbox.run(&on_host(HOSTS[0], &sandbox.kiln().arg("stop")));
    sandbox.run(&on_host(HOSTS[1], &device_link(&sandbox, "0.ll", "last")));
    sandbox.run(&on_host(HOSTS[1], &sandbox.kiln().arg("stop")));
    let blobs = files(&sandbox.kiln_dir().join("store/v1/blobs")).into_iter().flat_map(fs::metadata);
    assert!(blobs.map(|blob| blob.len()).sum::<u64>() <= CACHE_SIZE);
}

#[test]
fn a_container_exports_into_its_own_folder_and_its_daemon_ends_with_it() {
    let sandbox = sandbox!();
    sandbox.write("a.ll", source(0, 3, 0));
    sandbox.run(&device_link(&sandbox, "a.ll", "out"));
    fs::create_dir(sandbox.path("private")).unwrap();

    let container = Container::new(&sandbox, &["--mount"]);
    sandbox.run(&container.inside(&Line::new("mount").args(["-t", "tmpfs", "none", "private"])));
    sandbox.run(&container.inside(&sandbox.kiln().args(["cache", "export", "private/file"])));
    let exported = sandbox.run(&container.inside(&Line::new("cat").arg("private/file"))).stdout;
    assert!(!sandbox.path("private/file").exists());

    let fresh = sandbox!();
    fresh.write("a.ll", source(0, 3, 0));
    fresh.run(&fresh.kiln().args(["cache", "import"]).arg(fresh.write("file", exported)));
    fresh.reported(&device_link(&fresh, "a.ll", "out")).assert_route("split").assert_lowered(0);

    let (inner, outer) =
        (daemon_by(&sandbox, |line| container.inside(line)), daemon_by(&sandbox, Line::clone));
    drop(container);
    wait_until_gone(inner);
    assert_eq!(daemon_by(&sandbox, Line::clone), outer);
}

#[test]
fn it_links_under_fakeroot_and_refuses_another_users_folder() {
    need_root();
    let mut sandbox = sandbox!();
    // The checkout may be in a home folder that only root can enter.
    for name in ["kiln", "kilnd", "kiln-worker"] {
        let built = std::path::Path::new(&sandbox.kiln().words[0]).with_file_name(name);
        fs::hard_link(&built, sandbox.path(name))
            .or_else(|_| fs::copy(&built, sandbox.path(name)).map(drop))
            .unwrap();
    }
    fs::set_permissions(sandbox.path(".."), PermissionsExt::from_mode(0o777)).unwrap();
    chown(sandbox.folder(), Some(STRANGER), None).unwrap();
    sandbox.set_env("TMPDIR", sandbox.folder());
    sandbox.write("a.ll", source(0, 2, 0));

    let as_root = device_link(&sandbox, "a.ll", "out");
    let as_user = |mut line: Line| {
        line.words[0] = sandbox.path("kiln").into();
        let ids = [format!("--reuid={STRANGER}"), format!("--regid={STRANGER}"), "--clear-groups".into()];
        line.after(Line::new(program("setpriv")).args(ids).arg(program("fakeroot")))
    };
    let link = as_user(as_root.clone()).env("KILN_REPORT", "report");
    for _session in 0..2 {
        sandbox.run(&link);
        kiln_harness::Report::read(&sandbox.path("report")).assert_route("split");
    }
    assert!(stderr(&sandbox.try_run(&as_root)).contains("it belongs to another user"));
    sandbox.run(&as_user(sandbox.kiln().arg("stop")));
}

#[test]
fn a_farm_whose_folder_is_deleted_serves_on() {
    let (mut farm, home) = (Farm::start(&[]), sandbox!());
    let _worker = farm.worker(&llvm(), &[]);
    let program = Program::small(&home, &llvm(), 0);
    let first = program.link(&farm.remote(&home));
    wait_until("the folder to go", || fs::remove_dir_all(farm.sandbox.kiln_dir()).is_ok());
    farm.daemon.logged("making its folders again");
    wait_until("it to listen again", || farm.daemon.log().matches("\"ready\"").count() == 2);
    assert_eq!(program.link(&farm.remote(&home)), first);
    assert_eq!(farm.stats().pid, farm.daemon.pid());
}
