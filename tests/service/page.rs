//! A day of one farm, with TLS and tokens, as its status page shows it in a real browser.
//!
//! The steps share the farm and the browser, which are slow to start.

use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Child;

use kiln_harness::{Line, Sandbox, llvm_tool, program, sandbox, stderr, stdout, wait_until};
use rustix::process::Signal;

use crate::browser::Browser;
use crate::hook::Gate;
use crate::rig::{Farm, Service, device_link, send, source, token, token_file};

const NEW_KEY: &str = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1";
const AUTHORITY: &str = "-subj /CN=authority -keyout ca.key -out ca.pem";
const SERVER: &str = "-subj /CN=kiln -CA ca.pem -CAkey ca.key -keyout key.pem -out cert.pem
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
const FLAGS: [&str; 6] = ["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--tokens", "tokens"];

const MARKUP: &str = "<img src=x onerror=\"document.title='ran'\">";
const ONE_SLOT: &str = "node0123456789abcdef0123456789abcdef.rack7.cluster.example.com";
const WIDE: u32 = 1200;
const NARROW: u32 = 320;
const MANY: u32 = 320;

struct Day {
    browser: Browser,
    workers: Vec<Service>,
    /// The workers' toolchain.
    gate: Gate,
    /// The client's machine.
    home: Sandbox,
    farm: Farm,
    /// As the page gave them.
    worker_command: String,
}

#[test]
fn the_page_tells_what_happens_on_a_farm() {
    let mut day = Day::begin();
    a_new_farm_says_how_to_join_it(&mut day);
    a_running_link_shows_its_progress_and_a_cancelled_one_is_marked(&mut day);
    a_link_outlives_a_worker_that_stops_midway(&mut day);
    people_and_toolchains_have_names(&mut day);
    a_link_after_an_edit_shows_what_explain_does(&mut day);
    a_failed_link_is_marked_and_counted_with_the_linkers_message(&mut day);
    a_large_link_has_a_bar_for_each_unit_and_a_row_for_each_slot(&mut day);
    a_link_that_no_worker_can_do_is_the_clients_and_no_hit(&mut day);
    every_page_fits_a_narrow_window_and_holds_text_as_text(&mut day);
    recent_links_outlast_the_daemon(&mut day);
}

fn a_new_farm_says_how_to_join_it(day: &mut Day) {
    day.look();
    let page = day.browser.text("body");
    assert!(page.contains("No worker is connected") && !page.contains(&token("")), "{page}");
    day.worker_command = day.browser.text("#add-worker");
    let settings = day.browser.text("#add-client").replace("LINK_TOKEN", &token("link"));

    day.add_worker("doomed", 1);
    for setting in settings.lines().next().unwrap().strip_prefix("export ").unwrap().split(' ') {
        let (name, value) = setting.split_once('=').unwrap();
        day.home.set_env(name, value);
    }
    assert!(stdout(&day.home.run(&day.home.kiln().arg("stats"))).contains("Workers     1 "));
}

fn a_running_link_shows_its_progress_and_a_cancelled_one_is_marked(day: &mut Day) {
    let mut link = day.start_gated_link("given-up", &source(1, 3, 0));
    day.gate.open_for(day.gate.wait_for(1)[0]);
    day.wait_for_newest(&["running", "/given-up", "1 of "]);
    let [done, units] = ["it.value", "it.max"].map(|figure| day.browser.each("progress", figure)[0].take());
    assert!(done == 1 && units.as_u64() >= Some(3), "{done} of {units}");

    // A runner may have started the tests with SIGINT ignored.
    send(link.id(), Signal::TERM);
    link.wait().unwrap();
    day.wait_for_newest(&["cancelled", "/given-up", &format!("1 of {units} units done")]);
    day.gate.wait_for(0);
}

fn a_link_outlives_a_worker_that_stops_midway(day: &mut Day) {
    let mut link = day.start_gated_link("given-up", &source(2, 3, 0));
    day.gate.open_for(day.gate.wait_for(1)[0]);
    day.wait_for_newest(&["running", "1 of "]);
    day.gate.wait_for(1);
    day.add_worker(ONE_SLOT, 1);
    drop(day.workers.remove(0));
    day.add_worker(MARKUP, 2);
    day.gate.open();
    assert!(link.wait().unwrap().success());

    day.look();
    // The second link of an output does not hide that the first was cancelled.
    assert_eq!(day.browser.texts(".mark"), ["done", "cancelled"]);
    assert_eq!(day.browser.texts("#workers .name"), [ONE_SLOT, MARKUP]);
    assert_eq!(day.browser.text("#workers").matches("LLVM 19").count(), 2);
    day.open_newest();
    assert_eq!(day.bars_by_row("doomed"), [1]);
}

fn people_and_toolchains_have_names(day: &mut Day) {
    day.home.run(&day.link("nameless", &source(3, 2, 0)).env("USER", ""));
    day.look();
    let account = stdout(&day.home.run(&Line::new(program("id")).arg("-un")));
    for (facts, user) in day.browser.texts(".facts").iter().zip([account.trim(), "ada", "ada"]) {
        assert!(facts.contains(&format!("by {user}@")) && facts.contains("LLVM 19"), "{facts}");
    }
}

fn a_link_after_an_edit_shows_what_explain_does(day: &mut Day) {
    let before = source(4, 3, 3).replace("@k1", "@_Z4gemmIfEvPT_").replace("@k2", "@_Z4gemmIdEvPT_");
    day.home.run(&day.link("solver", &before));
    let report = day.home.reported(&day.link("solver", &before.replace("i32 1,", "i32 77,")));
    day.wait_for_newest(&[
        "/solver",
        &format!("{} units, 1 lowered, {} reused", report.units, report.reused),
    ]);
    day.open_newest();

    let heading = day.browser.text("section h3");
    let cause = heading.strip_prefix("Lowered (").unwrap().strip_suffix(')').unwrap();
    let explained = stdout(&day.home.run(&day.home.kiln().arg("explain")));
    assert!(cause.contains("gemm<float>") && explained.contains(cause), "{cause}\n{explained}");
    let cells = day.browser.texts("section:first-of-type td");
    assert!(cells.len() == 3 && cells[0].ends_with('s') && cells[1].contains("gemm<float>"), "{cells:?}");
    assert!(day.browser.text("section:last-of-type").contains("Critical path"));
}

fn a_failed_link_is_marked_and_counted_with_the_linkers_message(day: &mut Day) {
    let text = source(5, 2, 0).replace("ret void", "call void @nowhere()\n  ret void");
    let failed = day.home.try_run(&day.link("broken", &(text + "declare hidden void @nowhere()\n")));
    let said = stderr(&failed);
    let message = said.lines().find_map(|line| Some(line.split_once("error: ")?.1)).unwrap();
    assert!(!failed.status.success() && message.contains("nowhere"), "{said}");

    day.wait_for_newest(&["failed", "/broken", message]);
    assert_eq!(day.browser.texts(".mark.failed").len(), 1);
    assert_eq!(day.figure("Failed"), "1");
}

fn a_large_link_has_a_bar_for_each_unit_and_a_row_for_each_slot(day: &mut Day) {
    let lowered = day.home.reported(&day.link(MARKUP, &source(6, MANY, 0))).lowered;
    assert!(lowered >= MANY);
    day.look();
    day.open_newest();
    let (one, two) = (day.bars_by_row(ONE_SLOT), day.bars_by_row(MARKUP));
    assert_eq!((one.len(), two.len(), one.iter().chain(&two).sum()), (1, 2, u64::from(lowered)));
    assert_eq!(day.browser.texts("section:first-of-type tr").len(), lowered as usize);

    let overlaps = "parseFloat(it.previousSibling.style.left) + parseFloat(it.previousSibling.style.width) \
                    > parseFloat(it.style.left) + 0.01";
    assert!(!day.browser.each(".bar + .bar", overlaps).to_string().contains("true"));
    let is_cut = "it.offsetTop < it.parentNode.offsetHeight && it.offsetWidth > it.parentNode.offsetWidth";
    assert!(!day.browser.each(".bar > span", is_cut).to_string().contains("true"));
}

fn a_link_that_no_worker_can_do_is_the_clients_and_no_hit(day: &mut Day) {
    day.look();
    let (rate, saved, marks) = (day.figure("Hit rate"), day.figure("Time saved"), day.browser.texts(".mark"));
    let link =
        day.link("elsewhere", &source(7, 8, 0)).env("KILN_LLVM", llvm_tool(22, "ld.lld").parent().unwrap());
    assert_eq!([(); 2].map(|()| day.home.reported(&link).lowered > 0), [true, false]);

    day.wait_for_newest(&["done on the client", "/elsewhere", "LLVM 22", "no worker has this toolchain"]);
    assert_eq!(day.browser.texts(".mark")[2..], marks);
    assert_eq!((day.figure("Hit rate"), day.figure("Time saved")), (rate, saved));
}

fn every_page_fits_a_narrow_window_and_holds_text_as_text(day: &mut Day) {
    day.browser.resize(NARROW);
    day.look();
    assert!(day.browser.texts("h3").iter().any(|heading| heading.ends_with(MARKUP)));
    let links: Vec<String> = serde_json::from_value(day.browser.each("h3 a", "it.href")).unwrap();
    for url in [day.url()].iter().chain(&links) {
        day.browser.open(url);
        day.browser.each("details", "it.open = true");
        assert_eq!(day.browser.each("html", "it.scrollWidth - it.clientWidth")[0], 0, "{url}");
        assert!(day.browser.texts("img, script").is_empty(), "{url}");
    }
    day.browser.resize(WIDE);
}

fn recent_links_outlast_the_daemon(day: &mut Day) {
    let seen = |day: &mut Day| {
        day.look();
        let links = day.browser.texts(".link h3, .link pre");
        day.open_newest();
        (links, day.browser.texts("section"))
    };
    let before = seen(day);
    day.farm.restart(&FLAGS);
    assert_eq!(seen(day), before);
}

impl Day {
    fn begin() -> Self {
        let (sandbox, mut home) = (sandbox!(), sandbox!());
        for words in [AUTHORITY, SERVER] {
            let request = Line::new(program("openssl")).args(NEW_KEY.split_whitespace());
            sandbox.run(&request.args(words.split_whitespace()));
        }
        token_file(&sandbox);
        let farm = Farm::start_in(sandbox, &FLAGS);
        let gate = Gate::closed(&farm.sandbox);
        for tool in ["clang", "opt", "llvm-as", "llvm-dis", "llvm-link"] {
            symlink(llvm_tool(19, tool), gate.bin.join(tool)).unwrap();
        }
        home.set_env("KILN_CA", farm.sandbox.path("ca.pem"));
        home.set_env("USER", "ada");
        let mut browser = Browser::start(&home, &farm.sandbox.path("ca.pem"));
        browser.resize(WIDE);
        Self { browser, workers: Vec::new(), gate, home, farm, worker_command: String::new() }
    }

    fn add_worker(&mut self, name: &str, slots: u32) {
        let command = self.worker_command.replace("WORKER_TOKEN", &token("worker"));
        let command = command.replace("/path/to/llvm/bin", self.gate.bin.to_str().unwrap());
        let programs = Path::new(env!("CARGO_BIN_EXE_kiln-worker")).parent().unwrap();
        let line = Line::new(program("env")).args(command.split(' ')).env("PATH", programs);
        let line = line.args(["--log-format", "json", "--name", name, "--slots", &slots.to_string()]);
        let mut worker = Service::start(&self.farm.sandbox, &line.env("KILN_CA", "ca.pem"));
        worker.logged("connected");
        self.workers.push(worker);
    }

    fn link(&self, output: &str, text: &str) -> Line {
        self.home.write("a.ll", text);
        device_link(&self.home, "a.ll", output).env("KILN_LLVM", &self.gate.bin)
    }

    /// Each of its units waits at the gate.
    fn start_gated_link(&self, output: &str, text: &str) -> Child {
        let line = self.link(output, text).env("KILN_METHOD", "programs");
        self.home.command(&line).spawn().unwrap()
    }

    fn url(&self) -> String {
        format!("https://me:{}@{}/", token("read"), self.farm.address)
    }

    fn look(&mut self) {
        self.browser.open(&self.url());
    }

    fn open_newest(&mut self) {
        let url = self.browser.each("h3 a", "it.href")[0].take();
        self.browser.open(url.as_str().unwrap());
    }

    #[track_caller]
    fn wait_for_newest(&mut self, words: &[&str]) {
        wait_until(&format!("a link with {words:?}"), || {
            self.look();
            self.browser
                .texts(".link")
                .first()
                .is_some_and(|link| words.iter().all(|word| link.contains(word)))
        });
    }

    fn figure(&mut self, name: &str) -> String {
        let figures = self.browser.texts("dl > div");
        figures.iter().find_map(|figure| figure.strip_prefix(name)).unwrap().trim().into()
    }

    fn bars_by_row(&mut self, worker: &str) -> Vec<u64> {
        let rows = self.browser.each(".row", "[it.firstChild.innerText, it.lastChild.children.length]");
        let rows: Vec<(String, u64)> = serde_json::from_value(rows).unwrap();
        rows.into_iter().filter(|(name, _)| name == worker).map(|(_, bars)| bars).collect()
    }
}
