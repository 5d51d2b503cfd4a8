//! The file in which a command's kernels can be compared.

use std::ffi::OsString;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use kiln_command::{CommandLine, CompileTriage, triage_compile};
use kiln_process as process;

/// `output` itself, unless `line` is a compile that has left bitcode there. The stock toolchain then links that.
pub fn of_output(line: &CommandLine, output: &Path) -> Result<Bytes> {
    let read =
        |path: &Path| kiln_offload::map(path).with_context(|| format!("cannot read {}", path.display()));
    let file = read(output)?;
    let CompileTriage::Compile(compile) = triage_compile(line) else { return Ok(file) };
    if compile.links || !kiln_offload::has_device_code(&file) {
        return Ok(file);
    }
    // The driver knows an object by its name.
    let folder = process::temporary_folder()?;
    let (object, linked) = (folder.path().join("compiled.o"), folder.path().join("linked"));
    std::fs::write(&object, &file)?;
    let mut link = compile.link_alone(&object, &linked);
    let (mut exit, mut printed) = process::run_quietly(link.command())?;
    // Some releases don't tell the device's link where CUDA is, and the others refuse to be told so.
    if let Some(cuda) = compile.line.joined("--cuda-path=").last().filter(|_| exit.failed()) {
        link.arguments.extend([
            "-Xlinker".into(),
            OsString::from_iter(["--device-compiler=--cuda-path=".as_ref(), cuda]),
        ]);
        (exit, printed) = process::run_quietly(link.command())?;
    }
    let said = String::from_utf8_lossy(&printed.errors);
    ensure!(
        !exit.failed(),
        "its bitcode does not link alone: {:.200}",
        said.lines().next().unwrap_or_default()
    );
    read(&linked)
}
