//! The `split` route: index, plan, lower, join.

mod amdgpu;
mod function_units;
mod units;

use kiln_job::{Method, Tool};
use kiln_link::Linked;

use crate::session::{Session, SplitError};

pub async fn link(session: &Session<'_>) -> Result<Linked, SplitError> {
    let link = session.link;
    match link.linker {
        Tool::Lld if link.target.triple.starts_with("amdgcn") => amdgpu::link(session).await,
        _ => Err(SplitError::Unsplittable(format!("kiln has no back end for {}", link.target.triple))),
    }
}

fn require_tools(session: &Session<'_>, method: Method) -> Result<(), SplitError> {
    let needed = [Tool::LlvmAs, Tool::LlvmDis].into_iter().filter(|_| method == Method::Programs);
    needed.into_iter().find(|tool| !session.link.tools.contains(tool)).map_or(Ok(()), |tool| {
        Err(SplitError::Unsplittable(format!("the toolchain has no {}", tool.program_name())))
    })
}
