//! Runs equal jobs once. The run belongs to all who wait for it, and ends when the last one leaves.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{BoxFuture, Shared, WeakShared};
use kiln_digest::Digest;
use kiln_job::{ExecuteError, Executor, Outcome, Request, Source, ToolchainId};

use crate::counters::Counters;
use crate::scheduler::ClientId;
use crate::sync::lock;

type Run = BoxFuture<'static, Result<Outcome, ExecuteError>>;

/// Local and remote clients may use different workers, and so may two toolchains that share a tool.
/// One's error must not reach the other.
type Key = (Digest, ToolchainId, bool);

type Runs = Arc<Mutex<HashMap<Key, (u64, WeakShared<Run>)>>>;

pub struct Merging {
    inner: Arc<dyn Executor>,
    counters: Arc<Counters>,
    runs: Runs,
    next_run: AtomicU64,
}

impl Merging {
    pub fn new(inner: Arc<dyn Executor>, counters: Arc<Counters>) -> Self {
        Self { inner, counters, runs: Runs::default(), next_run: AtomicU64::new(0) }
    }

    /// Also says whether the run was under way already.
    fn join(&self, request: Request) -> (Shared<Run>, bool) {
        let key = (request.job.key(), request.job.toolchain.id(), ClientId(request.client).is_local());
        let mut runs = lock(&self.runs);
        if let Some(run) = runs.get(&key).and_then(|(_, run)| run.upgrade()) {
            return (run, true);
        }
        let number = self.next_run.fetch_add(1, Ordering::Relaxed);
        let (inner, entry) = (self.inner.clone(), Entry { runs: self.runs.clone(), key, number });
        let run = async move {
            let _entry = entry;
            inner.execute(request).await
        };
        let run = run.boxed().shared();
        runs.extend(run.downgrade().map(|weak| (key, (number, weak))));
        (run, false)
    }
}

#[async_trait]
impl Executor for Merging {
    async fn execute(&self, request: Request) -> Result<Outcome, ExecuteError> {
        let (run, merged) = self.join(request);
        if merged {
            self.counters.update(|totals| totals.jobs_merged += 1);
        }
        let mut outcome = run.await?;
        if let Outcome::Success(success) = &mut outcome
            && merged
            && success.source != Source::Cache
        {
            success.source = Source::Merged;
        }
        Ok(outcome)
    }
}

/// Takes a run off the list when it ends or is abandoned, unless a later one has its place.
struct Entry {
    runs: Runs,
    key: Key,
    number: u64,
}

impl Drop for Entry {
    fn drop(&mut self) {
        let mut runs = lock(&self.runs);
        if runs.get(&self.key).is_some_and(|(number, _)| *number == self.number) {
            runs.remove(&self.key);
        }
    }
}
