//! Web servers' habits.

use kiln_remote::RemoteSettings;

use crate::entries::{Host, patient};
use crate::project::Machine;
use crate::servers::{Server, unused_address};

fn with_token(server: &Server, token: &str) -> Host {
    Host::with(&RemoteSettings { token: Some(token.into()), ..patient(server.url()) })
}

#[test]
fn http_needs_no_certificates_and_https_says_that_it_does() {
    let server = Server::plain("");
    let slim_image = |url: &str| {
        let machine =
            Machine::new(&[("KILN_REMOTE", url), ("SSL_CERT_FILE", "/dev/null"), ("SSL_CERT_DIR", "")]);
        machine.build_from_nothing();
        machine
    };
    let plain = slim_image(&server.url());
    assert_eq!(plain.counter("/remote/errors"), 0);
    plain.stop_daemon();
    assert!(server.requests("PUT 201").len() > 3);

    let secure = slim_image(&server.url().replace("http", "https"));
    let error = secure.statistic("/remote/last_error").to_string();
    assert!(error.contains("install ca-certificates"), "{error}");
}

#[tokio::test]
async fn a_plain_server_is_sent_each_result_once_even_if_it_knows_no_head() {
    for habit in ["", "if ($request_method = HEAD) { return 501; }"] {
        let server = Server::plain(habit);
        let first = Host::new(server.url());
        first.make(0..5, 10).await;
        assert_eq!(server.requests("PUT").iter().filter(|put| !put.contains("check")).count(), 5);
        let second = first.restarted(server.url());
        assert_eq!(second.find(0..5).await, 5);
        assert_eq!(server.requests("PUT"), [""; 0]);
    }
}

#[tokio::test]
async fn a_miss_may_be_403_or_410_and_a_wrong_token_is_still_noticed() {
    for miss in [403, 410] {
        let server = Server::plain(&format!(
            "location / {{ if ($http_authorization != 'Bearer right') {{ return 403; }} error_page 404 = @miss; }}
             location @miss {{ return {miss}; }}"
        ));
        let (writer, reader) = (with_token(&server, "right"), with_token(&server, "right").read_only());
        assert_eq!(writer.find(0..5).await, 0);
        writer.make(0..2, 10).await;
        assert_eq!(reader.find(2..7).await, 0);
        for host in [writer, reader] {
            host.assert_no_trouble();
            assert_eq!(host.counters().misses, 5);
            host.check().await.unwrap();
        }

        let stranger = with_token(&server, "wrong");
        assert_eq!(stranger.read_only().find(0..5).await, 0);
        assert!(stranger.store().take_warning().unwrap().contains("403"));
        assert!(stranger.fault().await.contains("403") && stranger.read_only().fault().await.contains("403"));
    }
}

#[tokio::test]
async fn an_upload_follows_redirects_and_the_token_stays_with_its_server() {
    for status in [301, 302, 307, 308] {
        let elsewhere = Server::plain("");
        let front = Server::plain(&format!(
            "location /kiln/ {{ return {status} /moved$uri; }}
             location /moved/ {{ return {status} http://{}$uri; }}",
            elsewhere.address
        ));
        let host = with_token(&front, "secret");
        host.make(0..2, 50_000).await;
        host.assert_no_trouble();
        assert_eq!(with_token(&front, "secret").find(0..2).await, 2);
        assert!(front.requests("").iter().all(|request| request.contains("Bearer secret")));
        assert!(elsewhere.requests("").iter().all(|request| !request.contains("secret")));
    }
}

#[tokio::test]
async fn no_error_shows_a_token_or_a_signed_url() {
    let dead = unused_address();
    for habit in [
        "add_header x-echo $http_authorization always; return 500 'you sent $http_authorization';".into(),
        format!("return 307 http://user:secret@{dead}/object?signature=secret;"),
        "return 307 $uri?signature=secret;".into(),
    ] {
        let server = Server::plain(&habit);
        let host = with_token(&server, "secret");
        host.find(0..1).await;
        let lookup = host.counters().last_error.unwrap();
        host.make(0..1, 10).await;
        let said = [lookup, host.counters().last_error.unwrap(), host.fault().await];
        assert!(!said.concat().contains("secret"), "{said:?}");
    }
}

#[tokio::test]
async fn a_check_passes_exactly_when_results_can_be_shared() {
    let needs_folders = "location / { dav_methods PUT MKCOL; create_full_put_path off; }";
    for (habit, works) in [
        ("", true),
        (needs_folders, true),
        ("location / { create_full_put_path off; }", false),
        ("return 200 'Please log in';", false),
        ("if ($request_method = GET) { return 403; }", false),
    ] {
        let server = Server::plain(habit);
        std::fs::create_dir(server.path("files")).unwrap();
        let host = Host::new(server.url());
        assert_eq!(host.check().await.is_ok(), works, "{habit}");
        host.make(0..1, 10).await;
        assert_eq!(Host::new(server.url()).find(0..1).await == 1, works, "{habit}");
    }
    let portal = Server::plain("return 200 'Please log in';");
    assert!(Host::new(portal.url()).read_only().fault().await.contains("login page"));
}
