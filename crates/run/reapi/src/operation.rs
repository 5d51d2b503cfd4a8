//! Follows one action from the engine's queue to its result.
//!
//! The engine answers `Execute` with a stream of updates to a named operation. The operation
//! outlives the stream, so when a proxy or a restart cuts the stream, `WaitExecution` takes it up
//! again and the work is not repeated.

use std::time::Duration;

use bazel_remote_apis::google::longrunning::operations_client::OperationsClient;
use bazel_remote_apis::google::longrunning::{CancelOperationRequest, Operation, operation};
use prost::Message;
use tokio::time::Instant;
use tonic::{Code, Status, Streaming};

use crate::api::action_cache_client::ActionCacheClient;
use crate::api::execution_client::ExecutionClient;
use crate::api::{self, ActionResult, Digest, ExecuteResponse, execution_stage};
use crate::engine::{Engine, check, is_transient, pause_after, short_call};

/// In a row, with no update between them.
const MOST_BROKEN_STREAMS: u32 = 4;

/// Cancels the operation when dropped before its end.
struct Following<'a> {
    engine: &'a Engine,
    name: Option<String>,
    queue_timeout: Duration,
    /// `None` while a worker has the action.
    queue_deadline: Option<Instant>,
    broken_streams: u32,
}

impl Engine {
    pub async fn cached_result(&self, action: &Digest) -> Result<Option<ActionResult>, Status> {
        let request = self.request(api::GetActionResultRequest {
            instance_name: self.instance.clone(),
            action_digest: Some(action.clone()),
            ..Default::default()
        });
        match short_call(ActionCacheClient::new(self.channel.clone()).get_action_result(request)).await {
            // Some engines keep failures, and a failure may have been the machine's.
            Ok(result) => Ok((result.exit_code == 0).then_some(result)),
            Err(status) if matches!(status.code(), Code::NotFound | Code::Unimplemented) => Ok(None),
            Err(status) => Err(status),
        }
    }

    /// Runs the action, whatever the action cache holds.
    pub async fn run(&self, action: &Digest, queue_timeout: Duration) -> Result<ActionResult, Status> {
        let queue_deadline = Instant::now().checked_add(queue_timeout);
        let mut following =
            Following { engine: self, name: None, queue_timeout, queue_deadline, broken_streams: 0 };
        let last = loop {
            match following.read_stream(action).await {
                Ok(last) => break last,
                Err(status) if following.can_resume_after(&status) => {
                    let Some(pause) = pause_after(&status, following.broken_streams) else {
                        return Err(status);
                    };
                    tracing::debug!(%status, operation = following.name, "resuming an operation");
                    tokio::time::sleep(pause).await;
                    following.broken_streams += 1;
                }
                Err(status) => return Err(status),
            }
        };
        let response = match last.result {
            Some(operation::Result::Response(any)) => ExecuteResponse::decode(&any.value[..]).ok(),
            Some(operation::Result::Error(status)) => check(Some(status)).map(|()| None)?,
            None => None,
        };
        let response = response.unwrap_or_default();
        // An action that never started has exit code 0, so the status comes first.
        check(response.status)?;
        response.result.ok_or_else(|| Status::internal("an operation ended without a result"))
    }
}

impl Following<'_> {
    async fn read_stream(&mut self, action: &Digest) -> Result<Operation, Status> {
        let mut updates = self.while_queued(self.open_stream(action)).await?;
        while let Some(update) = self.while_queued(updates.message()).await? {
            if update.done {
                self.name = None;
                return Ok(update);
            }
            let metadata = update.metadata.unwrap_or_default();
            let stage =
                api::ExecuteOperationMetadata::decode(&metadata.value[..]).unwrap_or_default().stage();
            // An action goes back to the queue when its worker is lost.
            self.queue_deadline = match stage {
                execution_stage::Value::CacheCheck | execution_stage::Value::Queued => {
                    self.queue_deadline.or_else(|| Instant::now().checked_add(self.queue_timeout))
                }
                _ => None,
            };
            self.name = Some(update.name);
            self.broken_streams = 0;
        }
        Err(Status::unavailable("an operation's updates ended early"))
    }

    async fn open_stream(&self, action: &Digest) -> Result<Streaming<Operation>, Status> {
        let engine = self.engine;
        let mut client = ExecutionClient::new(engine.channel.clone());
        let response = match self.name.clone() {
            Some(name) => client.wait_execution(engine.request(api::WaitExecutionRequest { name })).await,
            None => {
                let request = api::ExecuteRequest {
                    instance_name: engine.instance.clone(),
                    action_digest: Some(action.clone()),
                    skip_cache_lookup: true,
                    ..Default::default()
                };
                client.execute(engine.request(request)).await
            }
        };
        Ok(response?.into_inner())
    }

    async fn while_queued<T>(&self, call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
        let Some(deadline) = self.queue_deadline else { return call.await };
        let late = |_| Status::deadline_exceeded("no worker took an action in time");
        tokio::time::timeout_at(deadline, call).await.map_err(late)?
    }

    /// `NotFound` means that the engine has forgotten the operation, which must start afresh.
    fn can_resume_after(&self, status: &Status) -> bool {
        self.name.is_some()
            && self.broken_streams < MOST_BROKEN_STREAMS
            && is_transient(status)
            && !matches!(status.code(), Code::NotFound | Code::FailedPrecondition)
    }
}

impl Drop for Following<'_> {
    fn drop(&mut self) {
        if let (Some(name), Ok(runtime)) = (self.name.take(), tokio::runtime::Handle::try_current()) {
            let request = self.engine.request(CancelOperationRequest { name });
            let mut client = OperationsClient::new(self.engine.channel.clone());
            // Engines need not support this call; most also stop when the stream closes.
            runtime.spawn(async move { short_call(client.cancel_operation(request)).await });
        }
    }
}
