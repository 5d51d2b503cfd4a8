//! Keeps a link within the `-j` of the make or ninja that runs it.
//!
//! The daemon outlives any one build, so it is the client that holds the build's tokens. A process
//! has one slot by right, and each token adds another.

use jobserver::{Acquired, Client};

pub struct Jobserver(Client);

impl Jobserver {
    #[allow(unsafe_code)]
    pub fn inherited() -> Option<Self> {
        // SAFETY: the library checks that the descriptors named in MAKEFLAGS are open pipes, and
        // keeps copies of them. kiln has no pipe of its own open while it connects.
        unsafe { Client::from_env_ext(true) }.client.ok().map(Self)
    }

    pub fn slots(&self) -> Slots<'_> {
        Slots { client: &self.0, tokens: Vec::new() }
    }
}

/// Dropping it gives the tokens back.
pub struct Slots<'a> {
    client: &'a Client,
    tokens: Vec<Acquired>,
}

impl Slots<'_> {
    /// Takes or returns tokens to come as near to `wanted` as is possible without waiting.
    pub fn adjust(&mut self, wanted: u32) -> u32 {
        let tokens_wanted = wanted.saturating_sub(1) as usize;
        self.tokens.truncate(tokens_wanted);
        while self.tokens.len() < tokens_wanted
            && let Ok(Some(token)) = self.client.try_acquire()
        {
            self.tokens.push(token);
        }
        self.tokens.len() as u32 + 1
    }
}
