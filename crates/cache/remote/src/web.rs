//! A store on a web server. It needs GET, and PUT to be written; HEAD and MKCOL are used where they work.

use std::io;

use async_trait::async_trait;
use bytes::Bytes;
use futures::TryStreamExt;
use http::{Method, StatusCode};
use reqwest::Response;
use url::Url;

use crate::objects::{Answer, Objects, append};
use crate::transport::{Refusal, Transport};

#[derive(Clone)]
pub struct WebAddress {
    /// Ends in a slash, and holds no login.
    pub root: Url,
    pub login: Login,
}

#[derive(Clone)]
pub enum Login {
    Anonymous,
    Password { user: String, password: Option<String> },
    Token(String),
}

pub struct WebStore {
    address: WebAddress,
    transport: Transport,
}

impl WebStore {
    pub fn new(address: WebAddress, transport: Transport) -> Self {
        Self { address, transport }
    }

    fn url(&self, path: &str) -> io::Result<Url> {
        self.address.root.join(path).map_err(io::Error::other)
    }

    async fn send(&self, method: Method, url: Url, body: Bytes) -> io::Result<Result<Response, Refusal>> {
        let request = self.transport.request(method, url);
        let request = match &self.address.login {
            Login::Anonymous => request,
            Login::Password { user, password } => request.basic_auth(user, password.as_ref()),
            Login::Token(token) => request.bearer_auth(token),
        };
        self.transport.send(request, body).await
    }

    /// Returns whether the folder may now exist.
    async fn make_folder(&self, folder: Url) -> io::Result<bool> {
        let mkcol = Method::from_bytes(b"MKCOL").map_err(io::Error::other)?;
        let make = async || {
            let answer = self.send(mkcol.clone(), folder.clone(), Bytes::new()).await?;
            io::Result::Ok(answer.map_or_else(|refusal| refusal.status, |_| StatusCode::CREATED))
        };
        let parent = folder.join("..").map_err(io::Error::other)?;
        let mut status = make().await?;
        // RFC 4918, 9.3.1: 409 means that the parent is missing, and 405 that the folder is there.
        if status == StatusCode::CONFLICT && parent != folder && Box::pin(self.make_folder(parent)).await? {
            status = make().await?;
        }
        Ok(matches!(status, StatusCode::CREATED | StatusCode::METHOD_NOT_ALLOWED))
    }
}

#[async_trait]
impl Objects for WebStore {
    async fn get(&self, path: &str) -> io::Result<Answer> {
        let mut pieces = match self.send(Method::GET, self.url(path)?, Bytes::new()).await? {
            Ok(response) => self.transport.pieces_of(response),
            Err(refusal) => return refusal.as_miss().ok_or_else(|| io::Error::other(refusal)),
        };
        let mut bytes = Vec::new();
        while let Some(piece) = pieces.try_next().await? {
            append(&mut bytes, &piece)?;
        }
        Ok(Answer::Found(bytes))
    }

    async fn has(&self, path: &str) -> io::Result<bool> {
        let mut answer = self.send(Method::HEAD, self.url(path)?, Bytes::new()).await?;
        // A server may know no HEAD, and a redirect may be signed for GET alone.
        if answer.as_ref().is_err_and(|refusal| !matches!(refusal.as_miss(), Some(Answer::Missing))) {
            answer = self.send(Method::GET, self.url(path)?, Bytes::new()).await?;
        }
        Ok(answer.is_ok())
    }

    /// A plain server knows no folders, so kiln speaks of them only after a refusal. WebDAV's is 409,
    /// but nginx says 500, Apache 403 and others 404.
    async fn put(&self, path: &str, bytes: Bytes) -> io::Result<()> {
        let url = self.url(path)?;
        let mut answer = self.send(Method::PUT, url.clone(), bytes.clone()).await?;
        if answer.as_ref().is_err_and(|refusal| matches!(refusal.status.as_u16(), 403 | 404 | 409 | 500))
            && self.make_folder(url.join(".").map_err(io::Error::other)?).await?
        {
            answer = self.send(Method::PUT, url, bytes).await?;
        }
        answer.map(drop).map_err(io::Error::other)
    }
}
