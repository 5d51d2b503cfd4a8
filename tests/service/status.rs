//! The status page in a real browser, and the metrics.

use std::time::{Duration, SystemTime};

use kiln_connection::{Connection, LinkRecord};
use kiln_harness::{Line, program, sandbox, stdout};
use kiln_link::LinkOutcome;
use kiln_reason::{Detours, GivenUp, Reason};

use crate::rig::{Farm, Program, Service, llvm, token, token_file, worker_line};

const MARKUP: &str = "<img src=x onerror=\"document.title='ran'\">";

const HEADLESS: [&str; 8] = [
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-background-networking",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--user-data-dir=browser",
    "--dump-dom",
];

#[test]
fn the_page_and_the_metrics_show_a_link_to_readers_only() {
    let sandbox = sandbox!();
    let tokens = token_file(&sandbox);
    let farm = Farm::start_in(sandbox, &["--tokens", &tokens]);
    let line = worker_line(&farm.url(), &llvm()).args(["--name", MARKUP]).env("KILN_TOKEN", token("worker"));
    let mut worker = Service::start(&farm.sandbox, &line);
    worker.logged("connected");

    let small = Program::small(&farm.sandbox, &llvm(), 0);
    let outcome = small.try_link(&farm.local()).unwrap().results.remove(0).outcome;
    let LinkOutcome::Linked(mut linked) = outcome else { panic!("{outcome:?}") };
    let unit = linked.report.unit_reports[0].clone();
    linked.report.unit_reports.push(unit);
    linked.report.unit_reports[0].timing.name = MARKUP.into();
    linked.report.unit_reports[1].timing.name = "_Z4gemmIfEvPT_".into();
    let record = LinkRecord {
        only_compiles: false,
        verification: None,
        output: format!("/build/{MARKUP}"),
        route: linked.report.route,
        detours: Detours::one(GivenUp::Library, Reason::OptionNeedsPrograms { option: MARKUP.into() }),
        started: SystemTime::now(),
        duration: Duration::from_secs(2),
        failed: false,
        targets: vec![(small.link.target.id, linked.report)],
    };
    Connection::open(&farm.local()).unwrap().record_link(&record).unwrap();

    let url = format!("http://me:{}@{}/", token("read"), farm.address);
    let page = stdout(&farm.sandbox.run(&Line::new(program("chromium")).args(HEADLESS).arg(url)));
    let as_text = MARKUP.replace('<', "&lt;").replace('>', "&gt;");
    for expected in [
        "<title>kiln</title>",
        "<dt>Hit rate</dt><dd>0%</dd>",
        &format!("<td>{as_text}</td>"),
        &format!("<h3>/build/{as_text}</h3>"),
        &format!(">{as_text}</div>"),
        ">void gemm&lt;float&gt;(float*)</div>",
    ] {
        assert!(page.contains(expected), "no {expected} in {page}");
    }

    let get = |path: &str, role: &str| {
        let curl = Line::new(program("curl")).args([
            "-s",
            "--noproxy",
            "*",
            "-w",
            "%{http_code}",
            "--oauth2-bearer",
        ]);
        stdout(&farm.sandbox.run(&curl.arg(token(role)).arg(farm.url() + path)))
    };
    for path in ["/", "/metrics"] {
        assert!(get(path, "other").ends_with("401") && get(path, "worker").ends_with("403"));
    }
    let metrics = get("/metrics", "read");
    for line in
        ["kiln_links_total{route=\"whole\"} 1", "kiln_jobs_total{result=\"run\"} 1", "kiln_jobs_queued 0"]
    {
        assert!(metrics.lines().any(|shown| shown == line), "no {line} in {metrics}");
    }
}
