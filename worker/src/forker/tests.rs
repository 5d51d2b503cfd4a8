use std::process;

use rustix::process::Signal;
use tokio::process::Command;

use super::*;
use crate::launcher::{ALLOCATOR_TUNING, forkers_tuning};

/// A forker of `untidy.c`.
struct Untidy {
    forker: Forker,
    place: Workplace,
}

impl Untidy {
    async fn built_with(options: &[&str]) -> Self {
        Self::tuned(options, &forkers_tuning()).await
    }

    async fn tuned(options: &[&str], tuning: &str) -> Self {
        let place = Workplace::new(&std::env::temp_dir()).unwrap();
        let (source, program) =
            (concat!(env!("CARGO_MANIFEST_DIR"), "/src/forker/untidy.c"), place.folder.path().join("untidy"));
        let mut compiler = process::Command::new("/usr/lib/llvm-19/bin/clang");
        assert!(
            compiler.args([source, "-pthread", "-o"]).arg(&program).args(options).status().unwrap().success()
        );
        let mut command = Command::new(program);
        command.arg("--kiln-forker").env("LD_PRELOAD", concat!(env!("OUT_DIR"), "/forker.so"));
        command.env("WORD", "abc").env("GLIBC_TUNABLES", tuning);
        Self { forker: Forker::spawn(command, &place).await.unwrap().unwrap(), place }
    }

    /// What it says of the state that it started in.
    async fn succeed(&mut self, order: &str) -> String {
        assert!(self.forker.run(&[order.into()]).await.unwrap().success());
        String::from_utf8(self.place.take_log().unwrap()).unwrap()
    }

    async fn assert_jobs_start_alike(&mut self) {
        let first = self.succeed("nothing").await;
        assert!(first.starts_with("7 0 3 0 0 abc ") && first.ends_with(" 0 0 0 0 0 0 0 0 0 0\n"), "{first}");
        for _ in 0..3 {
            assert!(self.forker.goes_on() && self.forker.is_waiting());
            assert_eq!(self.succeed("nothing").await, first);
        }
    }
}

#[tokio::test]
async fn a_job_leaves_nothing_for_the_next() {
    Untidy::built_with(&[]).await.assert_jobs_start_alike().await;
}

#[tokio::test]
async fn a_job_whose_changes_cannot_be_undone_succeeds_and_is_the_forkers_last() {
    for order in ["unmap", "protect"] {
        let mut untidy = Untidy::built_with(&[]).await;
        untidy.succeed(order).await;
        assert!(!untidy.forker.goes_on(), "{order}");
    }
}

#[tokio::test]
async fn a_program_with_its_own_allocator_much_state_or_restartable_sequences_gets_memory_of_its_own() {
    for mut untidy in [
        Untidy::built_with(&["-DOWN_ALLOCATOR"]).await,
        Untidy::built_with(&["-DLARGE_STATE"]).await,
        Untidy::tuned(&[], ALLOCATOR_TUNING).await,
    ] {
        // In the forker's own memory, this would be the last job.
        untidy.succeed("unmap").await;
        untidy.assert_jobs_start_alike().await;
    }
}

#[tokio::test]
async fn a_failure_is_reported_as_it_was_and_is_the_forkers_last_job() {
    let end = async |order: &str| {
        let mut untidy = Untidy::built_with(&[]).await;
        let status = untidy.forker.run(&[order.into()]).await.unwrap();
        assert!(!untidy.forker.goes_on(), "{order}");
        status
    };
    assert_eq!(end("fail").await.code(), Some(1));
    assert!(end("abort").await.signal().is_some());
    assert_eq!(end("kill-both").await.signal(), Some(Signal::KILL.as_raw()));
}
