//! Workers from launchers that run on this machine, and call on loopback.

use std::fs;
use std::net::TcpStream;
use std::path::Path;

use kiln_connection::{Connection, ConnectionError};
use kiln_harness::{Compiler, Line, Sandbox, program, sandbox, stderr, wait_until};
use serde_json::Value;

use crate::login::{Login, workers};
use crate::rig::{config, files, processes};

const WORKER: &str = env!("CARGO_BIN_EXE_kiln-worker");
/// As `ssh` does: one line for a shell, and no variables.
const LIKE_SSH: &str = r#"exec env -i /bin/sh -c "$*""#;

/// The burst command is a shell script, which starts in the sandbox's folder.
fn login(mut sandbox: Sandbox, script: &str) -> Login {
    let script = sandbox.write("launcher", format!("cd \"${{0%/*}}\"\necho >>starts\n{script}\n"));
    sandbox.set_env("KILN_BURST_ADDRESS", "127.0.0.1");
    Login::new(sandbox, &format!("sh '{}'", script.display()))
}

fn starts(login: &Login) -> usize {
    fs::read(login.sandbox.path("starts")).unwrap_or_default().len()
}

#[test]
fn a_worker_behind_a_remote_shell_serves_links_and_compiles_of_any_toolchain() {
    let installed = tempfile::TempDir::with_prefix_in("kiln's own ", env!("CARGO_TARGET_TMPDIR")).unwrap();
    for name in ["kiln", "kilnd", "kiln-worker"] {
        fs::hard_link(Path::new(WORKER).with_file_name(name), installed.path().join(name)).unwrap();
    }
    let source = "__global__ void one(int* p) { *p = 1; } __global__ void two(int* p) { *p = 2; }";
    let compile = |sandbox: &Sandbox, compiler: Compiler| {
        sandbox.write("a.hip", source);
        compiler.without_rdc().compile("a.hip", "a.o").after(sandbox.kiln()).env("KILN_COMPILES", "1")
    };
    let cuda = Compiler::cuda().compile_flags(&["-xcuda", "-Wno-unknown-cuda-version"]);
    for (script, compiler) in [(LIKE_SSH, Compiler::hip(22)), (r#"exec "$@""#, cuda)] {
        let login = login(Sandbox::new(installed.path().join("kiln")), script);
        let (_busy, _) = login.occupy();
        for (line, output) in
            [(login.split_link("app", 4), "app"), (compile(&login.sandbox, compiler), "a.o")]
        {
            let report = login.start(&line).finish();
            assert!(report.assert_route("split").lowered >= 2);
            assert_eq!(workers(&report), [login.guests()[0]["name"].as_str().unwrap()]);
            login.assert_same_as_local(&line, output);
        }
        assert_eq!(starts(&login), if script == LIKE_SSH { 1 } else { 2 });
        assert!(!login.log().contains("WARN") && login.stats()["jobs_retried"] == 0);
    }
}

#[test]
fn the_token_is_never_shown_and_serves_one_worker_once() {
    // It echoes its input, as a launcher with a terminal does, and waits before it starts the worker.
    let script = "head -n 1 | tee copy; until [ -e go ]; do sleep 0.05; done; cat copy - | \"$@\"";
    let login = login(sandbox!(), script);
    let (_busy, _) = login.occupy();
    let link = login.start(&login.split_link("app", 2));
    login.logged("***");
    wait_until("the copy", || fs::read(login.sandbox.path("copy")).is_ok_and(|line| line.ends_with(b"\n")));
    let invitation: Value = serde_json::from_slice(&login.sandbox.read("copy")).unwrap();
    let [token, url, certificate] = ["/token", "/urls/0", "/certificate"]
        .map(|field| invitation.pointer(field).unwrap().as_str().unwrap());
    let ca = login.sandbox.write("ca.pem", certificate);
    let refusal = || {
        let variables = [("KILN_SERVER", url), ("KILN_TOKEN", token), ("KILN_CA", ca.to_str().unwrap())];
        match Connection::open(&config(&login.sandbox, &variables)).unwrap().stats() {
            Err(ConnectionError::Denied(reason)) => reason,
            other => panic!("{other:?}"),
        }
    };
    assert!(refusal().contains("has the role worker"));

    login.sandbox.write("go", "");
    assert_ne!(workers(link.finish().assert_route("split")), ["local"]);
    assert!(refusal().contains("has used the token"));
    let mut second = login.sandbox.command(&Line::new(WORKER).arg("--burst"));
    let (input, mut writer) = std::io::pipe().unwrap();
    std::io::Write::write_all(&mut writer, &login.sandbox.read("copy")).unwrap();
    assert!(stderr(&second.stdin(input).output().unwrap()).contains("has used the token"));
    assert_eq!(login.guests().len(), 1);

    let has_token =
        |path: &Path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).contains(token);
    for pid in processes(|words| words.contains("--burst")) {
        assert!(!has_token(format!("/proc/{pid}/environ").as_ref()));
    }
    assert!(processes(|words| words.contains(token)).is_empty());
    assert!(!files(&login.sandbox.kiln_dir()).iter().any(|file| has_token(file)));
}

#[test]
fn a_small_link_starts_nothing() {
    let mut login = login(sandbox!(), LIKE_SSH);
    login.sandbox.unset_env("KILN_BURST_AFTER");
    // The queue ranks each input's first job as if it took ten seconds.
    let source =
        |n| login.sandbox.write(format!("{n}.hip"), format!("__global__ void k{n}(int* p) {{ *p = {n}; }}"));
    let mut sources: Vec<_> = (0..5).map(source).collect();
    sources.push(login.sandbox.write("main.hip", "int main() {}"));
    let hip = Compiler::hip(19);
    let report = login.sandbox.link(&hip.link(&login.sandbox.compile(&hip, &sources), "app"));
    assert_eq!(workers(report.assert_route("split")), ["local"]);
    assert!(starts(&login) == 0 && !login.log().contains("listening"));
}

#[test]
fn a_launcher_that_fails_is_named_and_left_alone() {
    for (script, expected) in [
        ("echo 'no such partition' >&2; exit 3", "exit status: 3: no such partition"),
        (r#"exec "$@" </dev/null"#, "must pass its standard input on"),
    ] {
        let login = login(sandbox!(), script);
        let (busy, _) = login.occupy();
        let link = login.start(&login.split_link("app", 2));
        assert!(login.logged("WARN").contains(expected));
        let address = login.logged("listening for").rsplit_once("address=").unwrap().1.to_owned();
        login.logged("no longer listening");
        assert!(address.starts_with("127.0.0.1:") && TcpStream::connect(address).is_err());

        std::thread::sleep(std::time::Duration::from_millis(500));
        login.gate.open();
        assert_eq!(workers(link.finish().assert_route("split")), ["local"]);
        busy.finish();
        // A slow machine may have sat out a pause, which is ten seconds.
        assert!(starts(&login) <= 2);
    }
}

#[test]
fn a_worker_takes_a_toolchain_only_if_its_own_files_have_the_same_bytes() {
    for added in ["", "another build"] {
        let elsewhere =
            "--dev-bind / / --ro-bind copy hooked/bin/ld.lld".replace("hooked", "\"$PWD\"/hooked");
        let login = login(sandbox!(), &format!("exec '{}' {elsewhere} \"$@\"", program("bwrap").display()));
        let copy = login.sandbox.path("copy");
        fs::copy(login.gate.bin.join("ld.lld"), &copy).unwrap();
        fs::write(&copy, [login.sandbox.read(&copy), added.into()].concat()).unwrap();
        let (busy, _) = login.occupy();
        let link = login.start(&login.whole_link(1));
        if added.is_empty() {
            login.gate.wait_for(2);
        } else {
            assert!(login.logged("WARN").contains("ld.lld: its files are not the same"));
        }
        login.gate.open();
        assert_eq!(workers(link.finish().assert_route("whole")) == ["local"], !added.is_empty());
        busy.finish();
        assert_eq!(login.stats()["jobs_retried"], 0);
    }
}
