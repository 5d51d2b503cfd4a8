//! Runs a job by starting the toolchain's programs, in a folder that holds only its inputs.

use std::{fs, io};

use bytes::Bytes;
use kiln_job::{Step, Tool};
use tokio::task::spawn_blocking;

use crate::job::{FetchedJob, Stop, Verdict};
use crate::launcher::{Child, Launcher};
use crate::scratch::{Scratch, Workplace};

/// Longer lists of arguments go through a file.
const LONGEST_COMMAND: usize = 100 << 10;
/// No job's file starts with a dot.
const RESPONSE_FILE: &str = ".arguments";

pub async fn run(
    steps: &[Step],
    job: &FetchedJob,
    launcher: &Launcher<'_>,
    scratch: &Scratch,
) -> Result<Verdict, Stop> {
    let (scratch, inputs) = (scratch.path(), job.inputs.clone());
    let stage = move || {
        let place = Workplace::new(&scratch)?;
        inputs.iter().try_for_each(|(name, bytes)| fs::write(place.folder.path().join(name), bytes))?;
        io::Result::Ok(place)
    };
    let mut place = spawn_blocking(stage).await??;

    let mut failure = None;
    for Step { tool, args } in steps {
        let lacking = || Stop::Refused(format!("the toolchain has no {}", tool.program_name()));
        let mut command = launcher.program(*tool).ok_or_else(lacking)?;
        if args.iter().map(|arg| arg.len() + size_of::<usize>()).sum::<usize>() > LONGEST_COMMAND {
            fs::write(place.folder.path().join(RESPONSE_FILE), response_file(args)?)?;
            match tool {
                Tool::Ptxas | Tool::Nvlink => command.args(["--options-file", RESPONSE_FILE]),
                _ => command.arg(format!("@{RESPONSE_FILE}")),
            };
        } else {
            command.args(args);
        }
        let status = Child::spawn(command, place.folder.path(), &place.log)?.wait().await?;
        if !status.success() {
            failure = Some(status);
            break;
        }
    }

    let names = job.outputs.clone();
    let collect = move || {
        let read = |name: &String| {
            let missing = |error| Stop::Refused(format!("the toolchain left no {name}: {error}"));
            fs::read(place.folder.path().join(name)).map(Bytes::from).map_err(missing)
        };
        let outputs = match failure {
            None => Ok(names.iter().map(read).collect::<Result<_, _>>()?),
            Some(status) => Err(status),
        };
        Ok(Verdict { outputs, diagnostics: place.take_log()? })
    };
    spawn_blocking(collect).await?
}

/// LLVM drops an empty word from a response file, and an option before it would take the next.
fn response_file(args: &[String]) -> Result<String, Stop> {
    if args.iter().any(String::is_empty) {
        return Err(Stop::Refused("a command is too long to have an empty word".into()));
    }
    Ok(args.iter().map(|arg| format!("\"{}\"\n", arg.replace('\\', "\\\\").replace('"', "\\\""))).collect())
}
