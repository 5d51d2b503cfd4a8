//! Gets the index of each of a link's modules: from memory, or else from the toolchain's text.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use kiln_ir::Module;
use kiln_job::{Action, Content, Job, LibraryTask, Method};
use kiln_link::{DeviceLink, File, LinkInput};
use kiln_plan::InputModule;
use kiln_reason::Reason;

use crate::error::SplitError;
use crate::indexes::Indexes;
use crate::linking::{Linking, compute};

/// No link can plan until it has them all, so they go ahead of most lowering.
const ESTIMATE: Duration = Duration::from_secs(10);

pub async fn inputs(
    linking: &Linking<'_>,
    indexes: &Indexes,
    method: Method,
) -> Result<Vec<InputModule>, SplitError> {
    let input = async |LinkInput { file, lazy }: &LinkInput| {
        let module = module(linking, indexes, method, file).await?;
        Ok(InputModule { name: file.name.clone(), module, lazy: *lazy })
    };
    try_join_all(linking.link.command.inputs().iter().map(input)).await
}

async fn module(
    linking: &Linking<'_>,
    indexes: &Indexes,
    method: Method,
    file: &File,
) -> Result<Arc<Module>, SplitError> {
    let job = job(linking.link, method, file);
    let key = job.key();
    if let Some(module) = indexes.get(key) {
        linking.add_part(key);
        return Ok(module);
    }
    let printed = linking.run(&job, &file.name, ESTIMATE).await.map_err(|error| match error {
        SplitError::JobFailed(failed) if !failed.failure.crashed() => {
            SplitError::Refused(Reason::NotBitcode { file: file.name.clone() })
        }
        other => other,
    })?;
    if let Some(warning) = String::from_utf8_lossy(&printed.diagnostics).lines().next() {
        return Err(SplitError::Unsplittable(Reason::UnknownWarning { warning: format!("{warning:.200}") }));
    }
    let _turn = indexes.turn(key).await;
    if let Some(module) = indexes.get(key) {
        return Ok(module);
    }
    let text = linking.output(&printed).await?;
    let name = file.name.clone();
    let module = compute(move || Module::index(&name, &text)).await?;
    let module = Arc::new(module.map_err(SplitError::Unsplittable)?);
    indexes.insert(key, module.clone());
    Ok(module)
}

fn job(link: &DeviceLink, method: Method, file: &File) -> Job {
    let action = match method {
        Method::Library => Action::Library(LibraryTask::Disassemble),
        Method::Programs => Action::Programs(vec![link.converters().disassemble("module.bc", "module.ll")]),
    };
    Job::single(&link.toolchain, action, "module.bc", Content::Stored(file.digest), "module.ll")
}
