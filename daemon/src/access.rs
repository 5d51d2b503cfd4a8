//! Who is calling, and what they may do.

use std::collections::HashMap;
use std::fs;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kiln_connection::Received;
use kiln_digest::Digest;
use kiln_proto::{PROTOCOL_HEADER, PROTOCOL_VERSION};
use tonic::service::Interceptor;
use tonic::{Request, Status};

use crate::scheduler::WorkerId;
use crate::sync::lock;

const SHORTEST_TOKEN: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Read,
    Link,
    Worker,
    Admin,
}

impl Role {
    fn name(self) -> &'static str {
        match self {
            Self::Read => "read",
            Self::Link => "link",
            Self::Worker => "worker",
            Self::Admin => "admin",
        }
    }

    fn includes(self, other: Self) -> bool {
        self == other || self == Self::Admin || (self, other) == (Self::Link, Self::Read)
    }
}

/// Guards one listener.
#[derive(Clone)]
pub enum Gate {
    /// Only the daemon's own user can reach the socket.
    Local,
    Open,
    /// Tokens are found by their digest, so the time that takes tells nothing about them.
    Tokens(Arc<HashMap<Digest, Role>>),
    /// For workers on demand.
    Passes(Passes),
}

/// One-time tokens. Each lets one worker join, and is then good only on that worker's connection.
#[derive(Clone, Default)]
pub struct Passes(Arc<Mutex<HashMap<Digest, Pass>>>);

struct Pass {
    seat: WorkerId,
    holder: Option<SocketAddr>,
}

/// A pass, as one call showed it.
#[derive(Clone)]
struct ShownPass {
    passes: Passes,
    token: Digest,
    peer: SocketAddr,
}

impl Passes {
    pub fn issue(&self, token: &str, seat: WorkerId) {
        lock(&self.0).insert(Digest::of(token.as_bytes()), Pass { seat, holder: None });
    }

    pub fn revoke(&self, seat: WorkerId) {
        lock(&self.0).retain(|_, pass| pass.seat != seat);
    }

    /// Uses up the pass that a worker's call came with, if any, and returns its seat.
    pub fn redeem<T>(request: &Request<T>) -> Result<Option<WorkerId>, Status> {
        let Some(ShownPass { passes, token, peer }) = request.extensions().get() else { return Ok(None) };
        let mut passes = lock(&passes.0);
        let pass = passes.get_mut(token).filter(|pass| pass.holder.is_none()).ok_or_else(used_token)?;
        pass.holder = Some(*peer);
        Ok(Some(pass.seat))
    }

    fn check(&self, authorization: Option<&[u8]>, peer: Option<SocketAddr>) -> Result<ShownPass, Status> {
        let token = authorization.and_then(|header| header.strip_prefix(b"Bearer ")).map(Digest::of);
        let (token, peer) = token.zip(peer).ok_or_else(unknown_token)?;
        match lock(&self.0).get(&token).ok_or_else(unknown_token)?.holder {
            Some(holder) if holder != peer => Err(used_token()),
            _ => Ok(ShownPass { passes: self.clone(), token, peer }),
        }
    }
}

fn unknown_token() -> Status {
    Status::unauthenticated("this server does not know the token")
}

fn used_token() -> Status {
    Status::unauthenticated("another worker has used the token")
}

#[derive(Clone, Copy)]
pub struct Caller {
    role: Role,
    pub is_local: bool,
}

impl Gate {
    pub fn from_file(path: &Path) -> Result<Self> {
        let read = || Self::parse(&fs::read_to_string(path)?);
        read().with_context(|| format!("cannot use the tokens in {}", path.display()))
    }

    fn parse(text: &str) -> Result<Self> {
        let mut tokens = HashMap::new();
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let words: Vec<_> = line.split_whitespace().take_while(|word| !word.starts_with('#')).collect();
            let (name, token) = match words[..] {
                [] => continue,
                [name, token] => (name, token),
                _ => bail!("line {number} is not \"ROLE TOKEN\""),
            };
            let role =
                [Role::Read, Role::Link, Role::Worker, Role::Admin].into_iter().find(|r| r.name() == name);
            let role =
                role.with_context(|| format!("line {number} must start with read, link, worker or admin"))?;
            ensure!(
                token.len() >= SHORTEST_TOKEN,
                "line {number}: a token needs {SHORTEST_TOKEN} characters"
            );
            ensure!(
                tokens.insert(Digest::of(token.as_bytes()), role).is_none(),
                "line {number} repeats a token"
            );
        }
        ensure!(!tokens.is_empty(), "it holds no token");
        Ok(Self::Tokens(tokens.into()))
    }

    /// `authorization` is the HTTP header. A browser sends the token as a password, with any name.
    pub fn admit(&self, authorization: Option<&[u8]>) -> Result<Caller, Status> {
        let tokens = match self {
            Self::Local => return Ok(Caller { role: Role::Admin, is_local: true }),
            Self::Open => return Ok(Caller { role: Role::Admin, is_local: false }),
            Self::Passes(_) => return Err(unknown_token()),
            Self::Tokens(tokens) => tokens,
        };
        let authorization = authorization.ok_or_else(|| {
            Status::unauthenticated(
                "this server needs a token: set KILN_TOKEN, and name the server beside it",
            )
        })?;
        let password = || {
            let pair = BASE64_STANDARD.decode(authorization.strip_prefix(b"Basic ")?).ok()?;
            pair.splitn(2, |&byte| byte == b':').nth(1).map(Digest::of)
        };
        let token = authorization.strip_prefix(b"Bearer ").map(Digest::of).or_else(password);
        match token.and_then(|token| tokens.get(&token)) {
            Some(&role) => Ok(Caller { role, is_local: false }),
            None => Err(unknown_token()),
        }
    }
}

impl Interceptor for Gate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let authorization = request.metadata().get("authorization").map(|value| value.as_bytes());
        let caller = if let Self::Passes(passes) = self {
            let shown = passes.check(authorization, Received::with(&request).peer)?;
            request.extensions_mut().insert(shown);
            Caller { role: Role::Worker, is_local: false }
        } else {
            self.admit(authorization)?
        };
        request.extensions_mut().insert(caller);
        Ok(request)
    }
}

impl Caller {
    /// The maker of a call, if they speak this protocol and have the role.
    pub fn of<T>(request: &Request<T>, role: Role) -> Result<Self, Status> {
        let version = request.metadata().get(PROTOCOL_HEADER).and_then(|version| version.to_str().ok());
        if version != Some(PROTOCOL_VERSION) {
            return Err(Status::unimplemented(format!(
                "the versions don't match: kilnd {} speaks protocol {PROTOCOL_VERSION}, and the caller {}; \
                 install the same kiln on both sides, or run `kiln stop` after an upgrade",
                env!("CARGO_PKG_VERSION"),
                version.unwrap_or("names none"),
            )));
        }
        Self::of_any_version(request)?.with_role(role)
    }

    pub fn of_any_version<T>(request: &Request<T>) -> Result<Self, Status> {
        request.extensions().get().copied().ok_or_else(|| Status::internal("a call passed no gate"))
    }

    pub fn with_role(self, role: Role) -> Result<Self, Status> {
        if self.role.includes(role) {
            return Ok(self);
        }
        let (has, needs) = (self.role.name(), role.name());
        Err(Status::permission_denied(format!("the token has the role {has}, and this needs {needs}")))
    }

    /// For whatever names a path on the daemon's machine.
    pub fn require_local(self, what: &str) -> Result<(), Status> {
        let refusal =
            || Status::permission_denied(format!("{what} is allowed only on the daemon's own socket"));
        self.is_local.then_some(()).ok_or_else(refusal)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_file_is_read_as_people_save_it() {
        let gate = Gate::parse("\u{feff}# team\r\n\r\nlink 0123456789abcdef # ci\r\n").unwrap();
        let basic = format!("Basic {}", BASE64_STANDARD.encode("me:0123456789abcdef"));
        for header in ["Bearer 0123456789abcdef", &basic] {
            assert_eq!(gate.admit(Some(header.as_bytes())).unwrap().role, Role::Link);
        }
        assert!(gate.admit(Some(b"Bearer 0123456789abcde")).is_err() && gate.admit(None).is_err());
    }

    #[test]
    fn a_bad_token_file_is_refused_without_quoting_it() {
        for text in ["", "link short", "0123456789abcdef link", "0123456789abcdef"] {
            assert!(!Gate::parse(text).err().unwrap().to_string().contains("0123"));
        }
    }
}
