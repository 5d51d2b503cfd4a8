//! What the stages of one link share.

use std::time::{Duration, SystemTime};

use kiln_job::{ExecuteError, Job, Outcome, Request, Source, Success};
use kiln_link::{DeviceLink, Progress, Timing};
use tokio::sync::watch;

use crate::Pipeline;

pub struct Session<'a> {
    pub pipeline: &'a Pipeline,
    pub link: &'a DeviceLink,
    pub progress: &'a watch::Sender<Progress>,
    client: u64,
    began: SystemTime,
}

impl<'a> Session<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        link: &'a DeviceLink,
        client: u64,
        progress: &'a watch::Sender<Progress>,
    ) -> Self {
        Self { pipeline, link, progress, client, began: SystemTime::now() }
    }

    pub async fn run(&self, job: Job, label: &str, estimate: Duration) -> Result<Outcome, ExecuteError> {
        let request = Request { job, label: label.to_owned(), estimate, client: self.client };
        self.pipeline.executor.execute(request).await
    }

    pub fn timing(&self, name: &str, success: &Success) -> Timing {
        let (start, worker) = match &success.source {
            Source::Ran(run) => {
                (run.started.duration_since(self.began).unwrap_or_default(), run.worker.clone())
            }
            Source::Merged | Source::Cache => (Duration::ZERO, String::new()),
        };
        Timing { name: name.to_owned(), start, duration: success.duration, worker }
    }
}
