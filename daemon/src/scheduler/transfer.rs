//! A job on its way to a worker, and its result on the way back.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use kiln_digest::Digest;
use kiln_job::{Cache, Content, ExecuteError, Failure, Outcome, Request, Run, Source, Success};
use kiln_proto::v1::job_result::Kind as Answer;
use kiln_proto::{INLINE_BUDGET, encode_digest, v1};
use kiln_store::Store;

/// A job with more inputs than this leaves the worker to fetch the rest, in one stream.
const MOST_INLINE: usize = 64;

/// Also returns the generated inputs that the worker will have to fetch.
pub async fn assignment(
    id: u64,
    request: &Request,
    store: &Store,
) -> Result<(v1::Assignment, HashMap<Digest, Bytes>), ExecuteError> {
    let job = &request.job;
    let (mut inputs, mut staged, mut budget) = (Vec::new(), HashMap::new(), INLINE_BUDGET);
    for input in &job.inputs {
        let blob = match &input.content {
            &Content::Stored(digest) if budget == 0 || inputs.len() >= MOST_INLINE => {
                v1::Blob { digest: encode_digest(digest), data: None }
            }
            &Content::Stored(digest) => {
                let blob = v1::Blob::new(digest, &store.blob(digest).await?, &mut budget);
                budget = if blob.data.is_some() { budget } else { 0 };
                blob
            }
            unstored => {
                let bytes = unstored.bytes(store).await?;
                let digest = match unstored {
                    Content::InMemory { digest, .. } => *digest,
                    _ => Digest::of(&bytes),
                };
                let blob = v1::Blob::new(digest, &bytes, &mut budget);
                staged.extend(blob.data.is_none().then_some((digest, bytes)));
                blob
            }
        };
        inputs.push(v1::JobInput { name: input.name.clone(), blob: Some(blob) });
    }
    let (label, outputs) = (request.label.clone(), job.outputs.clone());
    let (toolchain, action) = (encode_digest(job.toolchain.id().0), Some((&job.action).into()));
    Ok((v1::Assignment { id, label, toolchain, action, inputs, outputs }, staged))
}

/// Checks what a worker says, and stores the outputs that came with it.
pub async fn outcome(
    worker: String,
    answer: Answer,
    request: &Request,
    store: &Store,
) -> Result<Outcome, ExecuteError> {
    let lost = |cause: &str| ExecuteError::Lost(format!("the worker {worker}: {cause}"));
    let success = match answer {
        Answer::Success(success) => success,
        Answer::Failure(v1::JobFailure { exit_code, diagnostics }) => {
            return Ok(Outcome::Failure(Failure { exit_code, diagnostics: diagnostics.into() }));
        }
        Answer::Refused(rule) => return Err(ExecuteError::Refused(rule)),
        Answer::Lost(cause) => return Err(lost(&cause)),
    };
    let duration = Duration::from_micros(success.duration);
    let started = SystemTime::now().checked_sub(duration).unwrap_or(SystemTime::UNIX_EPOCH);

    let (mut outputs, mut uploaded) = (Vec::new(), Vec::new());
    for blob in success.outputs {
        let (digest, bytes) = blob.open().map_err(|error| lost(&error.0))?;
        match bytes {
            Some(bytes) => store.put_checked_blob(digest, bytes).await?,
            None => uploaded.push(digest),
        }
        outputs.push(digest);
    }
    let has_uploads = uploaded.is_empty() || store.missing(uploaded).await.is_empty();
    if outputs.len() != request.job.outputs.len() || !has_uploads {
        return Err(lost("it did not send every output"));
    }
    let source = Source::Ran(Run { worker, started });
    Ok(Outcome::Success(Success { outputs, diagnostics: success.diagnostics.into(), duration, source }))
}
