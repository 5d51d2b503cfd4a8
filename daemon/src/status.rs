//! What a farm shows over plain HTTP, on the same port and behind the same tokens as its calls.

mod metrics;
mod page;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

use crate::access::{Gate, Role};
use crate::daemon::Daemon;

/// The page holds users' text, and needs no script.
const CONTENT_POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'";
const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn routes(daemon: &Arc<Daemon>, gate: &Gate) -> Router {
    Router::new()
        .route("/", get(show_page))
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

async fn show_page(State(daemon): State<Arc<Daemon>>) -> impl IntoResponse {
    let page = page::render(&daemon.stats().await, &daemon.history.recent());
    ([(header::CONTENT_SECURITY_POLICY, CONTENT_POLICY)], Html(page))
}

async fn show_metrics(State(daemon): State<Arc<Daemon>>) -> Result<impl IntoResponse, StatusCode> {
    let text = metrics::render(&daemon.stats().await).map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)?;
    Ok(([(header::CONTENT_TYPE, OPEN_METRICS)], text))
}
