//! Gets the index of each of a link's modules: from memory, or else from the toolchain's text.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use futures::future::try_join_all;
use kiln_digest::Digest;
use kiln_ir::Module;
use kiln_job::{Action, Content, Job, LibraryTask, Method, Step, Tool};
use kiln_link::{DeviceLink, File};
use kiln_plan::Input;

use crate::session::{Session, SplitError, compute};

/// In bytes of IR text, which is about what an index takes.
const MEMORY_LIMIT: usize = 1 << 30;

/// No link can plan until it has them all, so they go ahead of most lowering.
const ESTIMATE: Duration = Duration::from_secs(10);

/// The most recently used indexes, by the key of the job that printed their text.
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
    newer: HashMap<Digest, Arc<Module>>,
    older: HashMap<Digest, Arc<Module>>,
    newer_size: usize,
}

impl Indexes {
    fn get(&self, key: Digest) -> Option<Arc<Module>> {
        let mut generations = self.generations.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(module) = generations.older.remove(&key) {
            generations.insert(key, module);
        }
        generations.newer.get(&key).cloned()
    }

    fn insert(&self, key: Digest, module: Arc<Module>) {
        self.generations.lock().unwrap_or_else(PoisonError::into_inner).insert(key, module);
    }

    async fn turn(&self, key: Digest) -> tokio::sync::MutexGuard<'_, ()> {
        self.turns[usize::from(key.as_bytes()[0]) % self.turns.len()].lock().await
    }
}

impl Generations {
    fn insert(&mut self, key: Digest, module: Arc<Module>) {
        if self.newer_size > MEMORY_LIMIT / 2 {
            (self.older, self.newer_size) = (std::mem::take(&mut self.newer), 0);
        }
        self.newer_size += module.text_size;
        self.newer.insert(key, module);
    }
}

/// `files` are the link's inputs, each with whether it is linked only if it is needed.
pub async fn inputs(
    session: &Session<'_>,
    method: Method,
    files: &[(File, bool)],
) -> Result<Vec<Input>, SplitError> {
    let modules = try_join_all(files.iter().map(|(file, _)| module(session, method, file))).await?;
    Ok(files
        .iter()
        .zip(modules)
        .map(|((file, lazy), module)| Input { name: file.name.clone(), module, lazy: *lazy })
        .collect())
}

async fn module(session: &Session<'_>, method: Method, file: &File) -> Result<Arc<Module>, SplitError> {
    let (job, indexes) = (job(session.link, method, file), &session.pipeline.indexes);
    let key = job.key();
    if let Some(module) = indexes.get(key) {
        session.add_part(key);
        return Ok(module);
    }
    let printed = session.run(&job, &file.name, ESTIMATE).await.map_err(|error| match error {
        SplitError::JobFailed(_) => {
            SplitError::Refused(format!("{} is not bitcode that the toolchain can read", file.name))
        }
        other => other,
    })?;
    let _turn = indexes.turn(key).await;
    if let Some(module) = indexes.get(key) {
        return Ok(module);
    }
    let text = session.output(&printed).await?;
    let name = file.name.clone();
    let module = compute(move || Module::index(&name, &text)).await?;
    let module = Arc::new(module.map_err(|reason| SplitError::Unsplittable(reason.to_string()))?);
    indexes.insert(key, module.clone());
    Ok(module)
}

fn job(link: &DeviceLink, method: Method, file: &File) -> Job {
    let action = match method {
        Method::Library => Action::Library(LibraryTask::Disassemble),
        Method::Programs => {
            Action::Programs(vec![Step::new(Tool::LlvmDis, ["module.bc", "-o", "module.ll"])])
        }
    };
    Job::single(&link.toolchain, action, "module.bc", Content::Stored(file.digest), "module.ll")
}
