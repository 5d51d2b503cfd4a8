//! How to join this farm: the command for a worker, and the settings for a client.

use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use maud::{Markup, html};

use crate::daemon::Daemon;

pub struct Setup {
    /// As the reader reached it, since the daemon can't know its own name.
    url: String,
    has_tls: bool,
    has_tokens: bool,
    pub has_engine: bool,
}

impl Setup {
    pub fn new(daemon: &Daemon, uri: &Uri, headers: &HeaderMap) -> Self {
        let from_header = || Authority::try_from(headers.get(header::HOST)?.as_bytes()).ok();
        let authority = uri.authority().cloned().or_else(from_header);
        // What comes before an `@` may be the reader's token.
        let address = authority.as_ref().and_then(|authority| authority.as_str().rsplit('@').next());
        let has_tls = daemon.options.tls_cert.is_some();
        let url = format!("{}://{}", if has_tls { "https" } else { "http" }, address.unwrap_or("HOST:PORT"));
        Self {
            url: shell_words::quote(&url).into(),
            has_tls,
            has_tokens: daemon.options.tokens.is_some(),
            has_engine: daemon.engine.is_some(),
        }
    }

    pub fn render(&self) -> Markup {
        html! {
            p { "To add a worker, run this with each toolchain that the team uses:" }
            pre #add-worker {
                @if self.has_tokens { "KILN_TOKEN=WORKER_TOKEN " }
                "kiln-worker --server " (self.url) " --toolchain /path/to/llvm/bin"
            }
            p { "On each client:" }
            pre #add-client {
                "export KILN_SERVER=" (self.url) @if self.has_tokens { " KILN_TOKEN=LINK_TOKEN" }
                "\nkiln doctor"
            }
            @if self.has_tokens { p { "The tokens are in the daemon's " code { "--tokens" } " file." } }
            @if self.has_tls {
                p { "Where the system does not trust the certificate, also set " code { "KILN_CA" } "." }
            }
        }
    }
}
