//! The indexes that the daemon keeps in memory.

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;
use kiln_digest::Digest;
use kiln_ir::Module;

/// In bytes of IR text, which is about what an index takes.
const MEMORY_LIMIT: usize = 1 << 30;

#[derive(Clone)]
pub struct Index {
    pub module: Arc<Module>,
    /// The key of the job that printed its text.
    pub job: Digest,
}

/// The most recently used indexes.
#[derive(Default)]
pub struct Indexes {
    generations: Mutex<Generations>,
    /// A module is indexed under the lock that its key picks. So links that share it index it once,
    /// and only this many texts are in memory at a time.
    turns: [tokio::sync::Mutex<()>; 32],
}

/// When the newer generation is full the older is dropped, less what was used meanwhile.
#[derive(Default)]
struct Generations {
    newer: HashMap<Digest, Index>,
    older: HashMap<Digest, Index>,
    newer_size: usize,
}

impl Indexes {
    pub fn get(&self, key: Digest) -> Option<Index> {
        let mut generations = self.generations.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(index) = generations.older.remove(&key) {
            generations.insert(key, index);
        }
        generations.newer.get(&key).cloned()
    }

    pub fn insert(&self, key: Digest, index: Index) {
        self.generations.lock().unwrap_or_else(PoisonError::into_inner).insert(key, index);
    }

    pub async fn turn(&self, key: Digest) -> tokio::sync::MutexGuard<'_, ()> {
        self.turns[usize::from(key.as_bytes()[0]) % self.turns.len()].lock().await
    }
}

impl Generations {
    fn insert(&mut self, key: Digest, index: Index) {
        if self.newer_size > MEMORY_LIMIT / 2 {
            (self.older, self.newer_size) = (std::mem::take(&mut self.newer), 0);
        }
        self.newer_size += index.module.text_size;
        self.newer.insert(key, index);
    }
}
