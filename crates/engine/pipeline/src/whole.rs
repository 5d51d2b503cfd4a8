//! The `whole` route: the stock device link as one job.

use std::time::Duration;

use kiln_digest::Digest;
use kiln_job::{Action, Content, Input, Job, Outcome, Source, Step, Tool};
use kiln_link::{
    Argument, DeviceLink, File, LinkFailure, LinkOutcome, Linked, Progress, Route, TargetReport, UnitReport,
};

use crate::PipelineError;
use crate::history::History;
use crate::session::Session;

const NAME: &str = "whole program";
const OUTPUT: &str = "linked.out";

pub async fn link(
    session: &Session<'_>,
    reason: String,
    reproducer: Option<Digest>,
) -> Result<LinkOutcome, PipelineError> {
    let (link, job) = (session.link, job(session.link));
    let previous = History::load(session).await;
    let estimate = previous.duration(NAME).unwrap_or(Duration::from_secs(60));
    session.progress.send_replace(Progress { units: 1, work_left: estimate, ..Progress::default() });
    let success = match session.execute(&job, NAME, estimate).await? {
        Outcome::Success(success) => success,
        Outcome::Failure(failure) => {
            let (exit_code, diagnostics) = (failure.exit_code, failure.diagnostics);
            return Ok(LinkOutcome::Failed(LinkFailure { exit_code, diagnostics, reason, reproducer }));
        }
    };
    let ran = matches!(success.source, Source::Ran(_));
    let files = || {
        link.files().map(|file| kiln_plan::Ingredient { symbol: "", file: &file.name, digest: file.digest })
    };
    let cause = ran.then(|| previous.cause(link, NAME, job.key(), files()));
    History::new(link, [(NAME, job.key(), success.duration)], files()).store(session).await;

    let unit = UnitReport {
        timing: session.timing(NAME, &success),
        cause,
        kernels: 0,
        held_by: None,
        after: Vec::new(),
    };
    let report = TargetReport {
        route: Route::Whole,
        reason,
        units: 1,
        lowered: ran.into(),
        time_saved: if ran { Duration::ZERO } else { success.duration },
        unit_reports: vec![unit],
        stages: Vec::new(),
        reproducer,
    };
    Ok(LinkOutcome::Linked(Linked {
        code_object: success.outputs[0],
        diagnostics: success.diagnostics,
        report,
    }))
}

/// Inputs go by number, so that the job's key doesn't hold their paths.
fn staged_name(index: usize) -> String {
    format!("input-{index}.o")
}

pub fn with_file_names(link: &DeviceLink, diagnostics: Vec<u8>) -> Vec<u8> {
    match str::from_utf8(&diagnostics) {
        Ok(text) if text.contains("input-") => {
            let files = link.files().enumerate();
            files
                .fold(text.to_owned(), |text, (index, file)| text.replace(&staged_name(index), &file.name))
                .into_bytes()
        }
        _ => diagnostics,
    }
}

fn job(link: &DeviceLink) -> Job {
    let mut inputs = Vec::new();
    let mut stage = |file: &File| {
        let name = staged_name(inputs.len());
        inputs.push(Input { name: name.clone(), content: Content::Stored(file.digest) });
        name
    };
    let mut args = vec!["-o".to_owned(), OUTPUT.to_owned()];
    let mut whole_archive = false;
    for argument in &link.arguments {
        match argument {
            Argument::Word(word) => {
                match word.trim_start_matches('-') {
                    "whole-archive" => whole_archive = true,
                    "no-whole-archive" => whole_archive = false,
                    _ => {}
                }
                args.push(word.clone());
            }
            Argument::FileOption { prefix, file } => args.push(format!("{prefix}{}", stage(file))),
            Argument::Input(file) => args.push(stage(file)),
            Argument::Archive(members) if whole_archive || link.linker != Tool::Lld => {
                args.extend(members.iter().map(&mut stage))
            }
            Argument::Archive(members) => {
                args.push("--start-lib".into());
                args.extend(members.iter().map(&mut stage));
                args.push("--end-lib".into());
            }
        }
    }
    let action = Action::Programs(vec![Step { tool: link.linker, args }]);
    Job { toolchain: link.toolchain.clone(), action, inputs, outputs: vec![OUTPUT.to_owned()] }
}
