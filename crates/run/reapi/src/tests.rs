//! Operations on an engine that plays a script, for what no real one does on demand.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use bazel_remote_apis::google::longrunning::{Operation, operation};
use bazel_remote_apis::google::{protobuf, rpc};
use futures::stream::{self, BoxStream, StreamExt};
use prost::Message;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Code, Request, Response, Status};
use tonic_types::{ErrorDetails, StatusExt};

use crate::EngineSettings;
use crate::api::execution_server::{Execution, ExecutionServer};
use crate::api::execution_stage::Value as Stage;
use crate::api::{self, ActionResult};
use crate::engine::{Engine, is_transient, pause_after};

type Update = Result<Operation, Status>;
type Updates = BoxStream<'static, Update>;

/// What each call is told before its stream falls silent.
struct Script(Mutex<VecDeque<Vec<Update>>>);

impl Script {
    fn next(&self) -> Response<Updates> {
        let updates = stream::iter(self.0.lock().unwrap().pop_front().unwrap());
        // The pause lets each update go out before an error that follows it.
        let paced = updates.then(|update| async {
            tokio::time::sleep(Duration::from_millis(1)).await;
            update
        });
        Response::new(paced.chain(stream::pending()).boxed())
    }
}

#[tonic::async_trait]
impl Execution for Script {
    type ExecuteStream = Updates;
    type WaitExecutionStream = Updates;

    async fn execute(&self, _: Request<api::ExecuteRequest>) -> Result<Response<Updates>, Status> {
        Ok(self.next())
    }

    async fn wait_execution(
        &self,
        _: Request<api::WaitExecutionRequest>,
    ) -> Result<Response<Updates>, Status> {
        Ok(self.next())
    }
}

async fn run(script: Vec<Vec<Update>>, queue_timeout: Duration) -> Result<ActionResult, Status> {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let settings = EngineSettings::new(format!("grpc://{}", incoming.local_addr().unwrap()));
    let service = ExecutionServer::new(Script(Mutex::new(script.into())));
    tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
    let (engine, action) = (Engine::new(&settings).unwrap(), api::Digest::default());
    tokio::time::timeout(Duration::from_secs(30), engine.run(&action, queue_timeout)).await.expect("an end")
}

fn any(message: impl Message) -> protobuf::Any {
    protobuf::Any { value: message.encode_to_vec(), ..Default::default() }
}

fn at(stage: Stage) -> Update {
    let metadata = any(api::ExecuteOperationMetadata { stage: stage.into(), ..Default::default() });
    Ok(Operation { name: "operation".into(), metadata: Some(metadata), ..Default::default() })
}

fn done(status: Option<rpc::Status>) -> Update {
    let response = api::ExecuteResponse { result: Some(Default::default()), status, ..Default::default() };
    Ok(Operation {
        done: true,
        result: Some(operation::Result::Response(any(response))),
        ..Default::default()
    })
}

fn retry_in(delay: Duration, code: Code) -> Status {
    Status::with_error_details(code, "busy", ErrorDetails::with_retry_info(Some(delay)))
}

#[tokio::test]
async fn an_action_that_goes_back_to_the_queue_times_out_there() {
    let script = vec![vec![at(Stage::Queued), at(Stage::Executing), at(Stage::Queued)]];
    let status = run(script, Duration::from_secs(1)).await.unwrap_err();
    assert_eq!(status.message(), "no worker took an action in time");
}

#[tokio::test]
async fn a_cut_stream_is_resumed_no_sooner_than_the_engine_asks_or_not_at_all() {
    let script =
        |delay| vec![vec![at(Stage::Executing), Err(retry_in(delay, Code::Unavailable))], vec![done(None)]];
    let (began, delay) = (Instant::now(), Duration::from_millis(700));
    run(script(delay), Duration::MAX).await.unwrap();
    assert!(began.elapsed() >= delay);
    assert_eq!(run(script(Duration::from_secs(100)), Duration::MAX).await.unwrap_err().message(), "busy");
}

#[tokio::test]
async fn a_result_can_ask_for_a_delay_too() {
    let delay = Duration::from_secs(7);
    let status = rpc::Status::decode(retry_in(delay, Code::DeadlineExceeded).details()).unwrap();
    let status = run(vec![vec![done(Some(status))]], Duration::MAX).await.unwrap_err();
    assert!(is_transient(&status));
    assert_eq!(pause_after(&status, 0), Some(delay));
}
