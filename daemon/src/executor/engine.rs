//! Gives a Remote Execution engine the jobs that it can run, and kiln's own workers the rest.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use kiln_job::{Action, ExecuteError, Executor, Outcome, Request};
use kiln_reapi::RemoteExecutor;

use crate::counters::Counters;
use crate::scheduler::ClientId;

pub struct EngineFirst {
    engine: Arc<RemoteExecutor>,
    workers: Arc<dyn Executor>,
    counters: Arc<Counters>,
    failing: AtomicBool,
}

impl EngineFirst {
    pub fn new(engine: Arc<RemoteExecutor>, workers: Arc<dyn Executor>, counters: Arc<Counters>) -> Self {
        Self { engine, workers, counters, failing: AtomicBool::new(false) }
    }
}

#[async_trait]
impl Executor for EngineFirst {
    async fn execute(&self, request: Request) -> Result<Outcome, ExecuteError> {
        let job = &request.job;
        if !matches!(job.action, Action::Programs(_)) || !self.engine.has(job.toolchain.id()) {
            return self.workers.execute(request).await;
        }
        // The engine trusts this daemon, so strangers' jobs meet the rules that a farm's worker has.
        if !ClientId(request.client).is_local() {
            let inputs = job.inputs.iter().map(|input| input.name.as_str());
            kiln_worker::check_options(&job.action, inputs).map_err(ExecuteError::Refused)?;
        }
        match self.engine.execute(request.clone()).await {
            Ok(outcome) => {
                self.failing.store(false, Ordering::Relaxed);
                self.counters.update(|totals| totals.engine_jobs += 1);
                Ok(outcome)
            }
            Err(error) => {
                if !self.failing.swap(true, Ordering::Relaxed) {
                    tracing::warn!(%error, "the Remote Execution engine failed; kiln's own workers take over");
                }
                self.counters.update(|totals| totals.engine_errors += 1);
                self.workers.execute(request).await
            }
        }
    }
}
