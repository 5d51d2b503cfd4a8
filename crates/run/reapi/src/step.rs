//! One step of a job as an action.
//!
//! The steps of a job share a folder, but actions share nothing, and an action must name its
//! outputs beforehand. The API lets it name files that never appear. So a step names every word that
//! a later step might read as a file, and the next step's inputs gain those that did appear.

use std::collections::{BTreeMap, BTreeSet};

use kiln_job::Step;

use crate::api::{self, Digest, Directory, DirectoryNode, FileNode, Platform};
use crate::blob::Blob;
use crate::toolchain::{self, ShippedToolchain};

/// A job's folder.
pub type Files = BTreeMap<String, Digest>;

pub struct StepAction {
    pub action: Blob,
    pub command: Blob,
    pub input_root: Blob,
}

impl StepAction {
    pub fn new(
        arguments: Vec<String>,
        toolchain: &ShippedToolchain,
        files: &Files,
        outputs: Vec<String>,
        platform: &Platform,
    ) -> Self {
        let file = |(name, digest): (&String, &Digest)| FileNode {
            name: name.clone(),
            digest: Some(digest.clone()),
            ..Default::default()
        };
        let input_root = Blob::of_message(&Directory {
            files: files.iter().map(file).collect(),
            directories: vec![DirectoryNode {
                name: toolchain::FOLDER.into(),
                digest: Some(toolchain.folder.clone()),
            }],
            ..Default::default()
        });
        // The only folder that a worker is sure to have.
        let temporary = api::command::EnvironmentVariable { name: "TMPDIR".into(), value: ".".into() };
        #[expect(deprecated, reason = "engines before 2.2 read these fields, and later ones ignore them")]
        let command = Blob::of_message(&api::Command {
            arguments,
            environment_variables: vec![temporary],
            output_files: outputs.clone(),
            output_paths: outputs,
            platform: Some(platform.clone()),
            ..Default::default()
        });
        let action = Blob::of_message(&api::Action {
            command_digest: Some(command.digest.clone()),
            input_root_digest: Some(input_root.digest.clone()),
            platform: Some(platform.clone()),
            ..Default::default()
        });
        Self { action, command, input_root }
    }
}

/// What `step` might write that is of use afterwards, sorted as the API demands.
pub fn possible_outputs(step: &Step, later: &[Step], job_outputs: &[String], files: &Files) -> Vec<String> {
    let words = later.iter().flat_map(|step| &step.args);
    let names = words.filter_map(|word| word.rsplit(['=', '@']).next()).filter(|name| is_file_name(name));
    let overwrites = |name: &str| step.args.windows(2).any(|pair| pair == ["-o", name]);
    let outputs: BTreeSet<_> = names
        .chain(job_outputs.iter().map(String::as_str))
        .filter(|name| !files.contains_key(*name) || overwrites(name))
        .collect();
    outputs.into_iter().map(Into::into).collect()
}

fn is_file_name(word: &str) -> bool {
    let plain = |c: char| c.is_ascii_alphanumeric() || "._-+".contains(c);
    word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
        && word.len() < 256
        && word.chars().all(plain)
}

#[cfg(test)]
mod tests {
    use kiln_job::Tool;

    use super::*;

    #[test]
    fn a_step_offers_what_later_steps_name_and_it_does_not_already_have() {
        let step = |args: &str| Step { tool: Tool::Opt, args: args.split(' ').map(Into::into).collect() };
        let files = Files::from(["unit.ll", "lib.bc"].map(|name| (name.into(), Digest::default())));
        let later = [step("-r unit.bc lib.bc --version-script=exports -L /usr/lib . -o unit.o")];
        let outputs = |first| possible_outputs(&step(first), &later, &["unit.o".into()], &files);
        assert_eq!(outputs("unit.ll"), ["exports", "unit.bc", "unit.o"]);
        assert_eq!(outputs("lib.bc -o lib.bc"), ["exports", "lib.bc", "unit.bc", "unit.o"]);
    }
}
