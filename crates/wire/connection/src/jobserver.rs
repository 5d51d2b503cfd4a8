//! Keeps a link within the `-j` of the make or ninja that runs it.
//!
//! The daemon outlives any one build, so it is the client that holds the build's tokens. A process
//! has one slot by right, and each token adds another.

use std::sync::{Mutex, MutexGuard, PoisonError};

use jobserver::{Acquired, Client};

/// They are the process's, so that a thread that ends it can give them back.
static TOKENS: Mutex<Vec<Acquired>> = Mutex::new(Vec::new());

fn tokens() -> MutexGuard<'static, Vec<Acquired>> {
    TOKENS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// For a process that is about to die by a signal. It can take no token afterwards.
pub fn surrender_tokens() {
    let mut tokens = tokens();
    tokens.clear();
    std::mem::forget(tokens);
}

pub struct Jobserver(Client);

impl Jobserver {
    #[allow(unsafe_code)]
    pub fn inherited() -> Option<Self> {
        // SAFETY: the library checks that the descriptors named in MAKEFLAGS are open pipes, and
        // keeps copies of them. kiln has no pipe of its own open while it connects.
        unsafe { Client::from_env_ext(true) }.client.ok().map(Self)
    }

    pub fn slots(&self) -> Slots<'_> {
        Slots(&self.0)
    }
}

/// Dropping it gives the tokens back.
pub struct Slots<'a>(&'a Client);

impl Slots<'_> {
    /// Takes or returns tokens to come as near to `wanted` as is possible without waiting.
    pub fn adjust(&mut self, wanted: u32) -> u32 {
        let (mut tokens, tokens_wanted) = (tokens(), wanted.saturating_sub(1) as usize);
        tokens.truncate(tokens_wanted);
        while tokens.len() < tokens_wanted
            && let Ok(Some(token)) = self.0.try_acquire()
        {
            tokens.push(token);
        }
        tokens.len() as u32 + 1
    }
}

impl Drop for Slots<'_> {
    fn drop(&mut self) {
        tokens().clear();
    }
}
