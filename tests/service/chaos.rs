//! Many links at once on a farm whose processes are killed and whose connections are cut.
//!
//! `CHAOS_LINKS=200` runs the long form, and `CHAOS_SEED` picks another order of faults.

use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use kiln_harness::{Sandbox, sandbox, wait_until};

use crate::rig::{Farm, Service, device_link, files, llvm, source, worker_line};

const CLIENTS: u32 = 16;
const KERNELS: u32 = 6;
/// Less than the links make, so that eviction is part of the chaos.
const CACHE_SIZE: u64 = 100_000;
const DAEMON_MEMORY_KIB: u64 = 256 << 10;
const HANG: Duration = Duration::from_secs(600);

/// Stands between the daemon and everyone else.
struct Wire {
    url: String,
    connections: Arc<Mutex<Vec<TcpStream>>>,
}

impl Wire {
    fn to(daemon: String) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let wire =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), connections: Arc::default() };
        let connections = wire.connections.clone();
        thread::spawn(move || {
            for near in listener.incoming().flatten() {
                let Ok(far) = TcpStream::connect(&daemon) else { continue };
                for (from, to) in [(&near, &far), (&far, &near)] {
                    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                    to.set_nodelay(true).unwrap();
                    thread::spawn(move || (io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                }
                connections.lock().unwrap().push(near);
            }
        });
        wire
    }

    fn cut(&self) {
        self.connections.lock().unwrap().drain(..).for_each(|near| drop(near.shutdown(Shutdown::Both)));
    }
}

fn setting(name: &str, default: u32) -> u32 {
    env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Links a program through `server`, checks the output, and says whether the farm made it.
fn link(home: &Sandbox, program: u32, output: &str, server: &str) -> bool {
    let line = device_link(home, &format!("{program}.ll"), output);
    let report = home.reported(&line.clone().env("KILN_SERVER", server).env("KILN_STRICT", "0"));
    let linked = home.read(output);
    if report.route == "fallback" {
        // The daemon was down for longer than a client waits, so these are the stock link's bytes.
        assert!(report.reason.contains("cannot reach"), "{}", report.reason);
        eprint!("{}", report.stderr);
        home.run(&line.env("KILN_EXACT", "1"));
        assert!(linked == home.read(output), "{output} differs from the stock link");
        return false;
    }
    assert!(linked == home.read(format!("{program}.reference")), "{output} differs from its reference");
    eprint!("{}", report.assert_route("split").stderr);
    !report.stderr.contains("this machine did the work")
}

fn peak_memory_kib(service: &Service) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", service.pid())).unwrap();
    status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB")?.trim().parse().ok())
        .unwrap()
}

#[test]
fn every_link_is_right_while_the_farm_falls_apart() {
    let links = setting("CHAOS_LINKS", 48);
    let programs = links / 2;
    let mut random = fastrand::Rng::with_seed(setting("CHAOS_SEED", 1).into());
    let home = Arc::new(sandbox!());
    for program in 0..programs {
        home.write(format!("{program}.ll"), source(program, KERNELS, 2));
        home.run(&device_link(&home, &format!("{program}.ll"), &format!("{program}.reference")));
    }

    let mut sandbox = sandbox!();
    sandbox.set_env("KILN_CACHE_SIZE", CACHE_SIZE.to_string());
    let mut farm = Farm::start_in(sandbox, &[]);
    let wire = Wire::to(farm.address.clone());
    let worker = worker_line(&wire.url, &llvm()).args(["--slots", "2"]);
    let mut workers = [(); 3].map(|()| Service::start(&farm.sandbox, &worker));
    workers.iter_mut().for_each(|worker| drop(worker.logged("connected")));

    let [next, done, on_farm] = [(); 3].map(|()| Arc::new(AtomicU32::new(0)));
    let client = |_| {
        let (home, url, next, done, on_farm) =
            (home.clone(), wire.url.clone(), next.clone(), done.clone(), on_farm.clone());
        thread::spawn(move || {
            while let number = next.fetch_add(1, Ordering::Relaxed)
                && number < links
            {
                let (program, output) = (number % programs, format!("{number}.out"));
                on_farm.fetch_add(link(&home, program, &output, &url).into(), Ordering::Relaxed);
                done.fetch_add(1, Ordering::Relaxed);
            }
        })
    };
    let clients: Vec<_> = (0..CLIENTS).map(client).collect();

    // Faults keep pace with the links, not the clock, so a slow machine meets as many as a fast one.
    let (started, mut faults, mut next_fault, mut peak) = (Instant::now(), Vec::new(), 1, 0);
    while !clients.iter().all(|client| client.is_finished()) {
        assert!(started.elapsed() < HANG, "a link hangs");
        thread::sleep(Duration::from_millis(10));
        if done.load(Ordering::Relaxed) < next_fault {
            continue;
        }
        next_fault += random.u32(4..9);
        if faults.is_empty() {
            faults = vec!["daemon", "wire", "worker", "worker"];
            random.shuffle(&mut faults);
        }
        peak = peak.max(peak_memory_kib(&farm.daemon));
        match faults.pop() {
            Some("daemon") => farm.restart(&[]),
            Some("wire") => wire.cut(),
            _ => workers[random.usize(..3)] = Service::start(&farm.sandbox, &worker),
        }
    }
    clients.into_iter().for_each(|client| client.join().unwrap());

    let on_farm = on_farm.load(Ordering::Relaxed);
    println!("{on_farm} of {links} links ran on the farm; the daemon's peak was {peak} KiB");
    assert!((links - on_farm) * 10 <= links, "more than a tenth of the links left the farm");
    assert!(peak < DAEMON_MEMORY_KIB);
    let blobs = || files(&farm.sandbox.kiln_dir().join("store/v1/blobs")).into_iter().flat_map(fs::metadata);
    wait_until("the cache to fit its limit", || blobs().map(|blob| blob.len()).sum::<u64>() <= CACHE_SIZE);
    wait_until("the queue to empty", || (farm.stats().jobs_queued, farm.stats().jobs_running) == (0, 0));
}
