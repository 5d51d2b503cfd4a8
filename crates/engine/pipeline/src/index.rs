//! Gets the index of each of a link's modules: from memory, or else from the toolchain's text.

use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use kiln_digest::{Digest, KeyBuilder};
use kiln_ir::Module;
use kiln_job::{Action, Content, Job, LibraryTask, Method};
use kiln_link::{File, LinkInput};
use kiln_plan::InputModule;
use kiln_reason::Reason;

use crate::backend::Way;
use crate::error::SplitError;
use crate::indexes::{Index, Indexes};
use crate::linking::{Linking, compute};
use crate::tables::{self, StandIns};

/// No link can plan until it has them all, so they go ahead of most lowering.
const ESTIMATE: Duration = Duration::from_secs(10);

pub async fn inputs(
    linking: &Linking<'_>,
    indexes: &Indexes,
    way: Way,
) -> Result<Vec<InputModule>, SplitError> {
    let input = async |LinkInput { file, lazy }: &LinkInput| {
        let module = Indexer { linking, indexes, way, file }.module().await?;
        Ok(InputModule { name: file.name.clone(), module, lazy: *lazy })
    };
    try_join_all(linking.link.command.inputs().iter().map(input)).await
}

struct Indexer<'a> {
    linking: &'a Linking<'a>,
    indexes: &'a Indexes,
    way: Way,
    file: &'a File,
}

impl Indexer<'_> {
    async fn module(&self) -> Result<Arc<Module>, SplitError> {
        let Self { linking, indexes, way, file } = *self;
        let job = self.job(Content::Stored(file.digest));
        let whole = job.key();
        // Each way has an index of its own, so that no link depends on an earlier one's way.
        let lifted = KeyBuilder::new("index without tables").digest(whole).finish();
        let known = indexes.get(lifted).filter(|index| way.lifts_tables || index.job == whole);
        let key = if way.lifts_tables { lifted } else { whole };
        if let Some(index) = known.or_else(|| indexes.get(key)) {
            linking.add_part(index.job);
            return Ok(index.module);
        }
        if way.lifts_tables {
            match self.without_tables(key).await {
                Ok(Some(module)) => return Ok(module),
                Ok(None) => {}
                Err(error) => {
                    let reason = error.into_reason()?;
                    tracing::info!(file = file.name, %reason, "its tables go through text");
                }
            }
        }
        self.index(key, &job, None).await
    }

    /// `None` if it has no tables.
    async fn without_tables(&self, key: Digest) -> Result<Option<Arc<Module>>, SplitError> {
        let turn = self.indexes.turn(key).await;
        let Some((rest, stand_ins)) = tables::set_aside(self.linking, self.file.digest).await? else {
            return Ok(None);
        };
        drop(turn);
        self.index(key, &self.job(rest), Some(stand_ins)).await.map(Some)
    }

    async fn index(
        &self,
        key: Digest,
        job: &Job,
        stand_ins: Option<StandIns>,
    ) -> Result<Arc<Module>, SplitError> {
        let Self { linking, indexes, file, .. } = *self;
        let printed = linking.run(job, &file.name, ESTIMATE).await.map_err(|error| match error {
            SplitError::JobFailed(failed) if !failed.failure.crashed() => {
                SplitError::Refused(Reason::NotBitcode { file: file.name.clone() })
            }
            other => other,
        })?;
        if let Some(warning) = String::from_utf8_lossy(&printed.diagnostics).lines().next() {
            let warning = format!("{warning:.200}");
            return Err(SplitError::Unsplittable(Reason::UnknownWarning { warning }));
        }
        let _turn = indexes.turn(key).await;
        if let Some(index) = indexes.get(key) {
            return Ok(index.module);
        }
        let (text, name) = (linking.output(&printed).await?, file.name.clone());
        let module = compute(move || {
            let mut module = Module::index(&name, &text)?;
            if stand_ins.is_some_and(|stand_ins| !stand_ins.mark(&mut module, &text)) {
                return Err(Reason::KilnFailed {
                    error: "more than its variable uses a table's value".into(),
                });
            }
            Ok(Arc::new(module))
        });
        let module = module.await?.map_err(SplitError::Unsplittable)?;
        indexes.insert(key, Index { module: module.clone(), job: job.key() });
        Ok(module)
    }

    fn job(&self, bitcode: Content) -> Job {
        let link = self.linking.link;
        let action = match self.way.method {
            Method::Library => Action::Library(LibraryTask::Disassemble),
            Method::Programs => {
                Action::Programs(vec![link.converters().disassemble("module.bc", "module.ll")])
            }
        };
        Job::single(&link.toolchain, action, "module.bc", bitcode, "module.ll")
    }
}
