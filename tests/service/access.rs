//! TLS, tokens and roles, and what a daemon refuses.

use bytes::Bytes;
use kiln_connection::{Administration, Connection, ConnectionError, Server};
use kiln_harness::{Line, program, sandbox, stderr};
use kiln_proto::v1;
use tonic::transport::Channel;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::health_client::HealthClient;

use crate::rig::{Farm, Program, Service, config, daemon_line, llvm, token, token_file, worker_line};

const SELF_SIGNED: &str =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=kiln -days 1
    -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -keyout key.pem -out cert.pem";

#[test]
fn over_tls_each_token_does_only_what_its_role_allows() {
    let (sandbox, home) = (sandbox!(), sandbox!());
    sandbox.run(&Line::new(program("openssl")).args(SELF_SIGNED.split_whitespace()));
    let (tokens, ca) = (token_file(&sandbox), sandbox.path("cert.pem").to_str().unwrap().to_owned());
    let farm =
        Farm::start_in(sandbox, &["--tls-cert", "cert.pem", "--tls-key", "key.pem", "--tokens", &tokens]);
    let url = format!("https://{}", farm.address);
    let client =
        |token: &str| config(&home, &[("KILN_SERVER", &url), ("KILN_CA", &ca), ("KILN_TOKEN", token)]);
    let worker = |role| worker_line(&url, &llvm()).env("KILN_CA", &ca).env("KILN_TOKEN", token(role));

    let mut running = Service::start(&farm.sandbox, &worker("worker"));
    running.logged("connected");
    let program = Program::small(&home, &llvm(), 0);
    assert_eq!(program.link(&client(&token("link"))), program.stock(&home));

    for (token, expected) in [
        (String::new(), "this server needs a token"),
        (token("other"), "does not know the token"),
        (token("read"), "has the role read, and this needs link"),
        (token("worker"), "has the role worker, and this needs link"),
    ] {
        let error = program.try_link(&client(&token)).err().unwrap();
        assert!(matches!(&error, ConnectionError::Denied(why) if why.contains(expected)), "{error}");
    }
    let refused = farm.sandbox.try_run(&worker("link"));
    assert!(!refused.status.success() && stderr(&refused).contains("this needs worker"));

    let with_role = |role| Connection::open(&client(&token(role))).unwrap();
    assert_eq!(with_role("read").stats().unwrap().workers.len(), 1);
    assert!(
        with_role("link").administer(Administration::Clear).unwrap_err().to_string().contains("needs admin")
    );
    assert!(with_role("admin").administer(Administration::Clear).unwrap().removed_entries > 0);
    let export = with_role("admin").export(&mut Vec::new());
    assert!(export.unwrap_err().to_string().contains("only on the daemon's own socket"));

    let untrusting = Connection::open(&config(&home, &[("KILN_SERVER", &url)]));
    assert!(untrusting.err().unwrap().to_string().contains("certificate"));
}

#[test]
fn beyond_loopback_it_refuses_to_start_unprotected() {
    let sandbox = sandbox!();
    let tokens = token_file(&sandbox);
    for flags in [&[][..], &["--tokens", &tokens]] {
        // An address that is reserved for examples, so nothing could listen even if the check failed.
        let output = sandbox.try_run(&daemon_line(flags).args(["--listen", "192.0.2.1:7878"]));
        assert!(
            !output.status.success() && stderr(&output).contains("needs --tls-cert, --tls-key and --tokens")
        );
    }
}

#[test]
fn a_blob_that_does_not_match_its_digest_is_refused() {
    let farm = Farm::start(&[]);
    let honest = Program::small(&farm.sandbox, &llvm(), 0);
    let mut mistaken = honest.clone();
    mistaken.contents.values_mut().for_each(|bytes| *bytes = Bytes::from("other bytes"));
    let error = mistaken.try_link(&farm.local()).err().unwrap();
    assert!(error.to_string().contains("does not match its digest"), "{error}");
    assert_eq!(honest.link(&farm.local()), honest.stock(&farm.sandbox));
}

#[tokio::test]
async fn a_remote_caller_cannot_name_a_toolchains_paths() {
    let farm = Farm::start(&[]);
    let transport = Server::new(&farm.url(), &farm.local()).unwrap().connect().await.unwrap();
    let start =
        v1::LinkStart { links: Vec::new(), local: Some(v1::LocalOffer::default()), ..Default::default() };
    let request = v1::LinkRequest { kind: Some(v1::link_request::Kind::Start(start)) };
    let mut replies = transport.linker().link(futures::stream::iter([request])).await.unwrap().into_inner();
    assert_eq!(replies.message().await.unwrap_err().code(), tonic::Code::PermissionDenied);
}

#[tokio::test]
async fn another_version_is_told_so_and_health_needs_no_token() {
    let sandbox = sandbox!();
    let tokens = token_file(&sandbox);
    let farm = Farm::start_in(sandbox, &["--tokens", &tokens]);
    let channel = Channel::from_shared(farm.url()).unwrap().connect().await.unwrap();
    let health = HealthClient::new(channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
    assert_eq!(health.into_inner().status(), ServingStatus::Serving);

    let mut request = tonic::Request::new(v1::Empty {});
    request.metadata_mut().insert("authorization", format!("Bearer {}", token("read")).parse().unwrap());
    request.metadata_mut().insert(kiln_proto::PROTOCOL_HEADER, "99".parse().unwrap());
    let status = v1::linker_client::LinkerClient::new(channel).stats(request).await.unwrap_err();
    assert!(status.message().contains("speaks protocol 1, and the caller 99"), "{status}");
}
