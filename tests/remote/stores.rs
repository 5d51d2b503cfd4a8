//! A remote store makes a fresh machine warm, and cannot make a link wrong or stop it.

use std::fs;
use std::net::TcpListener;

use tempfile::TempDir;

use crate::project::Machine;
use crate::servers::{S3_LOGIN, Server, files_in, unused_address};

type Variables<'a> = &'a [(&'a str, &'a str)];

/// One machine fills the store. A fresh one then lowers nothing, and after an edit only that kernel.
fn assert_shares(writer: Variables, reader: Variables) {
    let first = Machine::new(writer);
    first.build_from_nothing();
    assert_eq!(first.counter("/remote/errors"), 0);
    first.stop_daemon();

    let second = Machine::new(reader);
    second.build().assert_lowered(0);
    assert_eq!(second.code(), first.code());
    second.edit("3");
    second.build().assert_lowered(1);
    assert!(second.counter("/remote/hits") >= 3);
    assert_eq!(second.counter("/remote/errors"), 0);
}

fn folder() -> (TempDir, String) {
    let folder = TempDir::with_prefix("shared cache ").unwrap();
    let path = folder.path().to_str().unwrap().to_owned();
    (folder, path)
}

#[test]
fn s3_shares_results_and_a_wrong_key_is_a_miss() {
    let minio = Server::minio();
    let url = format!("s3://kiln/ci?endpoint=http://{}", minio.address);
    let variables = [("KILN_REMOTE", &*url), S3_LOGIN[0], S3_LOGIN[1]];
    assert_shares(&variables, &variables);

    let stranger = Machine::new(&[variables[0], variables[1], (S3_LOGIN[1].0, "wrong")]);
    stranger.build_from_nothing();
    assert!(stranger.counter("/remote/errors") > 0);
}

#[test]
fn http_and_webdav_share_results() {
    let server = Server::web();
    let (host, certificate) = (format!("localhost:{}", server.address.port()), server.path("cert.pem"));
    let trust = ("SSL_CERT_FILE", certificate.to_str().unwrap());
    assert_shares(
        &[("KILN_REMOTE", &format!("https://{host}/put")), ("KILN_REMOTE_TOKEN", "letmein"), trust],
        &[("KILN_REMOTE", &format!("https://{host}/files")), ("KILN_REMOTE_READ_ONLY", "1"), trust],
    );
    let dav = [("KILN_REMOTE", &*format!("davs://ci:p%40ss@{host}/dav/team")), trust];
    // The store has no folder yet.
    let first = Machine::new(&dav);
    first.run(&first.kiln().args(["doctor", "hipcc"]));
    assert_shares(&dav, &dav);
}

#[test]
fn a_read_only_machine_uses_a_folder_and_leaves_it_alone() {
    let (folder, path) = folder();
    let read_only = [("KILN_REMOTE", &*path), ("KILN_REMOTE_READ_ONLY", "1")];
    let untrusted = Machine::new(&read_only);
    untrusted.build_from_nothing();
    untrusted.stop_daemon();
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    assert_shares(&read_only[..1], &read_only);
}

#[test]
fn damaged_entries_are_misses_and_are_mended() {
    let (folder, path) = folder();
    let fill = || {
        let machine = Machine::new(&[("KILN_REMOTE", &path)]);
        machine.build_from_nothing();
        machine.stop_daemon();
        machine.code()
    };
    let code = fill();
    let entries = files_in(folder.path());
    let contents: Vec<_> = entries.iter().map(|path| fs::read(path).unwrap()).collect();
    for (index, path) in entries.iter().enumerate() {
        let (own, another) = (&contents[index], &contents[(index + 1) % entries.len()]);
        fs::write(path, [&own[..own.len() / 2], another, b""][index % 3]).unwrap();
    }
    assert_eq!(fill(), code);
    Machine::new(&[("KILN_REMOTE", &path)]).build().assert_lowered(0);
}

#[test]
fn results_from_before_the_store_are_uploaded_when_next_used() {
    let (_folder, path) = folder();
    let mut first = Machine::new(&[]);
    first.build_from_nothing();
    first.stop_daemon();
    first.sandbox.set_env("KILN_REMOTE", &path);
    first.build().assert_lowered(0);
    first.stop_daemon();
    let second = Machine::new(&[("KILN_REMOTE", &path)]);
    second.edit("3");
    second.build().assert_lowered(1);
}

#[test]
fn a_dead_or_silent_store_is_a_miss() {
    // The kernel accepts connections for it, and nothing ever answers.
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    for address in [unused_address(), silent.local_addr().unwrap()] {
        let machine =
            Machine::new(&[("KILN_REMOTE", &format!("http://{address}")), ("KILN_REMOTE_TIMEOUT", "1s")]);
        machine.build_from_nothing();
        assert!(machine.counter("/remote/errors") > 3);
        assert_eq!(machine.counter("/remote/misses"), 0);
        machine.stop_daemon();
    }
}
