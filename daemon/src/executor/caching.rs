//! Remembers successes, and answers from them.

use std::sync::Arc;

use async_trait::async_trait;
use kiln_job::{Cache, CacheError, ExecuteError, Executor, Outcome, Record, Request, Source, Success};

use crate::counters::Counters;

pub struct Caching {
    inner: Arc<dyn Executor>,
    cache: Arc<dyn Cache>,
    counters: Arc<Counters>,
}

impl Caching {
    pub fn new(inner: Arc<dyn Executor>, cache: Arc<dyn Cache>, counters: Arc<Counters>) -> Self {
        Self { inner, cache, counters }
    }
}

#[async_trait]
impl Executor for Caching {
    async fn execute(&self, request: Request) -> Result<Outcome, ExecuteError> {
        let (key, outputs) = (request.job.key(), request.job.outputs.len());
        if let Some(known) = self.cache.record(key).await.and_then(|record| decode(record, outputs)) {
            self.counters.update(|totals| totals.jobs_cached += 1);
            return Ok(Outcome::Success(known));
        }
        let success = match self.inner.execute(request).await? {
            Outcome::Success(success) => success,
            failure => {
                self.counters.update(|totals| totals.jobs_failed += 1);
                return Ok(failure);
            }
        };
        self.counters.update(|totals| totals.jobs_run += 1);
        let winner = decode(self.cache.put_record(key, encode(&success)?).await?, outputs);
        Ok(Outcome::Success(match winner {
            Some(winner) => Success { outputs: winner.outputs, diagnostics: winner.diagnostics, ..success },
            None => success,
        }))
    }
}

/// A stored format: changing it needs a new key version.
fn encode(success: &Success) -> Result<Record, CacheError> {
    let failed = |error: &dyn std::error::Error| CacheError::Failed(error.to_string());
    // A function unit's lists of registers run to half a megabyte, too much for the index.
    let diagnostics = (!success.diagnostics.is_empty()).then(|| zstd::encode_all(&*success.diagnostics, 1));
    let diagnostics = diagnostics.transpose().map_err(|error| failed(&error))?;
    let data = postcard::to_stdvec(&(success.duration, diagnostics)).map_err(|error| failed(&error))?;
    Ok(Record { blobs: success.outputs.clone(), data: data.into() })
}

fn decode(record: Record, outputs: usize) -> Option<Success> {
    let (duration, diagnostics): (_, Option<Vec<u8>>) = postcard::from_bytes(&record.data).ok()?;
    let diagnostics = diagnostics.map_or(Ok(Vec::new()), |packed| zstd::decode_all(&*packed)).ok()?;
    let success = Success { outputs: record.blobs, diagnostics, duration, source: Source::Cache };
    (success.outputs.len() == outputs).then_some(success)
}
