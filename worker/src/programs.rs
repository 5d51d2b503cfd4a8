//! Runs a job with the toolchain's programs, in a folder that holds only its inputs.

use std::path::Path;
use std::{fs, io};

use bytes::Bytes;
use kiln_job::{Step, Tool};
use kiln_offload::response_file;
use tokio::task::spawn_blocking;

use crate::job::{FetchedJob, Stop, Verdict};
use crate::launcher::Launcher;
use crate::pool::Pool;
use crate::scratch::Scratch;
use crate::workshop::Workshop;

/// Longer lists of arguments go through a file.
const LONGEST_COMMAND: usize = 100 << 10;
/// No job's file starts with a dot.
const RESPONSE_FILE: &str = ".arguments";

pub async fn run(
    steps: &[Step],
    job: &FetchedJob,
    idle: &Pool<Workshop>,
    launcher: &Launcher<'_>,
    scratch: &Scratch,
) -> Result<Verdict, Stop> {
    let workshop = Workshop::open(steps.iter().map(|step| step.tool), idle, launcher, scratch).await?;
    let (folder, inputs) = (workshop.place.folder.path().to_owned(), job.inputs.clone());
    let stage = move || {
        let folder = workshop.place.folder.path();
        inputs.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))?;
        io::Result::Ok(workshop)
    };
    let mut workshop = spawn_blocking(stage).await??;

    let mut failure = None;
    for Step { tool, args } in steps {
        let status = if args.iter().map(|arg| arg.len() + size_of::<usize>()).sum::<usize>() > LONGEST_COMMAND
        {
            workshop.run(*tool, &through_file(*tool, args, &folder)?, launcher).await?
        } else {
            workshop.run(*tool, args, launcher).await?
        };
        if !status.success() {
            failure = Some(status);
            break;
        }
    }

    let names = job.outputs.clone();
    let collect = move || {
        let read = |name: &String| {
            let missing = |error| Stop::Refused(format!("the toolchain left no {name}: {error}"));
            fs::read(folder.join(name)).map(Bytes::from).map_err(missing)
        };
        if !folder.exists() {
            return Err(Stop::Lost("the job's folder was deleted".into()));
        }
        let outputs = match failure {
            None => Ok(names.iter().map(read).collect::<Result<_, _>>()?),
            Some(status) => {
                // On a full disk the tool could not even say so.
                fs::write(folder.join(".room"), "?")?;
                Err(status)
            }
        };
        let verdict = Verdict { outputs, diagnostics: workshop.place.take_log()? };
        Ok((verdict, Some(workshop).filter(|workshop| failure.is_none() && workshop.clear().is_ok())))
    };
    let (verdict, cleared) = spawn_blocking(collect).await??;
    if let Some(workshop) = cleared {
        workshop.keep_in(idle);
    }
    Ok(verdict)
}

/// Writes `args` to a file in `folder`, and returns the words that make `tool` read them there.
fn through_file(tool: Tool, args: &[String], folder: &Path) -> Result<Vec<String>, Stop> {
    let words = match tool {
        // Their files have no known spelling for an empty word, and an option would take the next.
        Tool::Ptxas | Tool::Nvlink if args.iter().any(String::is_empty) => {
            return Err(Stop::Refused("a command is too long to have an empty word".into()));
        }
        Tool::Ptxas | Tool::Nvlink => vec!["--options-file".into(), RESPONSE_FILE.into()],
        _ => vec![format!("@{RESPONSE_FILE}")],
    };
    let args: Vec<_> = args.iter().map(Into::into).collect();
    fs::write(folder.join(RESPONSE_FILE), response_file::join(&args))?;
    Ok(words)
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn an_empty_word_and_quotes_reach_the_linker_through_a_file() {
        let folder = tempfile::tempdir().unwrap();
        let args = ["-soname", "", r#"a "b"\c.o"#].map(String::from);
        let words = through_file(Tool::Lld, &args, folder.path()).unwrap();
        for version in [15, 19, 22] {
            let mut lld = Command::new(format!("/usr/lib/llvm-{version}/bin/ld.lld"));
            let said = String::from_utf8(lld.args(&words).current_dir(&folder).output().unwrap().stderr);
            assert!(said.unwrap().contains(&format!("cannot open {}:", args[2])), "LLVM {version}");
        }
        assert!(matches!(through_file(Tool::Nvlink, &args, folder.path()), Err(Stop::Refused(_))));
    }
}
