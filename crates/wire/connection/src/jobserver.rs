//! Keeps a link within the `-j` of the make or ninja that runs it.
//!
//! The daemon outlives any one build, so it is the client that holds the build's tokens. A process
//! has one slot by right, and each token adds another.

use std::num::NonZeroUsize;
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use jobserver::{Acquired, Client};

/// They are the process's, so that a thread that ends it can give them back.
static TOKENS: Mutex<Tokens> = Mutex::new(Tokens { for_daemon: Vec::new(), for_children: Vec::new() });

struct Tokens {
    for_daemon: Vec<Acquired>,
    for_children: Vec<Acquired>,
}

fn tokens() -> MutexGuard<'static, Tokens> {
    TOKENS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// To be called before the process opens any pipe: make may name descriptors that it has closed, and a new pipe
/// would take their numbers.
pub fn find_jobserver() {
    Jobserver::inherited();
}

/// For a process that is about to die by a signal. It can take no token afterwards.
pub fn surrender_tokens() {
    let mut tokens = tokens();
    tokens.for_daemon.clear();
    tokens.for_children.clear();
    std::mem::forget(tokens);
}

/// Takes or returns tokens to come as near to `wanted` slots as is possible without waiting.
fn adjust(held: &mut Vec<Acquired>, client: &Client, wanted: usize) -> usize {
    held.truncate(wanted.saturating_sub(1));
    while held.len() + 1 < wanted
        && let Ok(Some(token)) = client.try_acquire()
    {
        held.push(token);
    }
    held.len() + 1
}

pub struct Jobserver(&'static Client);

impl Jobserver {
    #[allow(unsafe_code)]
    pub fn inherited() -> Option<Self> {
        // SAFETY: the library checks that the descriptors named in MAKEFLAGS are open pipes, and
        // keeps copies of them. kiln has no pipe of its own open when it first asks: see `find_jobserver`.
        static CLIENT: LazyLock<Option<Client>> =
            LazyLock::new(|| unsafe { Client::from_env_ext(true) }.client.ok());
        CLIENT.as_ref().map(Self)
    }

    pub fn slots(&self) -> Slots<'_> {
        Slots(self.0)
    }
}

/// Dropping it gives the tokens back.
pub struct Slots<'a>(&'a Client);

impl Slots<'_> {
    pub fn adjust(&mut self, wanted: u32) -> u32 {
        adjust(&mut tokens().for_daemon, self.0, wanted as usize) as u32
    }
}

impl Drop for Slots<'_> {
    fn drop(&mut self) {
        tokens().for_daemon.clear();
    }
}

/// The slots for the programs that a command runs side by side. Dropping it gives the tokens back.
pub struct ChildSlots {
    jobserver: Option<Jobserver>,
    most: NonZeroUsize,
}

impl ChildSlots {
    pub fn new(most: NonZeroUsize) -> Self {
        Self { jobserver: Jobserver::inherited(), most }
    }

    /// Whether it now has this many slots. It does not wait for them.
    pub fn take(&self, slots: usize) -> bool {
        let has_tokens =
            |Jobserver(client): &Jobserver| adjust(&mut tokens().for_children, client, slots) == slots;
        slots <= self.most.get() && self.jobserver.as_ref().is_none_or(has_tokens)
    }

    pub fn keep(&self, slots: usize) {
        tokens().for_children.truncate(slots.saturating_sub(1));
    }

    /// For any thread that sees a program stop working.
    pub fn give_back_one() {
        tokens().for_children.pop();
    }
}

impl Drop for ChildSlots {
    fn drop(&mut self) {
        self.keep(0);
    }
}
