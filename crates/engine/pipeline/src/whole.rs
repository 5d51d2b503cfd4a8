//! The `whole` route: the user's own words, archives and groups, as one job.

use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use kiln_digest::Digest;
use kiln_ir::assembly::{Reach, reach};
use kiln_job::{Action, CacheError, Content, Input, Job, Outcome, Source, Step};
use kiln_link::{
    Argument, DeviceLink, LinkFailure, LinkOutcome, Linked, Progress, Reuse, Route, TargetReport, UnitReport,
};
use kiln_offload::bitcode::{self, SymbolTable};
use kiln_reason::{Detours, GivenUp, Reason};
use object::LittleEndian;
use object::read::elf::{ElfFile64, SectionHeader};

use crate::error::PipelineError;
use crate::history::{Done, History, Round};
use crate::linking::Linking;

const NAME: &str = "whole program";
const OUTPUT: &str = "linked.out";
const STAGED_ARCHIVE: &str = "archive-";

pub async fn link(
    linking: &Linking<'_>,
    mut detours: Detours,
    reproducer: Option<Digest>,
) -> Result<LinkOutcome, PipelineError> {
    let link = linking.link;
    let contents = try_join_all(link.command.files().map(|file| linking.cache().blob(file.digest))).await?;
    let staging = tokio::task::spawn_blocking({
        let link = link.clone();
        move || {
            check_libraries(&link, &contents)
                .and_then(|()| check_assembly(&link, &contents))
                .map(|()| job(&link, &contents))
        }
    });
    let job = match staging.await.map_err(|error| CacheError::Failed(error.to_string()))? {
        Ok(job) => job.map_err(|error| CacheError::Failed(error.to_string()))?,
        Err(reason) => {
            detours.push(GivenUp::Cache, reason);
            return Ok(LinkOutcome::Declined(detours));
        }
    };

    let previous = History::load(linking, Round::Link).await;
    let estimate = previous.duration(NAME).unwrap_or(Duration::from_secs(60));
    linking.progress.send_replace(Progress { units: 1, work_left: estimate, ..Progress::default() });
    let success = match linking.execute(&job, NAME, estimate).await? {
        Outcome::Success(success) => success,
        Outcome::Failure(failure) => {
            let (exit_code, diagnostics) = (failure.exit_code, failure.diagnostics);
            return Ok(LinkOutcome::Failed(LinkFailure { exit_code, diagnostics, detours, reproducer }));
        }
    };
    if let Err(reason) = check_diagnostics(&with_file_names(link, success.diagnostics.clone())) {
        detours.push(GivenUp::Cache, reason);
        return Ok(LinkOutcome::Declined(detours));
    }

    let ran = matches!(success.source, Source::Ran(_));
    let done = Done { job: job.key(), duration: success.duration, ran, sketch: None };
    let (history, cause) = previous.after_whole(link, NAME, done);
    history.store(linking, Round::Link).await;
    let time_saved = if ran { Duration::ZERO } else { success.duration };

    let unit = UnitReport {
        timing: linking.timing(NAME, &success),
        cause,
        kernels: 0,
        held_by: None,
        after: Vec::new(),
    };
    let report = TargetReport {
        source: None,
        route: Route::Whole,
        detours,
        units: 1,
        lowered: ran.into(),
        time_saved,
        reuse: Reuse { twins: 0, longest: time_saved },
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

/// A job is a pure function of its key only if no input makes the linker read another file.
fn check_libraries(link: &DeviceLink, contents: &[Bytes]) -> Result<(), Reason> {
    const DEPENDENT_LIBRARIES: u32 = 0x6fff_4c04;
    let names_none = |content: &[u8]| match ElfFile64::<LittleEndian>::parse(content) {
        Ok(file) => file
            .elf_section_table()
            .iter()
            .all(|section| section.sh_type(LittleEndian).0 != DEPENDENT_LIBRARIES),
        Err(_) if !bitcode::is_bitcode(content) => true,
        Err(_) => matches!(SymbolTable::read(content), Ok(Some(SymbolTable { names_libraries: false, .. }))),
    };
    let doubtful = link.command.files().zip(contents).find(|(_, content)| !names_none(content));
    doubtful.map_or(Ok(()), |(file, _)| Err(Reason::MayNameLibraries { file: file.name.clone() }))
}

/// The same for the assembler.
fn check_assembly(link: &DeviceLink, contents: &[Bytes]) -> Result<(), Reason> {
    for (file, content) in
        link.command.files().zip(contents).filter(|(_, content)| bitcode::is_bitcode(content))
    {
        let pieces =
            bitcode::assembly(content).map_err(|_| Reason::NotBitcode { file: file.name.clone() })?;
        for piece in pieces {
            if let Reach::Unknown { directive } = reach(&piece) {
                return Err(Reason::AssemblyMayReadFile { file: file.name.clone(), directive });
            }
        }
    }
    Ok(())
}

/// A job's two streams come as one, and a linker prints its notes on standard output.
fn check_diagnostics(shown: &[u8]) -> Result<(), Reason> {
    let shown = String::from_utf8_lossy(shown);
    if [OUTPUT, STAGED_ARCHIVE].iter().any(|name| shown.contains(name)) {
        return Err(Reason::WarningNamesPlace);
    }
    let is_of_warning = |line: &&str| line.is_empty() || line.contains("warning") || line.starts_with(">>> ");
    let other = shown.lines().find(|line| !is_of_warning(line));
    other.map_or(Ok(()), |line| Err(Reason::LinkerPrints { line: format!("{line:.200}") }))
}

/// Files go by number, so that the job's key doesn't hold their paths.
fn staged_name(index: usize) -> String {
    format!("input-{index}.o")
}

/// After the number of its first member.
fn staged_archive(first: usize) -> String {
    format!("{STAGED_ARCHIVE}{first}.a")
}

pub fn with_file_names(link: &DeviceLink, diagnostics: Vec<u8>) -> Vec<u8> {
    let Some(text) = str::from_utf8(&diagnostics).ok().filter(|text| text.contains("input-")) else {
        return diagnostics;
    };
    let (mut text, mut first) = (text.to_owned(), 0);
    for argument in link.command.arguments() {
        for (index, file) in (first..).zip(argument.files()) {
            let staged = match argument {
                Argument::Archive(_) => format!("{}({})", staged_archive(first), staged_name(index)),
                _ => staged_name(index),
            };
            text = text.replace(&staged, &file.name);
        }
        first += argument.files().len();
    }
    text.into_bytes()
}

/// `contents` are those of the link's files.
fn job(link: &DeviceLink, contents: &[Bytes]) -> std::io::Result<Job> {
    let (mut inputs, mut first) = (Vec::new(), 0);
    let mut args = vec!["-o".to_owned(), OUTPUT.to_owned()];
    for argument in link.command.arguments() {
        let (prefix, name, content) = match argument {
            Argument::Word(word) => {
                args.push(word.clone());
                continue;
            }
            // The pipeline leaves a compile to the client.
            Argument::Compile(_) => continue,
            Argument::FileOption { prefix, file } => {
                (&**prefix, staged_name(first), Content::Stored(file.digest))
            }
            Argument::Input(file) => ("", staged_name(first), Content::Stored(file.digest)),
            Argument::Archive(members) => {
                let mut archive = ar::Builder::new(Vec::new());
                for (index, member) in contents.iter().enumerate().skip(first).take(members.len()) {
                    archive.append(
                        &ar::Header::new(staged_name(index).into(), member.len() as u64),
                        &member[..],
                    )?;
                }
                ("", staged_archive(first), Content::in_memory(archive.into_inner()?.into()))
            }
        };
        args.push(format!("{prefix}{name}"));
        inputs.push(Input { name, content });
        first += argument.files().len();
    }
    let action = Action::Programs(vec![Step { tool: link.command.linker().tool(), args }]);
    Ok(Job { toolchain: link.toolchain.clone(), action, inputs, outputs: vec![OUTPUT.to_owned()] })
}
