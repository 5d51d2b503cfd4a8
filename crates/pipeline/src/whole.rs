//! The `whole` route: the stock device link as one job.

use std::time::Duration;

use kiln_job::{Action, Content, Input, Job, Outcome, Source, Step};
use kiln_link::{
    Argument, Cause, DeviceLink, File, LinkFailure, LinkOutcome, Linked, Route, TargetReport, UnitReport,
};

use crate::PipelineError;
use crate::session::Session;

const OUTPUT: &str = "linked.out";

pub async fn link(session: &Session<'_>, reason: String) -> Result<LinkOutcome, PipelineError> {
    session.progress.send_modify(|progress| progress.units = 1);
    let name = "whole program";
    Ok(match session.run(job(session.link), name, Duration::from_secs(60)).await? {
        Outcome::Success(success) => {
            let ran = matches!(success.source, Source::Ran(_));
            let unit = UnitReport {
                timing: session.timing(name, &success),
                cause: ran.then_some(Cause::FirstLink),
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
                reproducer: None,
            };
            LinkOutcome::Linked(Linked {
                code_object: success.outputs[0],
                diagnostics: success.diagnostics,
                report,
            })
        }
        Outcome::Failure(failure) => LinkOutcome::Failed(LinkFailure {
            exit_code: failure.exit_code,
            diagnostics: failure.diagnostics,
            reason,
            reproducer: None,
        }),
    })
}

fn job(link: &DeviceLink) -> Job {
    let mut inputs = Vec::new();
    let mut stage = |file: &File| {
        let name = format!("input-{}.o", inputs.len());
        inputs.push(Input { name: name.clone(), content: Content::Stored(file.digest) });
        name
    };
    let mut args = vec!["-o".to_owned(), OUTPUT.to_owned()];
    for argument in &link.arguments {
        match argument {
            Argument::Word(word) => args.push(word.clone()),
            Argument::FileOption { prefix, file } => args.push(format!("{prefix}{}", stage(file))),
            Argument::Input(file) => args.push(stage(file)),
            Argument::Archive(members) => args.extend(members.iter().map(&mut stage)),
        }
    }
    let action = Action::Programs(vec![Step { tool: link.linker, args }]);
    Job { toolchain: link.toolchain, action, inputs, outputs: vec![OUTPUT.to_owned()] }
}
