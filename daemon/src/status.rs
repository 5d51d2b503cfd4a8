//! What a farm shows over plain HTTP, on the same port and behind the same tokens as its calls.

mod layout;
mod link_page;
mod metrics;
mod overview;
mod setup;
mod summary;
mod timeline;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::{HeaderMap, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use maud::Markup;

use self::setup::Setup;
use crate::access::{Gate, Role};
use crate::board::EntryId;
use crate::daemon::Daemon;

/// The page holds users' text, and needs no script.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes(daemon: &Arc<Daemon>, gate: &Gate) -> Router {
    Router::new()
        .route("/", get(show_overview))
        .route("/links/{id}", get(show_link))
        .route("/metrics", get(show_metrics))
        .route_layer(middleware::from_fn_with_state(gate.clone(), require_reader))
        .with_state(daemon.clone())
}

async fn require_reader(State(gate): State<Gate>, request: Request, next: Next) -> Response {
    let authorization = request.headers().get(header::AUTHORIZATION).map(|value| value.as_bytes());
    match gate.admit(authorization).map(|caller| caller.with_role(Role::Read)) {
        Ok(Ok(_)) => next.run(request).await,
        Ok(Err(wrong_role)) => (StatusCode::FORBIDDEN, wrong_role.message().to_owned()).into_response(),
        Err(_) => {
            let challenge = [(header::WWW_AUTHENTICATE, "Basic realm=\"kiln\"")];
            (StatusCode::UNAUTHORIZED, challenge, "Give a token as the password, with any name.")
                .into_response()
        }
    }
}

async fn show_overview(State(daemon): State<Arc<Daemon>>, uri: Uri, headers: HeaderMap) -> Response {
    let (stats, setup) = (daemon.stats().await, Setup::new(&daemon, &uri, &headers));
    page(move || Ok(overview::render(&stats, &setup, &daemon.board.running(), &daemon.board.recent()))).await
}

async fn show_link(State(daemon): State<Arc<Daemon>>, Path(id): Path<u64>) -> Response {
    page(move || {
        let (entry, record) = daemon.board.find(EntryId(id)).ok_or_else(link_page::forgotten)?;
        Ok(link_page::render(&entry, record))
    })
    .await
}

/// `render` reads files, and may have thousands of names to shorten. Its error says what was not found.
async fn page(render: impl FnOnce() -> Result<Markup, Markup> + Send + 'static) -> Response {
    let (status, page) = match tokio::task::spawn_blocking(render).await {
        Ok(Ok(page)) => (StatusCode::OK, page),
        Ok(Err(page)) => (StatusCode::NOT_FOUND, page),
        Err(_) => return StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    };
    (status, [(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY)], Html(page.into_string())).into_response()
}

async fn show_metrics(State(daemon): State<Arc<Daemon>>) -> Result<impl IntoResponse, StatusCode> {
    let text = metrics::render(&daemon.stats().await).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}
