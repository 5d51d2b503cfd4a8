//! S3's permissions, and AWS's profiles.

use std::process::Command;

use kiln_harness::{program, succeed};
use serde_json::json;

use crate::entries::Host;
use crate::project::Machine;
use crate::servers::{S3_LOGIN, Server};

fn let_anyone(minio: &Server, actions: &[&str]) {
    let statement =
        json!({ "Effect": "Allow", "Principal": "*", "Action": actions, "Resource": "arn:aws:s3:::kiln/*" });
    let policy = json!({ "Version": "2012-10-17", "Statement": [statement] });
    let mut curl = Command::new(program("curl"));
    curl.args(["--fail-with-body", "--request", "PUT", "--aws-sigv4", "aws:amz:us-east-1:s3"]);
    curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "--data", &policy.to_string()]);
    curl.args(["--user", &format!("{}:{}", S3_LOGIN[0].1, S3_LOGIN[1].1)]);
    succeed(curl.arg(format!("http://{}/kiln?policy=", minio.address)));
}

#[tokio::test]
async fn without_the_right_to_list_a_miss_is_a_miss_and_without_the_right_to_read_it_is_not() {
    let minio = Server::minio();
    let url = format!("s3://kiln/ci?credentials=none&region=us-east-1&endpoint=http://{}", minio.address);
    let_anyone(&minio, &["s3:GetObject", "s3:PutObject"]);
    let (writer, reader) = (Host::new(&url), Host::new(&url).read_only());
    assert_eq!(writer.find(0..5).await, 0);
    writer.make(0..2, 10).await;
    assert_eq!((reader.find(2..7).await, reader.find(0..2).await), (0, 2));
    for host in [&writer, &reader] {
        host.assert_no_trouble();
        assert_eq!(host.counters().misses, 5);
    }
    let restarted = writer.restarted(&url);
    assert_eq!((restarted.find(0..2).await, restarted.counters().uploads), (2, 0));

    let_anyone(&minio, &["s3:PutObject"]);
    let (writer, reader) = (Host::new(&url), Host::new(&url).read_only());
    writer.make(2..3, 10).await;
    let warning = writer.store().take_warning().unwrap();
    assert!(warning.contains("does not give it back"), "{warning}");
    assert_eq!(reader.find(0..2).await, 0);
    assert!(reader.store().take_warning().unwrap().contains("403"));
}

#[test]
fn a_named_profile_gives_region_and_process_whatever_keys_the_variables_hold() {
    let minio = Server::minio_in("eu-west-3");
    let machine = |options: &str| {
        let url = format!("s3://kiln/ci?endpoint=http://{}&{options}", minio.address);
        let mut machine =
            Machine::new(&[("KILN_REMOTE", &url), (S3_LOGIN[0].0, "another"), (S3_LOGIN[1].0, "account")]);
        let keys = json!({ "Version": 1, "AccessKeyId": S3_LOGIN[0].1, "SecretAccessKey": S3_LOGIN[1].1 });
        let keys = machine.write("keys.json", keys.to_string());
        let config =
            format!("[profile ci]\nregion = eu-west-3\ncredential_process = cat \"{}\"\n", keys.display());
        let config = machine.write("aws-config", config);
        machine.sandbox.set_env("AWS_CONFIG_FILE", config);
        machine.sandbox.set_env("AWS_SHARED_CREDENTIALS_FILE", "/dev/null");
        machine
    };
    let first = machine("profile=ci");
    first.build_from_nothing();
    assert_eq!(first.statistic("/remote/last_error"), json!(null));
    first.stop_daemon();
    machine("profile=ci").build().assert_lowered(0);

    let unnamed = machine("region=eu-west-3");
    unnamed.build_from_nothing();
    assert!(unnamed.statistic("/remote/last_error").to_string().contains("InvalidAccessKeyId"));
    assert_eq!(unnamed.counter("/remote/misses"), 0);
}

#[test]
fn no_secret_follows_a_redirect_to_another_server_or_reaches_the_log() {
    let elsewhere = Server::plain("");
    let front = Server::plain(&format!("return 307 http://{}$uri;", elsewhere.address));
    let url = format!("s3://kiln/ci?endpoint=http://ci:hunter2@{}", front.address);
    let machine = Machine::new(&[
        ("KILN_REMOTE", &url),
        S3_LOGIN[0],
        S3_LOGIN[1],
        ("AWS_SESSION_TOKEN", "hunter2"),
        ("KILN_LOG", "debug"),
    ]);
    machine.build_from_nothing();
    machine.stop_daemon();
    assert!(front.requests("GET")[0].ends_with("hunter2"));
    let log = String::from_utf8(machine.read(machine.kiln_dir().join("kilnd.log"))).unwrap();
    assert!(log.contains("DEBUG") && !log.contains("hunter2") && !log.contains(S3_LOGIN[1].1), "{log}");
    let requests = elsewhere.requests("");
    assert!(requests.iter().all(|request| request.ends_with("- -")), "{requests:?}");
    assert!(requests.iter().any(|request| request.starts_with("PUT 201")));
}
