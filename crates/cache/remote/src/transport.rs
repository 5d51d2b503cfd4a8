//! HTTP as a store needs it: every byte is told to the [`Line`], an upload follows redirects, and an
//! error holds nothing that could be secret.

use std::convert::Infallible;
use std::error::Error;
use std::sync::Arc;
use std::{fmt, io, iter};

use bytes::Bytes;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use http::header::{AUTHORIZATION, CONTENT_LENGTH, LOCATION};
use http::{HeaderMap, Method, StatusCode};
use reqwest::{Body, Client, RequestBuilder, Response, redirect};
use url::Url;

use crate::line::Line;
use crate::objects::Answer;

const MOST_REDIRECTS: usize = 10;

/// A server may close an idle connection just as it is used again, and MinIO does after a 403. Every
/// request to a store is safe to repeat.
const MOST_REPEATS: usize = 3;

/// The client takes several pieces ahead of the line, so they are small.
const PIECE: usize = 8 << 10;

/// How much of a refusal is read, for S3's code and so that its connection can be used again.
const MOST_PAGE_BYTES: usize = 16 << 10;

const FORBIDDEN: &str = "it answers 403 to every read: the login may not read it, or it is still empty";

#[derive(Clone)]
pub struct Transport {
    client: Client,
    trusts_nobody: bool,
    line: Arc<Line>,
}

/// An answer other than a success.
#[derive(Debug, thiserror::Error)]
pub struct Refusal {
    method: Method,
    pub status: StatusCode,
    /// S3's name for the cause.
    code: Option<String>,
}

impl Transport {
    pub async fn new(line: Arc<Line>) -> io::Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        roots.add_parsable_certificates(
            tokio::task::spawn_blocking(rustls_native_certs::load_native_certs).await?.certs,
        );
        let trusts_nobody = roots.is_empty();
        #[allow(deprecated, reason = "gRPC's TLS uses ring too, and the other provider needs CMake")]
        let provider = rustls::crypto::ring::default_provider();
        let tls = rustls::ClientConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .map_err(io::Error::other)?
            .with_root_certificates(roots)
            .with_no_client_auth();
        // reqwest's own redirects can't repeat a body that is sent in pieces, and keep S3's token.
        let client = Client::builder().tls_backend_preconfigured(tls).redirect(redirect::Policy::none());
        Ok(Self { client: client.build().map_err(without_url)?, trusts_nobody, line })
    }

    pub fn request(&self, method: Method, url: Url) -> RequestBuilder {
        self.client.request(method, url)
    }

    /// The outer error means that no answer came.
    pub async fn send(&self, request: RequestBuilder, body: Bytes) -> io::Result<Result<Response, Refusal>> {
        let request = request.build().map_err(without_url)?;
        let (method, mut url, mut headers) =
            (request.method(), request.url().clone(), request.headers().clone());
        for _ in 0..=MOST_REDIRECTS {
            let response = self.send_until_answered(method, &url, &headers, &body).await?;
            if response.status().is_success() {
                return Ok(Ok(response));
            }
            let Some(next) = redirection(method, &response) else {
                return Ok(Err(Refusal::read(method, response).await));
            };
            if url.scheme() == "https" && next.scheme() != "https" {
                return Err(io::Error::other("it redirects from https to an address without TLS"));
            }
            if !is_same_server(&url, &next) {
                headers.remove(AUTHORIZATION);
                headers.remove("x-amz-security-token");
                headers.remove("x-amz-s3session-token");
            }
            url = next;
        }
        Err(io::Error::other(format!("it redirects more than {MOST_REDIRECTS} times")))
    }

    pub fn pieces_of(&self, response: Response) -> impl Stream<Item = io::Result<Bytes>> + Unpin + use<> {
        let line = self.line.clone();
        response.bytes_stream().map_err(without_url).inspect_ok(move |piece| line.moved(piece.len()))
    }

    async fn send_until_answered(
        &self,
        method: &Method,
        url: &Url,
        headers: &HeaderMap,
        body: &Bytes,
    ) -> io::Result<Response> {
        if self.trusts_nobody && url.scheme() == "https" {
            return Err(io::Error::other(
                "https needs CA certificates, and there are none: install ca-certificates, or set SSL_CERT_FILE",
            ));
        }
        let mut repeats = 0;
        loop {
            match self.with_body(method, url, headers, body).send().await {
                Err(error) if error.is_request() && !error.is_connect() && repeats < MOST_REPEATS => {
                    repeats += 1
                }
                result => return result.map_err(without_url),
            }
        }
    }

    fn with_body(&self, method: &Method, url: &Url, headers: &HeaderMap, body: &Bytes) -> RequestBuilder {
        let mut headers = headers.clone();
        let mut request = self.request(method.clone(), url.clone());
        if !body.is_empty() {
            headers.insert(CONTENT_LENGTH, body.len().into());
            let (body, line) = (body.clone(), self.line.clone());
            let pieces = stream::iter((0..body.len()).step_by(PIECE)).map(move |start| {
                let piece = body.slice(start..body.len().min(start + PIECE));
                line.moved(piece.len());
                Ok::<_, Infallible>(piece)
            });
            request = request.body(Body::wrap_stream(pieces));
        }
        request.headers(headers)
    }
}

fn redirection(method: &Method, response: &Response) -> Option<Url> {
    let repeats = match response.status().as_u16() {
        301 | 302 | 307 | 308 => true,
        // "See Other" asks for a GET, whose success would say nothing of an upload.
        303 => method.is_safe(),
        _ => false,
    };
    let location = response.headers().get(LOCATION).filter(|_| repeats)?;
    response.url().join(location.to_str().ok()?).ok()
}

/// A host's step from port 80 to TLS on port 443 keeps the login too.
fn is_same_server(from: &Url, to: &Url) -> bool {
    from.origin() == to.origin() || (from.host() == to.host() && from.port().or(to.port()).is_none())
}

/// A redirect's URL may be signed.
fn without_url(error: reqwest::Error) -> io::Error {
    io::Error::other(with_causes(&error.without_url()))
}

pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    let causes = iter::successors(Some(error), |error| (*error).source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

impl Refusal {
    async fn read(method: &Method, mut response: Response) -> Self {
        let mut page = Vec::new();
        while page.len() < MOST_PAGE_BYTES
            && let Ok(Some(piece)) = response.chunk().await
        {
            page.extend(piece);
        }
        let page = String::from_utf8_lossy(&page);
        let code = page.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
        let code = code.map(|(code, _)| code).filter(|code| code.chars().all(|c| c.is_ascii_alphabetic()));
        Self { method: method.clone(), status: response.status(), code: code.map(Into::into) }
    }

    /// What it says of the object that was asked for, if it is no fault.
    pub fn as_miss(&self) -> Option<Answer> {
        match (self.status.as_u16(), self.code.as_deref()) {
            (404, Some("NoSuchBucket")) => None,
            (404 | 410, _) => Some(Answer::Missing),
            // S3's miss, to a login without s3:ListBucket. A bad key, signature or token has another code.
            (403, None | Some("AccessDenied")) => Some(Answer::Doubtful(FORBIDDEN)),
            _ => None,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "it answers {} with {}", self.method, self.status)?;
        self.code.iter().try_for_each(|code| write!(formatter, " ({code})"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_login_stays_with_its_server() {
        let keeps = |from: &str, to: &str| is_same_server(&from.parse().unwrap(), &to.parse().unwrap());
        assert!(keeps("http://a:81/x", "http://a:81/y") && keeps("http://a/x", "https://a/x"));
        assert!(!keeps("https://a/x", "https://b/x") && !keeps("https://a/x", "https://a:444/x"));
    }
}
