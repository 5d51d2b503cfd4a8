//! Who may see the status page and the metrics, and what they count.

use kiln_harness::{Line, program, sandbox, stdout};

use crate::rig::{Farm, Program, command_for, config, llvm, token, token_file};

/// The body, and then the status code.
fn get(farm: &Farm, path: &str, role: &str) -> String {
    let curl =
        Line::new(program("curl")).args(["-s", "--noproxy", "*", "-w", "%{http_code}", "--oauth2-bearer"]);
    stdout(&farm.sandbox.run(&curl.arg(token(role)).arg(farm.url() + path)))
}

#[test]
fn the_pages_and_the_metrics_show_a_link_to_readers_only() {
    let sandbox = sandbox!();
    let tokens = token_file(&sandbox);
    let small = Program::small(&sandbox, &llvm(), 0);
    // A daemon with no page, on the folder that the farm will have.
    sandbox.run(&command_for(&sandbox, &small, "private").env("KILN_EXACT", "1"));
    sandbox.stop_daemon();
    let farm = Farm::start_in(sandbox, &["--tokens", &tokens]);
    farm.sandbox.run(&command_for(&farm.sandbox, &small, "public").env("KILN_EXACT", "1"));

    let page = get(&farm, "/", "read");
    assert!(page.contains("/public</a>") && !page.contains("/private"), "{page}");
    assert!(page.contains(&format!("--server {} ", farm.url())), "{page}");
    let link = format!("/{}", page.split_once("href=\"").unwrap().1.split_once('"').unwrap().0);
    for path in ["/", &link, "/metrics"] {
        for (role, status) in [("other", "401"), ("worker", "403"), ("read", "200")] {
            assert!(get(&farm, path, role).ends_with(status), "{role} at {path}");
        }
    }
    assert!(get(&farm, "/links/1", "read").ends_with("404"));

    let metrics = get(&farm, "/metrics", "read");
    for line in
        ["kiln_links_total{route=\"whole\"} 2", "kiln_jobs_total{result=\"run\"} 1", "kiln_jobs_queued 0"]
    {
        assert!(metrics.lines().any(|shown| shown == line), "no {line} in {metrics}");
    }
}

#[test]
fn a_link_that_a_full_daemon_refuses_unread_is_the_clients_too() {
    let (farm, home) = (Farm::start(&["--max-links", "0"]), sandbox!());
    let link = command_for(&home, &Program::small(&home, &llvm(), 0), "out");
    home.run(&link.env("KILN_SERVER", farm.url()));
    let page = get(&farm, "/", "read");
    assert!(page.contains("done on the client") && page.contains("at its limit of 0 links"), "{page}");
    assert_eq!((farm.counters().links, farm.counters().hit_rate()), (1, None));
}

#[test]
fn an_idle_local_worker_counts_the_slots_that_links_get() {
    let farm = Farm::start(&[]);
    Program::small(&farm.sandbox, &llvm(), 0).link(&config(&farm.sandbox, &[("KILN_JOBS", "2")]));
    assert_eq!(farm.stats().workers[0].slots, 2);
}
