//! The jobs that a worker holds, each in a task of its own.

use std::collections::HashMap;

use kiln_proto::v1;
use kiln_proto::v1::job_result::Kind as Answer;
use tokio::task::{self, AbortHandle, JoinSet};

#[derive(Default)]
pub struct Tasks {
    running: JoinSet<Answer>,
    jobs: HashMap<task::Id, u64>,
    handles: HashMap<u64, AbortHandle>,
}

impl Tasks {
    pub fn start(&mut self, job: u64, work: impl Future<Output = Answer> + Send + 'static) {
        let handle = self.running.spawn(work);
        self.jobs.insert(handle.id(), job);
        self.handles.insert(job, handle);
    }

    /// The job gets no answer, even if it has just ended.
    pub fn cancel(&mut self, job: u64) {
        if let Some(handle) = self.handles.remove(&job) {
            self.jobs.remove(&handle.id());
            handle.abort();
        }
    }

    /// `None` if no job is left. A panic loses its own job, and no other.
    pub async fn next_result(&mut self) -> Option<v1::JobResult> {
        loop {
            let ended = self.running.join_next_with_id().await?;
            let (task, answer) = ended.unwrap_or_else(|error| (error.id(), Answer::Lost(error.to_string())));
            if let Some(id) = self.jobs.remove(&task) {
                self.handles.remove(&id);
                return Some(v1::JobResult { id, kind: Some(answer) });
            }
        }
    }

    pub async fn shutdown(mut self) {
        self.running.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_panic_costs_one_job_and_a_cancelled_job_has_no_answer() {
        let (mut tasks, (go_on, wait)) = (Tasks::default(), tokio::sync::oneshot::channel());
        tasks.start(1, async { wait.await.unwrap() });
        tasks.start(2, async { panic!("a fault") });
        tasks.start(3, std::future::pending());
        tasks.cancel(3);
        let lost = tasks.next_result().await.unwrap();
        assert!(lost.id == 2 && matches!(lost.kind, Some(Answer::Lost(cause)) if cause.contains("a fault")));

        let success = Answer::Success(v1::JobSuccess::default());
        go_on.send(success.clone()).unwrap();
        assert_eq!(tasks.next_result().await, Some(v1::JobResult { id: 1, kind: Some(success) }));
        assert_eq!(tasks.next_result().await, None);
    }
}
