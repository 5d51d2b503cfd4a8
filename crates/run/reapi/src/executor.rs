//! Runs a job's steps on the engine, one after another.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use async_trait::async_trait;
use bazel_remote_apis::google::protobuf::Timestamp;
use bytes::Bytes;
use kiln_job::{
    Action, Cache, ExecuteError, Executor, Failure, Job, Outcome, Request, Run, Source, Step, Success,
    ToolchainId,
};
use kiln_toolchain::Toolchain;
use tokio::sync::{OnceCell, Semaphore};
use tonic::Status;

use crate::api::{ActionResult, Digest, Platform, platform};
use crate::blob::Blob;
use crate::engine::{Engine, is_transient, pause_after, requested_delay};
use crate::step::{Files, StepAction, possible_outputs};
use crate::toolchain::ShippedToolchain;
use crate::{EngineSettings, SettingsError};

const ATTEMPTS: u32 = 3;

/// After the engine has let a job down, other jobs are not kept waiting for it for this long.
const REST: Duration = Duration::from_secs(30);

/// The engine may ask for a longer rest, up to this.
const LONGEST_REST: Duration = Duration::from_secs(3600);

pub struct RemoteExecutor {
    unchecked_engine: Engine,
    engine: OnceCell<Engine>,
    platform: Platform,
    queue_timeout: Duration,
    cache: Arc<dyn Cache>,
    toolchains: Mutex<HashMap<ToolchainId, Arc<Offer>>>,
    slots: Semaphore,
    /// Jobs that start together must not each send the same 200 MB.
    sending_toolchain: tokio::sync::Mutex<()>,
    outage: Mutex<Option<Outage>>,
}

struct Outage {
    until: Instant,
    error: ExecuteError,
}

struct Offer {
    toolchain: Toolchain,
    shipped: OnceCell<ShippedToolchain>,
}

/// What one attempt at a job works with.
struct Attempt<'a> {
    engine: &'a Engine,
    toolchain: &'a ShippedToolchain,
    inputs: &'a [(String, Blob)],
    /// Not after a failure, whose cause may be a cached result whose files are gone.
    trust_action_cache: bool,
}

/// A job as the engine left it. Its outputs are not yet in the cache.
#[derive(Default)]
struct Finished {
    exit_code: i32,
    outputs: Vec<Bytes>,
    diagnostics: Vec<u8>,
    duration: Duration,
    /// `None` when the action cache had every step.
    run: Option<Run>,
}

impl RemoteExecutor {
    /// Needs a tokio runtime, but does not connect. Inputs come from `cache`, and outputs go to it.
    pub fn new(settings: &EngineSettings, cache: Arc<dyn Cache>) -> Result<Self, SettingsError> {
        let property = |(name, value)| platform::Property { name, value };
        Ok(Self {
            unchecked_engine: Engine::new(settings)?,
            engine: OnceCell::new(),
            platform: Platform { properties: settings.platform.clone().into_iter().map(property).collect() },
            queue_timeout: settings.queue_timeout,
            cache,
            toolchains: Mutex::default(),
            slots: Semaphore::new(settings.jobs.clamp(1, Semaphore::MAX_PERMITS)),
            sending_toolchain: Default::default(),
            outage: Mutex::new(None),
        })
    }

    /// Lets jobs of this toolchain run on the engine. Its files are first read when one does.
    pub fn offer(&self, toolchain: &Toolchain) {
        let mut toolchains = lock(&self.toolchains);
        if !toolchains.get(&toolchain.id()).is_some_and(|offer| offer.toolchain.is_current()) {
            let offer = Offer { toolchain: toolchain.clone(), shipped: OnceCell::new() };
            toolchains.insert(toolchain.id(), Arc::new(offer));
        }
    }

    pub fn has(&self, toolchain: ToolchainId) -> bool {
        lock(&self.toolchains).contains_key(&toolchain)
    }

    /// Whether the engine answers, and can run kiln's actions.
    pub async fn check(&self) -> Result<(), ExecuteError> {
        self.unchecked_engine.clone().negotiate().await.map(drop).map_err(explain)
    }

    async fn stage(&self, job: &Job) -> Result<Vec<(String, Blob)>, ExecuteError> {
        let mut inputs = Vec::new();
        for input in &job.inputs {
            let bytes = input.content.bytes(&*self.cache).await?;
            let blob = blocking(|| Blob::new(bytes)).await?;
            inputs.push((input.name.clone(), blob));
        }
        Ok(inputs)
    }

    async fn run_with_retries(
        &self,
        job: &Job,
        steps: &[Step],
        offer: &Offer,
    ) -> Result<Finished, ExecuteError> {
        let toolchain = offer.shipped().await?;
        let inputs = &self.stage(job).await?;
        let mut failures = 0;
        loop {
            let attempt = async {
                let engine =
                    self.engine.get_or_try_init(|| self.unchecked_engine.clone().negotiate()).await?;
                let attempt = Attempt { engine, toolchain, inputs, trust_action_cache: failures == 0 };
                self.run_steps(&attempt, steps, &job.outputs).await
            };
            let status = match attempt.await {
                Ok(finished) => return Ok(finished),
                Err(status) => status,
            };
            failures += 1;
            let pause =
                pause_after(&status, failures).filter(|_| failures < ATTEMPTS && is_transient(&status));
            let Some(pause) = pause else { return Err(self.begin_outage(status)) };
            tracing::debug!(%status, "trying a job again");
            tokio::time::sleep(pause).await;
            self.refuse_during_outage()?;
        }
    }

    async fn run_steps(
        &self,
        attempt: &Attempt<'_>,
        steps: &[Step],
        outputs: &[String],
    ) -> Result<Finished, Status> {
        let mut files: Files =
            attempt.inputs.iter().map(|(name, blob)| (name.clone(), blob.digest.clone())).collect();
        let mut finished = Finished::default();
        for (index, step) in steps.iter().enumerate() {
            let outputs = possible_outputs(step, &steps[index + 1..], outputs, &files);
            let started = SystemTime::now();
            let (result, ran) = self.run_step(attempt, step, &files, outputs).await?;

            let metadata = result.execution_metadata.unwrap_or_default();
            finished.duration += since_epoch(metadata.execution_completed_timestamp)
                .saturating_sub(since_epoch(metadata.execution_start_timestamp));
            if ran && finished.run.is_none() {
                let worker = format!("{} {}", kiln_job::ENGINE_WORKER, metadata.worker).trim_end().to_owned();
                finished.run = Some(Run { worker, started });
            }
            for (raw, digest) in
                [(result.stdout_raw, result.stdout_digest), (result.stderr_raw, result.stderr_digest)]
            {
                match digest {
                    Some(digest) if raw.is_empty() => {
                        finished.diagnostics.extend(attempt.engine.download(&digest).await?)
                    }
                    _ => finished.diagnostics.extend(raw),
                }
            }
            if result.exit_code != 0 {
                self.prove_toolchain_starts(attempt, step).await?;
                return Ok(Finished { exit_code: result.exit_code, ..finished });
            }
            files.extend(result.output_files.into_iter().filter_map(|file| Some((file.path, file.digest?))));
        }
        for name in outputs {
            let digest: &Digest =
                files.get(name).ok_or_else(|| Status::internal(format!("no {name} was made")))?;
            finished.outputs.push(attempt.engine.download(digest).await?);
        }
        Ok(finished)
    }

    /// Also says whether the step ran, or was in the action cache.
    async fn run_step(
        &self,
        attempt: &Attempt<'_>,
        step: &Step,
        files: &Files,
        outputs: Vec<String>,
    ) -> Result<(ActionResult, bool), Status> {
        let Attempt { engine, toolchain, .. } = attempt;
        let lacking =
            || Status::invalid_argument(format!("the toolchain has no {}", step.tool.program_name()));
        let arguments = [toolchain.command(step.tool).ok_or_else(lacking)?, &step.args].concat();
        let StepAction { action, command, input_root } =
            StepAction::new(arguments, toolchain, files, outputs, &self.platform);
        if attempt.trust_action_cache
            && let Some(result) = engine.cached_result(&action.digest).await?
        {
            return Ok((result, false));
        }

        let toolchain_blobs: Vec<_> = toolchain.blobs.iter().collect();
        if !engine.missing(&toolchain_blobs).await?.is_empty() {
            let _turn = self.sending_toolchain.lock().await;
            engine.upload(engine.missing(&toolchain_blobs).await?).await?;
        }
        let inputs = attempt.inputs.iter().map(|(_, blob)| blob);
        let blobs: Vec<_> = inputs.chain([&action, &command, &input_root]).collect();
        engine.upload(engine.missing(&blobs).await?).await?;
        Ok((engine.run(&action.digest, self.queue_timeout).await?, true))
    }

    /// A worker that cannot start a program at all reports an ordinary exit code, which must not
    /// be taken for the toolchain's verdict on the link.
    async fn prove_toolchain_starts(&self, attempt: &Attempt<'_>, failed: &Step) -> Result<(), Status> {
        let probe = Step { tool: failed.tool, args: vec!["--version".into()] };
        let attempt = Attempt { inputs: &[], trust_action_cache: false, ..*attempt };
        match self.run_step(&attempt, &probe, &Files::new(), Vec::new()).await?.0.exit_code {
            0 => Ok(()),
            code => {
                let program = failed.tool.program_name();
                Err(Status::unimplemented(format!("its workers cannot start {program} (exit code {code})")))
            }
        }
    }

    fn begin_outage(&self, status: Status) -> ExecuteError {
        let until = Instant::now() + requested_delay(&status).unwrap_or_default().clamp(REST, LONGEST_REST);
        let error = explain(status);
        let mut outage = lock(&self.outage);
        if outage.as_ref().is_none_or(|outage| outage.until < until) {
            *outage = Some(Outage { until, error: error.clone() });
        }
        error
    }

    fn refuse_during_outage(&self) -> Result<(), ExecuteError> {
        match &*lock(&self.outage) {
            Some(Outage { until, error }) if Instant::now() < *until => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

#[async_trait]
impl Executor for RemoteExecutor {
    async fn execute(&self, request: Request) -> Result<Outcome, ExecuteError> {
        let job = &request.job;
        let Action::Programs(steps) = &job.action else {
            return Err(ExecuteError::Refused("Remote Execution needs the method `programs`".into()));
        };
        let offer = lock(&self.toolchains).get(&job.toolchain.id()).cloned().ok_or(ExecuteError::NoWorker)?;
        let _slot = self.slots.acquire().await;
        self.refuse_during_outage()?;

        let Finished { exit_code, outputs: files, diagnostics, duration, run } =
            self.run_with_retries(job, steps, &offer).await?;
        if exit_code != 0 {
            // Engines report a signal as its negative, or as 128 plus its number.
            let exit_code = (1..=128).contains(&exit_code).then_some(exit_code);
            return Ok(Outcome::Failure(Failure { exit_code, diagnostics }));
        }
        let mut outputs = Vec::new();
        for bytes in files {
            outputs.push(self.cache.put_blob(bytes).await?);
        }
        let source = run.map_or(Source::Cache, Source::Ran);
        Ok(Outcome::Success(Success { outputs, diagnostics, duration, source }))
    }
}

impl Offer {
    async fn shipped(&self) -> Result<&ShippedToolchain, ExecuteError> {
        let read = || async {
            let toolchain = self.toolchain.clone();
            blocking(move || ShippedToolchain::new(&toolchain))
                .await?
                .map_err(|error| ExecuteError::Refused(format!("the toolchain cannot be sent: {error}")))
        };
        self.shipped.get_or_try_init(read).await
    }
}

fn explain(status: Status) -> ExecuteError {
    let message = format!("the Remote Execution engine failed: {} ({:?})", status.message(), status.code());
    if is_transient(&status) { ExecuteError::Lost(message) } else { ExecuteError::Refused(message) }
}

fn since_epoch(time: Option<Timestamp>) -> Duration {
    let Timestamp { seconds, nanos } = time.unwrap_or_default();
    Duration::new(seconds.try_into().unwrap_or(0), nanos.clamp(0, 999_999_999) as u32)
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T, ExecuteError> {
    tokio::task::spawn_blocking(work).await.map_err(|error| ExecuteError::Lost(error.to_string()))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
