//! A slow line that moves is waited for, and a store that only refuses is not.

use std::time::Duration;

use kiln_remote::RemoteSettings;

use crate::entries::Host;
use crate::relay::Relay;
use crate::servers::Server;

/// Eight results of this size take twice the time-out together, and all end at about the same moment.
const SIZE: usize = 100_000;

fn behind_a_slow_line(server: &Server) -> Host {
    let url = format!("http://{}/kiln", Relay::slow(200_000, server.address).address);
    Host::with(&RemoteSettings { timeout: Duration::from_secs(2), ..RemoteSettings::new(url) })
}

#[tokio::test]
async fn uploads_that_share_a_slow_line_all_arrive() {
    let server = Server::plain("");
    let host = behind_a_slow_line(&server);
    host.make(0..8, SIZE).await;
    host.assert_no_trouble();
    assert_eq!(Host::new(server.url()).find(0..8).await, 8);
}

#[tokio::test]
async fn downloads_that_share_a_slow_line_all_arrive() {
    let server = Server::plain("");
    Host::new(server.url()).make(0..8, SIZE).await;
    let host = behind_a_slow_line(&server);
    assert_eq!(host.find(0..8).await, 8);
    host.assert_no_trouble();
}

#[tokio::test]
async fn a_connection_that_closes_before_its_answer_costs_no_result() {
    let server = Server::plain("");
    Host::new(server.url()).make(0..1, 10).await;
    let relay = Relay::cutting_at("200 OK", server.address);
    assert_eq!(Host::new(format!("http://{}/kiln", relay.address)).find(0..1).await, 1);
    assert!(relay.has_cut());
}

#[tokio::test]
async fn a_store_that_keeps_refusing_uploads_is_left_alone_and_still_read() {
    let server = Server::plain("if ($request_method = PUT) { return 503; }");
    let host = Host::new(server.url());
    host.make(0..200, 10).await;
    assert!(server.requests("PUT").len() < 100);
    assert!(host.store().take_warning().unwrap().contains("503"));
    assert_eq!(host.find(200..210).await, 0);
    assert_eq!((host.counters().misses, host.store().take_warning()), (10, None));
}

#[tokio::test]
async fn a_store_that_keeps_refusing_lookups_is_left_alone_until_it_passes_a_check() {
    let server = Server::plain("if (!-e $document_root) { return 503; }");
    let host = Host::new(server.url());
    for number in 0..20 {
        host.find(number..number + 1).await;
    }
    assert_eq!(server.requests("GET").len(), 3);
    assert!(host.fault().await.contains("503"));

    std::fs::create_dir(server.path("files")).unwrap();
    Host::new(server.url()).make(0..1, 10).await;
    host.check().await.unwrap();
    assert_eq!(host.find(0..1).await, 1);
}
