//! The steps of `clang-offload-bundler`. Each returns `false` for a step that it leaves to the real one.

use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Stdio;
use std::rc::Rc;
use std::{fs, os::unix};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kiln_link::TargetId;
use kiln_offload::bundle::{self, Contents, Entry, Id};
use kiln_offload::{archive, compressed};
use kiln_toolchain::Memory;
use serde::{Deserialize, Serialize};

use crate::ask::key;
use crate::files::{Files, Held};
use crate::plan::is_temporary;
use kiln_command::{CommandLine, Member, Word};
use kiln_process as process;

struct Step<'a> {
    targets: Vec<&'a str>,
    inputs: Vec<&'a OsStr>,
    outputs: Vec<&'a OsStr>,
    /// The other words, without their dashes.
    options: Vec<&'a str>,
}

impl<'a> Step<'a> {
    fn parse(line: &'a CommandLine) -> Option<Self> {
        line.name().starts_with("clang-offload-bundler").then_some(())?;
        let mut step =
            Self { targets: Vec::new(), inputs: Vec::new(), outputs: Vec::new(), options: Vec::new() };
        for word in &line.arguments {
            if let Some(input) = word.after("-input=") {
                step.inputs.push(input);
            } else if let Some(output) = word.after("-output=") {
                step.outputs.push(output);
            } else if let Some(targets) = word.after("-targets=") {
                step.targets.extend(targets.to_str()?.split(','));
            } else {
                step.options.push(word.to_str()?.trim_start_matches('-'));
            }
        }
        step.options.sort_unstable();
        Some(step)
    }

    fn value(&self, prefix: &str) -> Option<&'a str> {
        self.options.iter().find_map(|option| option.strip_prefix(prefix))
    }
}

pub fn unbundle(line: &CommandLine, files: &mut Files) -> Result<bool> {
    let outputs = unbundled(line)?.filter(|outputs| outputs.iter().all(|(path, _)| is_temporary(path)));
    Ok(outputs.map(|outputs| outputs.into_iter().for_each(|(path, file)| files.hold(path, file))).is_some())
}

/// Does an object's step for a driver that is running, and that will end with a final link.
pub fn unbundle_to_files(line: &CommandLine) -> Result<bool> {
    let Some(mut outputs) = unbundled(line)? else { return Ok(false) };
    // The link comes last. After a failure the real bundler runs, and would write through it.
    outputs.sort_by_key(|(_, file)| matches!(file, Held::HostObject { .. }));
    for (output, file) in outputs {
        match file {
            Held::File { data, .. } => fs::write(output, data)?,
            Held::HostObject { path, .. } => {
                process::remove_output(output.as_ref());
                unix::fs::symlink(std::path::absolute(path)?, output)?;
            }
            Held::Archive { .. } => return Ok(false),
        }
    }
    Ok(true)
}

fn unbundled(line: &CommandLine) -> Result<Option<Vec<(&OsStr, Held)>>> {
    let Some(step) = Step::parse(line).filter(|step| step.outputs.len() == step.targets.len()) else {
        return Ok(None);
    };
    let of_archive = match step.options[..] {
        ["allow-missing-bundles", "type=o", "unbundle"] => false,
        ["allow-missing-bundles", "hip-openmp-compatible", "type=a", "unbundle"] => true,
        _ => return Ok(None),
    };
    let [input] = step.inputs[..] else { return Ok(None) };
    if is_temporary(input) {
        return Ok(None);
    }
    let (name, line) = (input.to_string_lossy().into_owned(), Rc::new(line.clone()));
    let file = kiln_offload::map(input.as_ref()).with_context(|| format!("cannot read {name}"))?;

    let outputs: Option<Vec<_>> = if of_archive {
        let members = archive::members(input.as_ref(), &file).context(name)?;
        let bundles =
            members.iter().map(|member| bundle::read(&member.data).with_context(|| member.name.clone()));
        let bundles = bundles.collect::<Result<Vec<_>>>()?;
        let for_target = |target: &&str| {
            let mut modules = Vec::new();
            for (member, contents) in members.iter().zip(&bundles) {
                modules
                    .extend(select(contents, target)?.map(|data| Member { name: member.name.clone(), data }));
            }
            Some(Held::Archive { members: modules, step: line.clone() })
        };
        step.targets.iter().map(for_target).collect()
    } else {
        let contents = bundle::read(&file).with_context(|| name.clone())?;
        let for_target = |target: &&str| match contents {
            Contents::Sections(_) if Id::parse(target).is_host() => {
                Some(Held::HostObject { path: input.into(), step: line.clone() })
            }
            _ => {
                Some(Held::File { name: name.clone(), data: select(&contents, target)?.unwrap_or_default() })
            }
        };
        step.targets.iter().map(for_target).collect()
    };
    Ok(outputs.map(|outputs| step.outputs.into_iter().zip(outputs).collect()))
}

/// The entry for a target, if it has one. The outer `None` means that an entry is close without being
/// equal (`gfx90a` for `gfx90a:xnack+`, say): releases differ on those, so the bundler must decide.
fn select(contents: &Contents, target: &str) -> Option<Option<Bytes>> {
    let wanted = Id::parse(target);
    let mut candidates = contents.entries().iter().filter(|entry| may_serve(Id::parse(&entry.id), wanted));
    match (candidates.next(), candidates.next()) {
        (None, _) if wanted.is_host() => None,
        (None, _) => Some(None),
        (Some(entry), None) if Id::parse(&entry.id) == wanted => Some(Some(entry.data.clone())),
        _ => None,
    }
}

fn may_serve(entry: Id, wanted: Id) -> bool {
    if entry.is_host() || wanted.is_host() {
        return entry.is_host() == wanted.is_host();
    }
    // A generic target such as `gfx9-generic` may stand for any of its family.
    let covers = |generic: &str, other: &str| {
        generic.contains("generic")
            && !other.contains("generic")
            && other.starts_with(generic.split('-').next().unwrap_or(generic))
    };
    !entry.target.starts_with("gfx")
        || TargetId::can_run_together(entry.target, wanted.target)
        || covers(entry.target, wanted.target)
}

/// How a bundler writes a bundle: it respells the IDs, and has a compressed format of its own.
#[derive(Serialize, Deserialize)]
struct Habits {
    ids: Vec<String>,
    compression: Option<compressed::Format>,
}

/// A step that kiln can do, with its output and its alignment.
fn bundling(line: &CommandLine) -> Option<(Step<'_>, &OsStr, usize)> {
    let step = Step::parse(line)?;
    let known = |option: &&str| {
        ["type=o", "compress"].contains(option)
            || option.starts_with("bundle-align=")
            || option.starts_with("compression-level=")
    };
    let alignment = step.value("bundle-align=")?.parse().ok()?;
    let [output] = step.outputs[..] else { return None };
    let is_known =
        step.options.iter().all(known) && *step.inputs.first()? == "/dev/null" && is_temporary(output);
    is_known.then_some((step, output, alignment))
}

/// Does ahead of time what [`bundle`] would have to wait for. That meets any error again.
pub fn prepare(line: &CommandLine, memory: &Memory) {
    if let Some((step, ..)) = bundling(line) {
        habits(line, &step, memory).ok();
    }
}

pub fn bundle(line: &CommandLine, files: &mut Files, memory: &Memory) -> Result<bool> {
    let Some((step, output, alignment)) = bundling(line) else { return Ok(false) };
    let Habits { ids, compression } = habits(line, &step, memory)?;
    let entries =
        ids.into_iter().zip(&step.inputs).map(|(id, input)| Ok(Entry { id, data: files.read(input)? }));
    let mut data = bundle::write(&entries.collect::<Result<Vec<_>>>()?, alignment);
    if let Some(format) = compression {
        let level = step.value("compression-level=").and_then(|level| level.parse().ok());
        data = compressed::compress(&data, format, level)?;
    }
    files.hold(output, Held::File { name: String::new(), data: data.into() });
    Ok(true)
}

/// Learned once, by having the bundler do the same step with empty inputs.
fn habits(line: &CommandLine, step: &Step, memory: &Memory) -> Result<Habits> {
    let words = line.arguments.iter().filter(|word| !word.starts_with("-output="));
    let emptied =
        |word: &OsString| if word.starts_with("-input=") { "-input=/dev/null".into() } else { word.clone() };
    let trial = CommandLine::new(&line.program, words.map(emptied).collect());
    let bundler = Path::new(&line.program);
    memory.recall_or(key("bundler's habits", bundler, &trial.arguments).finish(), |watched| {
        watched.add(bundler);
        let folder = process::temporary_folder()?;
        let path = folder.path().join("bundle");
        let output = OsString::from_iter(["-output=".as_ref(), path.as_os_str()]);
        let written = trial.command().arg(output).stdin(Stdio::null()).output();
        let written = written.with_context(|| format!("cannot run {}", bundler.display()))?;
        ensure!(written.status.success(), "{}", String::from_utf8_lossy(&written.stderr).trim());

        let file = Bytes::from(fs::read(path)?);
        let entries = bundle::read(&file).context("the bundler's own output")?;
        let ids: Vec<_> = entries.entries().iter().map(|entry| entry.id.clone()).collect();
        ensure!(ids.len() == step.inputs.len(), "the bundler writes entries that kiln does not expect");
        let compression =
            file.starts_with(compressed::MAGIC).then(|| compressed::Format::of(&file)).transpose()?;
        Ok(Habits { ids, compression })
    })
}
