//! Runs a job again when its worker is lost. The cap stops a job that kills workers from killing all.

use std::sync::Arc;

use async_trait::async_trait;
use kiln_job::{ExecuteError, Executor, Outcome, Request};

use crate::counters::Counters;

const ATTEMPTS: u32 = 4;

pub struct Retry {
    inner: Arc<dyn Executor>,
    counters: Arc<Counters>,
}

impl Retry {
    pub fn new(inner: Arc<dyn Executor>, counters: Arc<Counters>) -> Self {
        Self { inner, counters }
    }
}

#[async_trait]
impl Executor for Retry {
    async fn execute(&self, request: Request) -> Result<Outcome, ExecuteError> {
        for _ in 1..ATTEMPTS {
            match self.inner.execute(request.clone()).await {
                Err(ExecuteError::Lost(cause)) => tracing::debug!(job = request.label, cause, "retrying"),
                result => return result,
            }
            self.counters.update(|totals| totals.jobs_retried += 1);
        }
        self.inner.execute(request).await
    }
}
