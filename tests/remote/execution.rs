//! Jobs on a Remote Execution engine.

use std::fs;

use kiln_harness::{Compiler, stderr, stdout};

use crate::project::Machine;
use crate::relay::Relay;
use crate::servers::{Server, files_in, unused_address};

const PROGRAMS: (&str, &str) = ("KILN_METHOD", "programs");

impl Machine {
    fn using(engine: impl std::fmt::Display) -> Self {
        Self::new(&[("KILN_REAPI", &format!("grpc://{engine}"))])
    }

    /// Fails if any job went to kiln's own workers instead.
    #[track_caller]
    fn assert_engine_did_the_work(&self) {
        let log = String::from_utf8_lossy(&self.read(self.kiln_dir().join("kilnd.log"))).into_owned();
        assert!(self.counter("/engine_errors") == 0 && self.counter("/engine_jobs") >= 3, "{log}");
    }
}

/// What a farm and an engine must match.
pub fn local_code() -> u64 {
    let local = Machine::new(&[PROGRAMS]);
    local.build_from_nothing();
    local.code()
}

/// The engine's bytes are `expected`, and its action cache then serves a fresh machine.
fn assert_engine_works(address: impl std::fmt::Display, expected: u64) {
    let first = Machine::using(&address);
    first.build_from_nothing();
    first.assert_engine_did_the_work();
    assert_eq!(first.code(), expected);

    let second = Machine::using(&address);
    second.build().assert_lowered(0);
    second.assert_engine_did_the_work();
    assert_eq!(second.code(), expected);

    // A result too large for one message.
    second.edit("({ static int table[5 << 18] = {1}; table[p[0]]++; })");
    second.link(&second.link_line().env("KILN_EXACT", "1")).assert_route("whole").assert_lowered(1);
    second.assert_engine_did_the_work();
    assert!(second.read("app").len() > 5 << 20);
}

#[test]
fn an_engine_with_nothing_installed_gives_the_same_bytes() {
    let engine = Server::buildbox(&[]);
    assert_engine_works(engine.address, local_code());
}

#[test]
fn an_engine_does_a_compile() {
    let engine = Server::buildbox(&[]);
    let (remote, local) = (Machine::using(engine.address), Machine::new(&[PROGRAMS]));
    let compile = Compiler::hip(19)
        .without_rdc()
        .compile("one.hip", "one.o")
        .arg("-cuid=one")
        .env("KILN_COMPILES", "1");
    for machine in [&remote, &local] {
        machine
            .write("one.hip", "__global__ void a(int* p) { *p = 1; } __global__ void b(int* p) { *p = 2; }");
        machine.link(&compile).assert_route("split").assert_lowered(3);
    }
    remote.assert_engine_did_the_work();
    assert!(remote.read("one.o") == local.read("one.o"));
}

/// `scripts/test-buildgrid` starts the engine and runs this.
#[test]
#[ignore = "needs an engine at TEST_ENGINE"]
fn another_engine_gives_the_same_bytes() {
    assert_engine_works(std::env::var("TEST_ENGINE").unwrap(), local_code());
}

#[test]
fn a_cut_connection_lost_blobs_and_a_link_error_are_each_survived() {
    let engine = Server::buildbox(&[]);
    let relay = Relay::cutting_at("ExecuteResponse", engine.address);
    let machine = Machine::using(relay.address);
    machine.build_from_nothing();
    assert!(relay.has_cut());

    for blob in files_in(&engine.path("cache/cas/objects")) {
        fs::remove_file(blob).unwrap();
    }
    machine.edit("3");
    machine.build().assert_lowered(1);

    machine.edit("absent()");
    let output = machine.try_run(&machine.link_line().after(machine.kiln()));
    assert!(!output.status.success());
    assert_eq!(stderr(&output).matches("symbol: absent()").count(), 1, "{}", stderr(&output));
    machine.assert_engine_did_the_work();
}

#[test]
fn nvidia_jobs_run_on_an_engine_too() {
    // `clang-nvlink-wrapper` starts NVIDIA's programs itself, with the worker's C library.
    let engine = Server::buildbox(&["/usr/lib:/lib", "/usr/lib64:/lib64"]);
    let url = format!("grpc://{}", engine.address);
    let [local, remote] = [PROGRAMS, ("KILN_REAPI", &url)]
        .map(|variable| Machine::with_compiler(Compiler::cuda(), &[variable]));
    local.build_from_nothing();
    remote.build_from_nothing();
    remote.assert_engine_did_the_work();
    assert_eq!(remote.code(), local.code());
}

#[test]
fn tls_and_headers_pass_a_guarding_proxy_and_without_them_the_daemon_does_the_work() {
    let engine = Server::buildbox(&[]);
    let proxy = Server::guarding(&engine);
    let [ca, identity] = ["cert.pem", "identity.pem"].map(|name| proxy.path(name).display().to_string());
    let variables = [
        ("KILN_REAPI", &*format!("grpcs://localhost:{}", proxy.address.port())),
        ("KILN_REAPI_CA_CERTIFICATE", &ca),
        ("KILN_REAPI_CLIENT_CERTIFICATE", &identity),
        ("KILN_REAPI_HEADERS", "x-api-key=letmein"),
    ];
    let admitted = Machine::new(&variables);
    admitted.build_from_nothing();
    admitted.assert_engine_did_the_work();

    for shut_out in [Machine::new(&variables[..3]), Machine::using(unused_address())] {
        shut_out.build_from_nothing();
        assert!(shut_out.counter("/engine_errors") > 0);
        assert_eq!(shut_out.counter("/engine_jobs"), 0);
        assert_eq!(shut_out.code(), admitted.code());
    }
}

#[test]
fn an_engine_that_asks_for_a_long_rest_is_not_asked_again() {
    // A `google.rpc.Status` of RESOURCE_EXHAUSTED, whose `RetryInfo` says 100 s.
    let engine = Server::grpc(
        "add_header content-type application/grpc; add_header grpc-status 8;
         add_header grpc-status-details-bin CAgaMAoodHlwZS5nb29nbGVhcGlzLmNvbS9nb29nbGUucnBjLlJldHJ5SW5mbxIECgIIZA;
         return 204;",
    );
    let machine =
        Machine::new(&[("KILN_REAPI", &format!("grpc://{}", engine.address)), ("KILN_REAPI_JOBS", "1")]);
    machine.build_from_nothing();
    assert_eq!(fs::read_to_string(engine.path("requests")).unwrap().lines().count(), 1);
}

#[test]
fn amds_layout_runs_on_an_engine_and_the_doctor_sees_it_there() {
    let engine = Server::buildbox(&[]);
    let (rocm, url) = (Compiler::hip(19).as_rocm(), format!("grpc://{}", engine.address));
    let machine = Machine::with_compiler(rocm.clone(), &[("KILN_REAPI", &url)]);
    machine.build_from_nothing();
    machine.assert_engine_did_the_work();
    assert_eq!(machine.code(), local_code());
    let shown = stdout(&machine.run(&machine.kiln().arg("doctor").arg(&rocm.program)));
    assert!(shown.contains("HIP: lowered by remote execution"), "{shown}");
}
