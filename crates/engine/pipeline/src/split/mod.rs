//! The `split` route: index, plan, lower, join.

mod amdgpu;
mod function_units;
mod nvptx;
mod units;

use std::time::Duration;

use kiln_job::{Job, Success, Tool};
use kiln_link::Linked;

use crate::session::{Session, SplitError};

/// The join ends its link, so it goes ahead of other links' lowering.
const JOIN_ESTIMATE: Duration = Duration::from_secs(3600);

pub async fn link(session: &Session<'_>) -> Result<Linked, SplitError> {
    let link = session.link;
    match link.linker {
        Tool::Lld if link.target.triple.starts_with("amdgcn") => amdgpu::link(session).await,
        Tool::NvlinkWrapper => nvptx::link(session).await,
        _ => Err(SplitError::Unsplittable(format!("kiln has no back end for {}", link.target.triple))),
    }
}

fn require_tools(session: &Session<'_>, tools: &[Tool]) -> Result<(), SplitError> {
    match tools.iter().find(|tool| !session.link.tools.contains(tool)) {
        Some(tool) => Err(SplitError::Unsplittable(format!("the toolchain has no {}", tool.program_name()))),
        None => Ok(()),
    }
}

/// What the linker objects to here, such as an undefined symbol, no other split would mend.
async fn link_objects(session: &Session<'_>, job: &Job) -> Result<Success, SplitError> {
    session.run(job, "the join", JOIN_ESTIMATE).await.map_err(|error| match error {
        SplitError::JobFailed(failed) if failed.failure.exit_code.is_some() => {
            SplitError::Unsplittable(failed.to_string())
        }
        other => other,
    })
}
