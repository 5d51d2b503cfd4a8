//! Each file in `deploy/` passes its own validator, and names only what the programs have.

use std::fs;
use std::path::{Path, PathBuf};

use kiln_harness::{Line, Sandbox, program, sandbox, stderr, stdout};
use serde_json::{Value, json};

use crate::project::Machine;
use crate::servers::{Process, Server, files_in};

fn deploy(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("deploy").join(name)
}

fn text(name: &str) -> String {
    fs::read_to_string(deploy(name)).unwrap()
}

fn built(sandbox: &Sandbox, name: &str) -> PathBuf {
    Path::new(&sandbox.kiln().words[0]).with_file_name(name)
}

fn words_starting<'a>(text: &'a str, prefix: &'a str) -> impl Iterator<Item = &'a str> {
    text.split(|c: char| !c.is_alphanumeric() && !"_-".contains(c))
        .filter(move |word| word.starts_with(prefix))
}

fn dashboard_queries() -> Vec<String> {
    let dashboard: Value = serde_json::from_str(&text("grafana.json")).unwrap();
    let targets =
        dashboard["panels"].as_array().unwrap().iter().flat_map(|panel| panel["targets"].as_array().unwrap());
    let query = |target: &Value| {
        target["expr"].as_str().unwrap().replace("$__range", "1h").replace("$__rate_interval", "1m")
    };
    targets.map(query).collect()
}

#[test]
fn every_file_passes_its_validator_and_a_broken_copy_does_not() {
    let mut sandbox = sandbox!();
    sandbox.set_env("WORKER_TOKEN", "token");
    let unit = |name| text(name).replace("/usr/bin/", &built(&sandbox, "").to_string_lossy());
    let rules: Vec<_> =
        dashboard_queries().iter().map(|query| json!({ "record": "panel", "expr": query })).collect();
    let rules = json!({ "groups": [{ "name": "kiln", "rules": rules }] }).to_string();
    let (systemd, kubernetes) =
        ("systemd-analyze verify --man=no --recursive-errors=no", "kubernetes-validate --strict");

    for (name, contents, validator, (right, wrong)) in [
        ("kilnd.service", unit("systemd/kilnd.service"), systemd, ("Restart=", "Restrat=")),
        ("worker.service", unit("systemd/kiln-worker.service"), systemd, ("=mixed", "=mxied")),
        ("Dockerfile", text("Dockerfile"), "hadolint", ("COPY . .", "CPY . .")),
        ("compose.yaml", text("compose.yaml"), "docker-compose --file {} config", ("ports:", "prots:")),
        ("kilnd.yaml", text("kubernetes/kilnd.yaml"), kubernetes, ("replicas:", "replica:")),
        ("worker.yaml", text("kubernetes/worker.yaml"), kubernetes, ("replicas:", "replica:")),
        (
            "prometheus.yaml",
            text("prometheus.yaml"),
            "promtool check config --syntax-only",
            ("scheme", "schema"),
        ),
        ("rules.json", rules, "promtool check rules --lint=none", ("rate(", "rat(")),
        ("workflow.yaml", text("github-actions.yaml"), "actionlint", ("github.job", "github.jbo")),
    ] {
        let path = format!("./{name}");
        let line = if validator.contains("{}") {
            validator.replace("{}", &path)
        } else {
            format!("{validator} {path}")
        };
        let (validator, args) = line.split_once(' ').unwrap();
        let line = Line::new(program(validator)).args(args.split(' '));
        sandbox.write(name, &contents);
        sandbox.run(&line);
        sandbox.write(name, contents.replace(right, wrong));
        let output = sandbox.try_run(&line);
        assert!(!output.status.success(), "{validator} passed `{wrong}`: {}", stderr(&output));
    }
}

#[test]
fn flags_and_variables_are_ones_that_the_programs_have() {
    let sandbox = sandbox!();
    let help = |name| stdout(&sandbox.run(&Line::new(built(&sandbox, name)).arg("--help")));
    let flags = help("kilnd") + &help("kiln-worker");
    for name in ["compose.yaml", "kubernetes/kilnd.yaml", "kubernetes/worker.yaml"] {
        for flag in words_starting(&text(name), "--").filter(|flag| *flag != "---") {
            assert!(words_starting(&flags, "--").any(|known| known == flag), "{name}: {flag}");
        }
    }
    let variables = help("kiln");
    for path in files_in(&deploy("")) {
        for variable in words_starting(&fs::read_to_string(&path).unwrap(), "KILN_") {
            assert!(
                words_starting(&variables, "KILN_").any(|known| known == variable),
                "{path:?}: {variable}"
            );
        }
    }
}

#[test]
fn the_units_use_no_specifier_that_systemd_247_lacks() {
    for unit in ["systemd/kilnd.service", "systemd/kiln-worker.service"] {
        for specified in text(unit).split('%').skip(1) {
            assert!(specified.starts_with(['C', 'E', 'L', 'S', 't']), "{unit}: %{specified}");
        }
    }
}

#[test]
fn compose_builds_the_image_once_and_pulls_no_other_of_its_name() {
    let compose = Line::new(program("docker-compose")).env("WORKER_TOKEN", "token").arg("--file");
    let config = sandbox!().run(&compose.arg(deploy("compose.yaml")).args(["config", "--format=json"]));
    let config: Value = serde_json::from_str(&stdout(&config)).unwrap();
    let (builders, others): (Vec<_>, Vec<_>) =
        config["services"].as_object().unwrap().values().partition(|service| service["build"].is_object());
    assert_eq!(builders.len(), 1);
    for service in others {
        assert_eq!((&service["image"], &service["pull_policy"]), (&builders[0]["image"], &json!("never")));
    }
}

#[test]
fn a_pods_jobs_cannot_reach_its_memory_limit_together() {
    let manifest = text("kubernetes/worker.yaml");
    let number = |before: &str, unit: &str| -> u32 {
        let (_, rest) = manifest.split_once(before).unwrap_or_else(|| panic!("no {before}"));
        rest.split_once(unit).unwrap().0.parse().unwrap()
    };
    let most = number("--slots=", ",") * (number("--job-memory=", "GiB") + 1);
    assert!(most <= number("limits: { memory: ", "Gi"));
}

#[test]
fn each_job_of_the_workflow_has_its_own_daemon_and_needs_no_launcher() {
    let workflow = text("github-actions.yaml");
    let jobs: Vec<_> = workflow.split("steps:").skip(1).collect();
    assert!(!jobs.is_empty() && !workflow.contains("LAUNCHER"));
    for job in jobs {
        let steps = ["KILN_DIR=$RUNNER_TEMP/", "kiln wrap cmake --build", "run: kiln stop"];
        let places = steps.map(|step| job.find(step));
        assert!(places[0].is_some() && places.is_sorted(), "{job}");
    }
}

#[test]
fn the_units_commands_make_a_farm_that_gives_local_bytes_and_the_dashboards_metrics() {
    let (daemon_host, worker_host) = (sandbox!(), sandbox!());
    daemon_host.run(&Line::new(deploy("make-secrets")).args([".", "localhost"]));
    let token = |role: &str| String::from_utf8(daemon_host.read(format!("{role}-token"))).unwrap();
    let certificate = daemon_host.path("cert.pem").display().to_string();
    let command = |unit: &str, address: &str| {
        let unit =
            text(unit).replace("0.0.0.0:7878", address).replace("${TOOLCHAIN}", "/usr/lib/llvm-19/bin");
        let mut words =
            unit.lines().find_map(|line| line.strip_prefix("ExecStart=/usr/bin/")).unwrap().split(' ');
        let folder = daemon_host.folder().display().to_string();
        Line::new(built(&daemon_host, words.next().unwrap()))
            .args(words.map(|word| word.replace("${CREDENTIALS_DIRECTORY}", &folder)))
    };

    let farm = Server::start(|address, _| {
        daemon_host.command(&command("systemd/kilnd.service", &address.to_string()))
    });
    let url = format!("https://localhost:{}", farm.address.port());
    let worker =
        command("systemd/kiln-worker.service", "").env("KILN_SERVER", &url).env("KILN_CA", &certificate);
    let worker = worker.env("KILN_LOG", "warn");
    let _worker = Process(worker_host.command(&worker.env("KILN_TOKEN", token("worker"))).spawn().unwrap());
    let metrics = || {
        let curl = Line::new(program("curl")).args([
            "--fail",
            "--cacert",
            &certificate,
            "--oauth2-bearer",
            &token("read"),
        ]);
        stdout(&daemon_host.run(&curl.arg(format!("{url}/metrics"))))
    };
    kiln_harness::wait_until("the worker to join", || metrics().contains("kiln_workers 1\n"));

    let (link_token, programs) = (token("link"), ("KILN_METHOD", "programs"));
    let client = Machine::new(&[
        ("KILN_SERVER", &url),
        ("KILN_CA", &certificate),
        ("KILN_TOKEN", &link_token),
        programs,
    ]);
    client.build_from_nothing();
    assert_eq!(client.code(), crate::execution::local_code());

    let metrics = metrics();
    assert!(metrics.contains("kiln_links_total{route=\"split\"} 1\n"), "{metrics}");
    for metric in words_starting(&dashboard_queries().join(" "), "kiln_") {
        assert!(
            words_starting(&metrics, "kiln_").any(|known| known == metric),
            "{metric} is not in {metrics}"
        );
    }
}
