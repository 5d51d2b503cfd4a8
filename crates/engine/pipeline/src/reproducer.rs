//! Packs a failed job for a compiler's bug report.

use kiln_digest::Digest;
use kiln_job::{Action, Cache, CacheError};

use crate::error::FailedJob;

/// A tar archive: the job's inputs, `command.json` and `output.txt`.
pub async fn store(cache: &dyn Cache, failed: &FailedJob) -> Result<Digest, CacheError> {
    let commands = match &failed.job.action {
        Action::Programs(steps) => {
            let words = |step: &kiln_job::Step| {
                [vec![step.tool.program_name().to_owned()], step.args.clone()].concat()
            };
            serde_json::json!(steps.iter().map(words).collect::<Vec<_>>())
        }
        Action::Library(task) => serde_json::json!(task),
    };
    let command = serde_json::json!({ "unit": failed.label, "commands": commands });
    let mut files = vec![
        ("command.json", format!("{command:#}\n").into()),
        ("output.txt", failed.failure.diagnostics.clone().into()),
    ];
    for input in &failed.job.inputs {
        files.push((input.name.as_str(), input.content.bytes(cache).await?));
    }
    let mut archive = tar::Builder::new(Vec::new());
    let packed = files.iter().try_for_each(|(name, bytes)| {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, format!("kiln-repro/{name}"), &bytes[..])
    });
    let bytes =
        packed.and_then(|()| archive.into_inner()).map_err(|error| CacheError::Failed(error.to_string()))?;
    cache.put_blob(bytes.into()).await
}
